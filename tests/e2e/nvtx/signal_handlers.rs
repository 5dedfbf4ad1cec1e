//! Signal handlers that interrupt an event, and do not simply return to it.

use crate::support::{Lab, needs};

#[test]
fn a_thread_is_still_recorded_after_its_handlers_jump_away() {
    let lab = Lab::new().with("jumps_out_of_handler");
    for command in ["./jumps_out_of_handler", "./jumps_out_of_handler from-deep"] {
        let recorded = lab.undisturbed(command);
        assert_eq!(recorded.counts(), ["after|200|1", "before|1|1"], "{command}");
        assert_eq!((recorded.lost(), recorded.findings("ring-corrupt").len()), (0, 0), "{command}");
    }
}

#[test]
fn a_child_that_a_handler_forked_may_return_from_it() {
    needs!(["musl-tools"]);
    for compiler in ["gcc", "musl-gcc"] {
        let lab = Lab::new().with_build("forks_in_handler", compiler, "forks_in_handler");
        for way in ["fork", "syscall", "fork blocking", "syscall blocking"] {
            let recorded = lab.undisturbed(&format!("./forks_in_handler {way}"));
            assert_eq!(recorded.counts(), ["child|40|40", "parent|1|1"], "{compiler} {way}");
            assert_eq!(recorded.findings("ring-corrupt"), [""; 0]);
        }
    }
}
