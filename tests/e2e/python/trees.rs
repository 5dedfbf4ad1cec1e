//! Every Python process and thread is sampled, however it came to be.

use super::{await_function, await_output, functions, is_of, ns, open, sample};
use crate::support::{Lab, needs, skip_unless, wait_until};

const THREAD_NAMES: &str = "forkline export -t json -o - run";

#[test]
fn stats_tells_the_spinning_worker_from_the_waiting_one() {
    let lab = Lab::new().with("spin_and_wait.py");
    for method in ["fork", "spawn", "forkserver"] {
        let job = sample(&lab, &format!("python spin_and_wait.py {method}"));
        let workers = job.line();
        await_function(&lab, "wait_for_lock");
        wait_until("spin leads the report by far", || match &functions(&lab, "")[..] {
            [first, rest @ ..] => {
                is_of(first, "spin") && rest.iter().all(|it| ns(it, "Running") * 2 < ns(first, "Running"))
            }
            [] => false,
        });
        job.finish().ok();

        let report = lab.sh("forkline stats -r python_sum run").ok().stdout;
        let leader = report.lines().skip_while(|line| !line.contains("(python_sum)")).nth(3).unwrap();
        assert!(leader.ends_with("spin (spin_and_wait.py:7)"), "{report}");
        assert!(report.contains("wait_for_lock (spin_and_wait.py:12)"), "{report}");
        let rows = functions(&lab, "--by process");
        let [spinner, waiter] = ["spin", "wait_for_lock"].map(|name| rows.iter().find(|row| is_of(row, name)).unwrap());
        assert_eq!(format!("{} {}", spinner["PID"], waiter["PID"]), workers, "{method}");
        assert!(ns(waiter, "Waiting") > ns(waiter, "Running"), "{waiter}");
        let blocked = lab.sh(&format!("forkline stats -r osrt_sum -f csv --pid {} run", waiter["PID"])).ok().stdout;
        assert!(blocked.contains(",sem_wait\n"), "{blocked}");

        let recorded = open(&lab);
        assert_eq!(recorded.one::<u32>("SELECT sum(events) FROM FORKLINE_PROCESSES"), 0);
        assert_eq!(recorded.one::<u32>("SELECT count(*) FROM frames WHERE tid != pid OR unfinished"), 0);
        let without_one_parent = "SELECT count(*) FROM frames c WHERE depth > 0 AND 1 != (SELECT count(*) FROM frames p
                                  WHERE (p.tid, p.depth) = (c.tid, c.depth - 1) AND p.start < c.start AND c.end < p.end)";
        assert_eq!(recorded.one::<u32>(without_one_parent), 0);
        assert!(recorded.findings("python-unreadable").is_empty() && recorded.findings("unbalanced-ranges").is_empty());
    }
}

/// Returns `function|thread name|tid` for each thread, and the ids that the program knew them by.
fn sample_threads(lab: &Lab, launcher: &str) -> (Vec<String>, [String; 2]) {
    let mut job = sample(lab, &format!("{launcher} /usr/bin/python3 named_threads.py"));
    let ids = [("first", "loader"), ("second", "saver")].map(|(function, name)| {
        let id = job.line();
        await_function(lab, function);
        await_output(lab, THREAD_NAMES, name);
        job.send("\n");
        id
    });
    job.finish().ok();
    let query =
        "SELECT DISTINCT name, thread, tid FROM frames WHERE name GLOB 'first *' OR name GLOB 'second *' ORDER BY 1";
    (open(lab).rows(query), ids)
}

#[test]
fn threads_have_their_python_names_and_real_ids() {
    needs!(["python3"]);
    let (rows, [first, second]) = sample_threads(&Lab::new().with("named_threads.py").unprivileged(), "env -i");
    let expected =
        [format!("first (named_threads.py:7)|loader|{first}"), format!("second (named_threads.py:11)|saver|{second}")];
    assert_eq!(rows, expected);
}

#[test]
fn threads_in_a_pid_namespace_have_forklines_ids() {
    needs!(["python3"]);
    const UNSHARE: &str = "unshare -Urpf --mount-proc";
    let lab = Lab::new().with("named_threads.py").unprivileged();
    skip_unless!(lab.sh(&format!("{UNSHARE} true")).status.success(), "no user namespaces");
    let (rows, inner_ids) = sample_threads(&lab, UNSHARE);
    assert_eq!(inner_ids, ["2", "3"]);
    let traced = open(&lab).rows("SELECT name, tid FROM FORKLINE_THREADS WHERE end > start AND tid > 3 ORDER BY start");
    assert_eq!(Vec::from_iter(rows.iter().map(|row| row.split_once('|').unwrap().1)), traced[traced.len() - 2..]);
}

#[test]
fn a_name_given_through_nvtx_wins() {
    let lab = Lab::new();
    let script = "import ctypes, threading\n\
                  threading.current_thread().name = 'from python'\n\
                  input()\n\
                  ctypes.CDLL('./names_thread.so').name_thread()\n\
                  threading.current_thread().name = 'from python again'\n\
                  def after(): input()\n\
                  after()";
    std::fs::write(lab.path("job.py"), script).unwrap();
    let lab = lab.with_build("names_thread", "gcc -shared -fPIC", "names_thread.so");
    let mut job = sample(&lab, "python job.py");
    await_output(&lab, THREAD_NAMES, "from python");
    job.send("\n");
    await_function(&lab, "after");
    job.send("\n");
    job.finish().ok();
    assert_eq!(open(&lab).rows("SELECT DISTINCT thread FROM frames"), ["from nvtx"]);
}

