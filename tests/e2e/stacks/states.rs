//! Blocked threads' stacks, and each thread's time on a CPU, queued and blocked.

use crate::support::{Lab, Stacks, wait_until};

#[test]
fn a_blocked_thread_has_its_callers_and_its_call_with_no_perf() {
    for compiler in ["gcc", "gcc -fno-omit-frame-pointer", "gcc -static -fno-omit-frame-pointer"] {
        let lab = Lab::new().with("denies_perf").with_build("waits_deep", compiler, "waits").unprivileged();
        let job = lab.start("exec ./denies_perf forkline profile -o run ./waits");
        wait_until("it is seen to wait", || Stacks::of(&lab).with("inner;").total() > 0.0);
        job.finish().ok();
        let stacks = Stacks::of(&lab).with("sys_read;[waiting]").with("inner;");
        // From glibc 2.41, `read` hands the call to functions of its own, and may leave no frame.
        let is_in_read = |stack: &str| {
            ["read;", "__syscall_cancel;", "libc.so.6+"].iter().any(|it| stack.contains(&format!(";inner;{it}")))
        };
        assert!(stacks.with("waits;_start;").with(";main;outer;inner;").filter(is_in_read).total() > 0.0, "{stacks:?}");
    }
}

#[test]
fn threads_that_share_a_cpu_are_queued_for_it() {
    let lab = Lab::new().with("splits_work");
    let cpu = "$(awk '/Cpus_allowed_list/ { print $2 + 0 }' /proc/self/status)";
    lab.profile(&format!("taskset -c {cpu} sh -c 'for i in 1 2 3; do ./splits_work 400 & done; wait'")).0.ok();
    let rows = lab.report("process_sum");
    let times = |program: &str| {
        let row = rows.iter().find(|row| row["Program"] == program).unwrap();
        ["CPU Time (ns)", "Queued (ns)", "Blocked (ns)"].map(|column| row[column].as_f64().unwrap())
    };
    let [cpu, queued, blocked] = times("splits_work");
    assert!(queued > cpu && blocked < queued, "{rows:#?}");
    let [cpu, _, blocked] = times("sh");
    assert!(blocked > 1e9 && cpu < blocked / 10.0, "{rows:#?}");
    let sampled = Stacks::of(&lab).with("splits_work;").with("[queued]").total() * 1e3;
    assert!((0.6..1.3).contains(&(sampled / queued)), "{sampled} of {queued}");
}

#[test]
fn the_time_of_brief_threads_and_across_an_exec_is_counted_once() {
    let lab = Lab::new().with("splits_work");
    let script = "import os, threading, time\n\
                  def burn(seconds):\n while time.thread_time() < seconds: sum(range(999))\n\
                  def run(*it):\n thread = threading.Thread(target=it[0], args=it[1:]); thread.start(); thread.join()\n\
                  def last(): burn(0.5); os.execv('splits_work', ['splits_work', '700'])\n\
                  for _ in range(250): run(burn, 0.002)\n\
                  run(last)";
    lab.profile(&format!("python -c \"{script}\"")).0.ok();
    let sampled: f64 = lab.report("cpu_sum").iter().map(|row| row["Self Time (ns)"].as_f64().unwrap()).sum();
    let exact = lab.report("process_sum")[0]["CPU Time (ns)"].as_f64().unwrap();
    assert!((0.8..1.2).contains(&(sampled / exact)), "{sampled} of {exact}");
}
