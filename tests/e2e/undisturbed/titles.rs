//! A program may write its title over the strings of its arguments and its environment.

use crate::support::{Lab, needs};

#[test]
fn the_strings_lie_end_to_end_and_the_title_shows() {
    needs!(["musl-tools"]);
    let lab = Lab::new().with("sets_title").with_build("sets_title", "musl-gcc", "on_musl").unprivileged();
    for launcher in ["", "env", "env -i", "env -i A=1", "env LD_PRELOAD=", "env NVTX_INJECTION64_PATH=/another/tool"] {
        for program in ["./sets_title", "./on_musl"] {
            let recorded = lab.undisturbed(&format!("{launcher} {program} some words"));
            assert_eq!(recorded.counts(), ["titled|1|1"], "{launcher} {program}");
        }
    }
}

/// The filter may punish the call that tells the kernel where the strings have gone, so they must stay.
#[test]
fn the_title_shows_under_a_filter_too() {
    let lab = Lab::new().with("sets_title").with("deny_syscall");
    for launcher in ["", "env -i", "env NVTX_INJECTION64_PATH=/another/tool"] {
        let recorded =
            lab.undisturbed(&format!("./deny_syscall {} env -i A=1 {launcher} ./sets_title", libc::SYS_reboot));
        assert_eq!(recorded.counts(), ["titled|1|1"], "{launcher}");
    }
}

#[test]
fn the_strings_lie_end_to_end_in_a_program_that_is_left_unhooked() {
    Lab::new().with("sets_title").undisturbed_with("--no-hook sets_title", "env A=1 ./sets_title");
}