#[test]
fn an_exec_ends_the_old_programs_frames_and_the_new_one_is_sampled() {
    let lab = Lab::new().with("recurses.py");
    let script = "import os, sys\ndef before(): os.read(0, 1); os.execv(sys.executable, ['python', 'recurses.py', '1'])\nbefore()";
    std::fs::write(lab.path("job.py"), script).unwrap();
    let mut job = sample(&lab, "-t none --python-sampling python job.py");
    await_function(&lab, "before");
    job.send("\n");
    await_function(&lab, "rest");
    job.finish().ok();
    let after_exec = "SELECT DISTINCT name, start > (SELECT max(start) FROM FORKLINE_EXECS) FROM frames
                      WHERE name IN ('<module> (job.py:1)', '<module> (recurses.py:1)') ORDER BY 1";
    assert_eq!(open(&lab).rows(after_exec), ["<module> (job.py:1)|0", "<module> (recurses.py:1)|1"]);
}

#[test]
fn a_libpython_that_is_loaded_late_is_sampled() {
    needs!(["libpython3-dev", "python3"]);
    let lab = Lab::new().with("embeds_python");
    let library = "import sysconfig; print(sysconfig.get_config_var('INSTSONAME'))";
    let library = lab.sh(&format!("/usr/bin/python3 -c \"{library}\"")).ok().stdout;
    let mut job = sample(&lab, &format!("env -i ./embeds_python {}", library.trim()));
    job.line();
    await_output(&lab, "forkline tree run", "embeds_python");
    job.send("\n");
    await_function(&lab, "embedded");
    job.send("\n");
    job.finish().ok();
    assert!(open(&lab).findings("python-unreadable").is_empty());
}

#[test]
fn a_killed_process_keeps_its_frames_up_to_its_death() {
    let lab = Lab::new().with("recurses.py");
    let script = "exec 3<&0; mkfifo go; python recurses.py 3 <&3 & read line <go; (kill -9 $!); wait $!";
    let mut job = sample(&lab, &format!("sh -c '{script}'"));
    await_function(&lab, "rest");
    lab.sh("echo >go").ok();
    assert_eq!(job.wait().code(), Some(137));
    // A death takes time, and the sampler may see it before the tracer does. It cannot begin before the killer's birth.
    let at_death = "SELECT name FROM frames WHERE end > (SELECT max(start) FROM FORKLINE_PROCESSES) ORDER BY depth";
    let descend = "descend (recurses.py:10)";
    assert_eq!(
        open(&lab).rows(at_death),
        ["<module> (recurses.py:1)", descend, descend, descend, "rest (recurses.py:6)"]
    );
}

#[test]
fn a_tree_that_cannot_be_traced_is_sampled_all_the_same() {
    let lab = Lab::new().with("denies_ptrace").with("spin_and_wait.py");
    let job = lab.start("exec ./denies_ptrace forkline profile -o run --python-sampling python spin_and_wait.py fork");
    await_function(&lab, "spin");
    await_function(&lab, "wait_for_lock");
    job.finish().ok();
    let recorded = open(&lab);
    assert_eq!(recorded.findings("no-ptrace").len(), 3);
    assert_eq!(recorded.one::<u32>("SELECT count(DISTINCT pid) FROM frames"), 3);
}

#[test]
fn a_program_that_runs_itself_again_unseen_is_sampled_again() {
    let lab = Lab::new().with("denies_ptrace");
    let script = "import os, sys\ndef again(): input()\ndef first(): os.read(0, 1)\n\
                  if 'AGAIN' in os.environ: again(); sys.exit()\n\
                  first(); os.environ['AGAIN'] = ''; os.execv(sys.executable, sys.orig_argv)";
    std::fs::write(lab.path("job.py"), script).unwrap();
    let mut job = lab.start("exec ./denies_ptrace forkline profile -o run python job.py");
    for function in ["first", "again"] {
        await_function(&lab, function);
        job.send("\n");
    }
    job.finish().ok();
}

#[test]
fn more_processes_than_descriptors_are_all_sampled() {
    let lab = Lab::new();
    let script = "import os\ndef child(): os.read(0, 1); os._exit(0)\nfor _ in range(150): os.fork() or child()";
    std::fs::write(lab.path("job.py"), script).unwrap();
    let job = lab.start("ulimit -n 64; exec forkline profile -o run --python-sampling python job.py");
    wait_until("every child is sampled", || {
        functions(&lab, "--by process").iter().filter(|row| is_of(row, "child")).count() == 150
    });
    job.finish().ok();
    assert_eq!(open(&lab).one::<u32>("SELECT count(DISTINCT pid) FROM frames WHERE name GLOB 'child *'"), 150);
}

#[test]
fn a_thread_that_blocks_as_soon_as_it_starts_has_its_stack() {
    const JOB: &str = "
import sys, threading, time
def parked():
    threading.Event().wait()
for _ in range(400):
    threading.Thread(target=parked, daemon=True).start()
    time.sleep(0.002)  # Spreads the starts over many rounds of the sampler.
print(flush=True)
sys.stdin.read()
";
    let lab = Lab::new();
    std::fs::write(lab.path("job.py"), JOB).unwrap();
    let job = lab.start("exec forkline profile -o run python job.py");
    job.line();
    let parked = || lab.sh("forkline stats -r python_sum --by thread -f csv run | grep -c ',parked (job.py'").stdout;
    wait_until("every thread has its Python stack", || parked() == "400\n");
    job.finish().ok();
}
