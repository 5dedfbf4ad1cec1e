//! What the target starts with, and what it leaves.

use crate::support::Lab;

#[test]
fn the_target_inherits_what_it_would_without_forkline() {
    let lab = Lab::new().with("inheritance").unprivileged();
    for (before, after) in [
        ("", ""),
        ("env --ignore-signal=PIPE,CHLD,XFSZ,INT", ""),
        ("env --block-signal=TERM,CHLD,RTMAX", ""),
        ("nohup", ""),
        ("env -i A=1 LD_PRELOAD=libm.so.6 B=2", ""),
        ("ulimit -Sn 100; ulimit -Sf 9000; ulimit -Sv 4000000; umask 27;", ""),
        ("", "<&-"),
        ("", ">&-"),
        ("", "<&- >&- 2>&-"),
        ("", "3</dev/null 7>/dev/null"),
    ] {
        let [bare, traced] = ["", "./forkline profile -fo run"].map(|forkline| {
            lab.sh(&format!("{before} {forkline} ./inheritance state {after}")).ok();
            std::fs::read_to_string(lab.path("state")).unwrap()
        });
        assert_eq!(traced, bare, "{before} {after}");
        assert_eq!(lab.open("run").counts(), ["work|2|1"], "{before} {after}");
    }
}

#[test]
fn output_and_status_are_the_targets() {
    let lab = Lab::new();
    lab.undisturbed("sh -c 'echo out; echo error >&2; exit 7'");
    lab.undisturbed("sh -c 'yes | head -1; kill -PIPE $$'");
}

#[test]
fn a_reader_sees_the_end_of_a_pipe_when_the_target_closes_it() {
    let lab = Lab::new();
    let target = "sh -c 'exec >&- 5>&-; read line <closed'";
    lab.sh(&format!("mkfifo closed; forkline profile {target} 5>&1 | {{ cat; echo >closed; }}")).ok();
}

#[test]
fn a_writer_sees_a_broken_pipe_when_the_target_closes_it() {
    let lab = Lab::new();
    lab.sh("mkfifo closed; { yes; echo >closed; } | forkline profile sh -c 'exec <&-; read line <closed'").ok();
}
