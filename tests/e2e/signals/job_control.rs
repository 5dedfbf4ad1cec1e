//! Keys and job control, as a user at a terminal meets them.

use super::terminal::{CTRL_C, CTRL_Z, PROMPT, Terminal};
use crate::support::{Lab, status_of, wait_until};

const STOPPED_BY_KEY: i32 = 128 + libc::SIGTSTP;

/// `on-demand` adds up what it is given, so each answer shows that it is running and has the terminal.
fn suspend_and_resume(command: &str) {
    let lab = Lab::new().with("on-demand");
    let mut terminal = Terminal::open(&lab);
    terminal.enter(&format!("forkline profile -o run {command}")).enter("100").expect("100");
    for total in ["101", "102", "103"] {
        terminal.press(CTRL_Z).expect("Stopped").expect_status(STOPPED_BY_KEY);
        terminal.enter("jobs").expect("Stopped").expect(PROMPT);
        terminal.enter("fg").expect("on-demand").enter("1").expect(total);
    }
    terminal.press("\x04").expect("recorded").expect_status(0);
    assert_eq!(lab.open("run").one::<i64>("SELECT count(*) FROM ranges"), 104);
}

#[test]
fn ctrl_z_and_fg_stop_and_continue_the_job() {
    suspend_and_resume("./on-demand");
    suspend_and_resume("sh -c './on-demand; :'");
}

#[test]
fn a_root_that_makes_its_own_group_keeps_the_terminal() {
    suspend_and_resume("timeout 100 ./on-demand");
}

#[test]
fn bg_lets_the_job_run_on() {
    let lab = Lab::new();
    let mut terminal = Terminal::open(&lab);
    terminal.enter("mkfifo go; forkline profile sh -c 'echo ready; read line <go; echo finished'").expect("ready");
    terminal.press(CTRL_Z).expect_status(STOPPED_BY_KEY).enter("bg").expect(PROMPT);
    terminal.enter("jobs").expect("Running").expect(PROMPT).enter("echo >go").expect("finished").expect("Done");
}

#[test]
fn a_target_can_tidy_up_before_it_stops() {
    let lab = Lab::new().with("own-suspend.py");
    let mut terminal = Terminal::open(&lab);
    terminal.enter("forkline profile python own-suspend.py").expect("ready");
    terminal.press(CTRL_Z).expect("tidied").expect("Stopped").expect_status(STOPPED_BY_KEY);
    terminal.enter("fg").expect("resumed").expect_status(0);
}

#[test]
fn a_read_in_the_background_stops_the_job_until_fg() {
    let lab = Lab::new().with("on-demand");
    let mut terminal = Terminal::open(&lab);
    terminal.enter("forkline profile ./on-demand &").expect("Stopped");
    terminal.enter("jobs -l").expect("Stopped (tty input)").expect(PROMPT);
    terminal.enter("bg").expect("Stopped");
    terminal.enter("fg").expect("on-demand").enter("40 2").expect("42").press("\x04").expect_status(0);
}

#[test]
fn kill_ends_a_stopped_job() {
    let lab = Lab::new();
    let mut terminal = Terminal::open(&lab);
    terminal.enter("forkline profile -o run sh -c 'echo ready; exec cat'").expect("ready");
    terminal.press(CTRL_Z).expect_status(STOPPED_BY_KEY).enter("kill %1").expect("Exit 143");
    assert_eq!(lab.sh("forkline tree run").ok().stderr, "");
}

#[test]
fn the_first_ctrl_c_is_the_targets_and_the_second_returns() {
    let lab = Lab::new().with("signal-log");
    let mut terminal = Terminal::open(&lab);
    terminal
        .enter("forkline profile -o run sh -c 'echo $$ >pid; echo $PPID >forkline-pid; exec ./signal-log handler'")
        .expect("ready");
    terminal.press(CTRL_C).expect("2 0");
    // Two that are both waiting merge into one. When this comes through, forkline has taken the first.
    lab.sh("kill -WINCH $(cat forkline-pid)").ok();
    terminal.expect(&format!("{} 0", libc::SIGWINCH)).press(CTRL_C).expect("left to run").expect_status(130);
    lab.sh("kill -URG $(cat pid)").ok();
    assert_eq!(lab.open("run").findings("still-running").len(), 1);
}

#[test]
fn an_interactive_bash_has_its_own_job_control() {
    let lab = Lab::new().with("on-demand");
    let mut terminal = Terminal::open(&lab);
    terminal.enter("PS1=inner: forkline profile -o run bash --norc --noediting").expect("inner:");
    terminal.enter("echo $$ >pid").expect("inner:");
    let pid = std::fs::read_to_string(lab.path("pid")).unwrap();
    for _ in 0..5 {
        // bash itself may lose one that comes between its prompt and its read.
        wait_until("it reads", || status_of(pid.trim(), "State").starts_with('S'));
        terminal.press(CTRL_C).expect("inner:");
    }
    terminal.enter("./on-demand").enter("40 2").expect("42").press(CTRL_Z).expect("Stopped").expect("inner:");
    terminal.enter("suspend").expect("Stopped").expect(PROMPT).enter("fg").expect("inner:");
    terminal.enter("fg").expect("on-demand").enter("1").expect("43").press("\x04").expect("inner:");
    terminal.enter("exit 3").expect_status(3);
    assert_eq!(lab.open("run").one::<i64>("SELECT count(*) FROM ranges"), 44);
}

#[test]
fn ctrl_c_at_a_python_prompt_does_not_end_the_recording() {
    let lab = Lab::new().with("emit");
    let mut terminal = Terminal::open(&lab);
    terminal.enter("forkline profile -o run python -q").expect(">>> ");
    for _ in 0..5 {
        // Python overlooks a Ctrl-C that comes between its prompt and its wait for a key.
        terminal.press("half a line").expect("half a line");
        std::thread::sleep(std::time::Duration::from_millis(50));
        terminal.press(CTRL_C).expect("KeyboardInterrupt").expect(">>> ");
    }
    terminal.enter("import os; os.system('./emit later 3')").expect(">>> ").enter("exit(5)").expect_status(5);
    assert_eq!(lab.open("run").counts(), ["later|3|1"]);
}
