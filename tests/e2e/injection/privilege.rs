//! Setuid and setgid programs keep what they are granted.

use crate::support::{IS_X86, Lab, is_root, needs, skip_unless};

/// Copies of a program that only prints its ids, owned by user and group 1, with these modes as their names.
fn lab_with(compiler: &str, modes: &str) -> Option<Lab> {
    let lab = is_root().then(Lab::new)?.with_build("prints_ids", compiler, "ids");
    lab.sh(&format!("for mode in 4755 {modes}; do install -o 1 -g 1 -m $mode ids $mode; done")).ok();
    lab.sh("./4755").stdout.starts_with("1 ").then_some(lab)
}

const NEEDS: &str = "it needs root, and a temporary folder that honours setuid";

#[test]
fn an_ordinary_users_setuid_program_is_let_go_with_its_privilege() {
    needs!(["gcc-multilib"]);
    for compiler in ["gcc", "gcc -static"].into_iter().chain(IS_X86.then_some("gcc -m32")) {
        let lab = lab_with(compiler, "4711 2755");
        skip_unless!(lab.is_some(), NEEDS);
        let lab = lab.unwrap().unprivileged();
        for mode in ["4755", "4711", "2755"] {
            let recorded = lab.undisturbed(&format!("sh -c 'WORD=kept ./{mode} argument; echo $?'"));
            assert!(recorded.finding("setuid").contains("let go"), "{compiler} {mode}");
            assert_eq!(recorded.processes.len(), 2);
        }
        assert!(lab.undisturbed("./4755 root").finding("setuid").contains("let go"));
    }
}

#[test]
fn under_root_a_setuid_program_stays_traced() {
    let lab = lab_with("gcc", "");
    skip_unless!(lab.is_some(), NEEDS);
    let lab = lab.unwrap();
    assert!(lab.undisturbed("./4755 argument").finding("setuid").contains("refuses hooks"));
    let in_container = lab.sh("setpriv --bounding-set -sys_ptrace forkline profile -fo run ./4755 argument").ok();
    assert!(in_container.stdout.starts_with("1 0 "), "{in_container:?}");
}
