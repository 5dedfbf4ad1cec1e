//! Signals, the terminal, and a connection that drops.

use nix::sys::signal::{Signal, kill};

use super::{SSHD, has_ended, pid_in, with_host};
use crate::signals::terminal::{CTRL_C, PROMPT, Terminal};
use crate::support::{Lab, needs, wait_until};

#[test]
fn signals_reach_a_job_that_reads_none_of_its_input() {
    needs!(SSHD);
    let lab = with_host(Lab::new());
    let script =
        r#"trap "echo usr1" USR1; trap "echo int" INT; trap "exit 9" TERM; echo up; while :; do sleep 0.1; done"#;
    let job = lab.start(&format!("exec forkline profile --remote box -o run sh -c '{script}' </dev/zero"));
    assert_eq!(job.line(), "up");
    job.signal(Signal::SIGUSR1);
    assert_eq!(job.line(), "usr1");
    // ssh is in the group too.
    job.signal_group(Signal::SIGINT);
    assert_eq!(job.line(), "int");
    job.signal_group(Signal::SIGTERM);
    let run = job.finish();
    assert_eq!((run.status.code(), &*run.stdout), (Some(9), ""), "{run:#?}");
    assert_eq!(lab.sh("forkline tree run").ok().stderr, "");
}

#[test]
fn a_stdout_that_nobody_reads_holds_up_neither_the_recording_nor_ctrl_c() {
    needs!(SSHD);
    let lab = with_host(Lab::new());
    let script = "head -c 200000 /dev/zero; echo it is full >&2; exec yes";
    let job = lab.start(&format!("mkfifo pipe; exec forkline profile --remote box -o run sh -c '{script}' 1<>pipe"));
    job.says("it is full");
    job.signal(Signal::SIGINT);
    wait_until("the recording is whole", || lab.sh("forkline tree run").stderr.is_empty());
    // Once the status has come too, the next Ctrl-C gives up on the output.
    wait_until("forkline has ended", || {
        job.signal(Signal::SIGINT);
        has_ended(job.pid())
    });
    assert_eq!(job.finish().status.code(), Some(130));
}

#[test]
fn ssh_asks_once_on_the_terminal_and_ctrl_c_works_before_and_after() {
    needs!(SSHD);
    let lab = with_host(Lab::new());
    lab.sh("ssh-keygen -qp -a 1 -P '' -N sesame -f key").ok();
    let (mut terminal, command) = (Terminal::open(&lab), "forkline profile --remote box -o run cat -n");
    terminal.enter(command).expect("Enter passphrase").press(CTRL_C).expect_status(130);
    terminal.enter(command).expect("Enter passphrase").press("sesame\n").expect("copying forkline");
    terminal.enter("typed").expect("1\ttyped").press(CTRL_C).expect("recorded 1 process").expect_status(130);
    // In the background it is not stopped for reading the terminal.
    lab.sh("ssh-keygen -qp -P sesame -N '' -f key").ok();
    terminal.enter("forkline profile --remote box true & wait $!; echo waited $?.").expect("waited 0.").expect(PROMPT);
}

#[test]
fn a_dropped_connection_leaves_a_recording_and_hangs_up_on_the_job() {
    needs!(SSHD);
    let lab = with_host(Lab::new().with("emit"));
    let survivor = r#"trap "" HUP; echo $$; cat; echo unheard; touch survived"#;
    std::fs::write(lab.path("there/survivor"), survivor).unwrap();
    let script = "../emit step 5; echo $$; sh survivor; sleep 600";
    let job = lab.start(&format!("exec forkline profile --remote box -o run sh -c '{script}'"));
    let (root, survivor) = (pid_in(&job.line()), pid_in(&job.line()));
    wait_until("the ranges have come while the job runs", || {
        lab.report("nvtx_sum").iter().any(|row| row["Instances"] == 5)
    });

    kill(pid_in(&std::fs::read_to_string(lab.path("ssh.pid")).unwrap()), Signal::SIGKILL).unwrap();
    job.says("recorded ");
    job.says("lost the connection to box");
    assert_eq!(job.finish().status.code(), Some(125));
    assert_eq!(lab.open("run").counts(), ["step|5|1"]);
    assert!(lab.sh("forkline tree run").ok().stderr.contains("cut short"));
    wait_until("the job has ended", || has_ended(root) && has_ended(survivor));
    assert!(lab.path("there/survived").exists());
}

#[test]
fn a_process_that_outlives_the_recording_holds_nothing_up_and_can_still_print() {
    needs!(SSHD);
    let lab = with_host(Lab::new());
    let script = "{ while [ -e wait ]; do sleep 0.05; done; echo unheard; touch survived; } & echo last words";
    lab.sh("touch there/wait").ok();
    let run = lab.sh(&format!("forkline profile --remote box -o run --wait primary sh -c '{script}'")).ok();
    assert_eq!(run.stdout, "last words\n");
    lab.sh("rm there/wait").ok();
    wait_until("the process has printed and lived", || lab.path("there/survived").exists());
}
