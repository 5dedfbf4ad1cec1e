//! Samples of a running interpreter are true, on every version.

use super::{await_function, functions, is_of, ns, sample};
use crate::support::{Lab, Stacks, needs, python_of, skip_unless, wait_until};

/// The interpreter that `tests/setup` has installed from conda-forge.
fn conda_python(version: &str) -> Option<String> {
    python_of(version).exists().then(|| python_of(version).display().to_string())
}

fn check_version(version: &str) {
    let python = conda_python(version);
    skip_unless!(python.is_some(), format!("it needs Python {version}, which tests/setup installs with micromamba"));
    let (lab, python) = (Lab::new().with("recurses.py").with("call_chains.py"), python.unwrap());
    let job = sample(&lab, &format!("{python} recurses.py 2"));
    wait_until("it is seen to read", || Stacks::of(&lab).with(";rest (").with("sys_read;[waiting]").total() > 0.0);
    job.finish().ok();
    assert_eq!(lab.report("python_line_sum").iter().filter(|row| row["Name"] == "rest (recurses.py:7)").count(), 1);
    let callers = "<module> (recurses.py:1);descend (recurses.py:10);descend (recurses.py:10);rest (recurses.py:6);";
    assert!(Stacks::of(&lab).with(callers).with("sys_read;[waiting]").total() > 0.0, "{:?}", Stacks::of(&lab));
    if version.starts_with("3.1") {
        check_call_chains(&lab, &python);
    }
    check_collection(&lab.with("collects.py"), &python, version != "2.7" && !version.ends_with('t'));
}

/// Only the thread that collects has the collector's frame, and only where the interpreter shows which that is.
fn check_collection(lab: &Lab, python: &str, is_known: bool) {
    const FRAME: &str = "[garbage collection]";
    let job = sample(lab, &format!("{python} collects.py"));
    wait_until("each thread is sampled", || {
        let stacks = Stacks::of(lab);
        let has_run = |function| stacks.running().with(&format!(";{function} (collects.py:")).total() > 100_000.0;
        has_run("collect") && has_run("digest") && stacks.with(";compute (").total() > 0.0
    });
    job.finish().ok();
    let stacks = Stacks::of(lab);
    let marked = stacks.with(&format!(";collect (collects.py:13);{FRAME}"));
    assert_eq!(stacks.with("_bootstrap (").with(FRAME).0, marked.0);
    let share = marked.running().total() / stacks.running().with(";collect (").total();
    assert!(if is_known { share > 0.5 } else { stacks.with(FRAME).0.is_empty() }, "{stacks:#?}");
    assert!(!lab.sh("forkline stats -r python_sum,cpu_sum -f csv run").ok().stdout.contains(FRAME));
}

fn check_call_chains(lab: &Lab, python: &str) {
    const CHAINS: [&str; 12] = [
        "<module> main émettre émettre_数字",
        "<module> main totals total",
        "<module> main task leaf",
        "<module> main parse parse_digits",
        "<module> main numbers item",
        "<module> main recover fail",
        "<module> main add digits",
        "<module> main pick letters",
        "<module> main digits",
        "<module> main letters",
        "<module> main tasks <listcomp> task",
        "<module> main tasks task",
    ];
    lab.profile(&format!("--python-sampling-frequency 1000 {python} call_chains.py")).0.ok();
    let chain = |stack: &str| {
        let own = stack.split(';').filter(|frame| frame.contains("(call_chains.py:"));
        Vec::from_iter(own.filter_map(|frame| frame.split(' ').next()?.rsplit('.').next())).join(" ") + " "
    };
    let all = Stacks::of(lab).with("(call_chains.py:");
    let wrong = all.filter(|stack| !CHAINS.iter().any(|whole| format!("{whole} ").starts_with(&chain(stack))));
    // Nothing in the source says which of these two runs which generator, so a few still go astray.
    let passes_generator = |stack: &str| stack.contains(";add (") || stack.contains(";pick (");
    assert!(wrong.filter(|stack| !passes_generator(stack)).total() < 0.005 * all.total(), "{wrong:#?}");
    assert!(wrong.filter(passes_generator).total() < 0.15 * all.filter(passes_generator).total(), "{wrong:#?}");
    // The others may return too soon to be read from another CPU.
    for seen in &CHAINS[..3] {
        assert!(all.filter(|stack| chain(stack).trim_end() == *seen).total() > 0.0, "no {seen}");
    }
    let rootless = Stacks::of(lab).with("_run_once (").filter(|stack| !stack.contains("main (call_chains.py:"));
    assert!(rootless.total() < 0.005 * all.total(), "{rootless:#?}");
    let recorded = super::open(lab);
    // Of some 3,000 samples, one may be wrong. Each that lost its callers would cut `main` in two.
    let pieces = recorded.one::<u32>("SELECT count(*) FROM frames WHERE name GLOB 'main (call_chains.py:*'");
    assert!((1..=2).contains(&pieces), "{pieces}");
}

macro_rules! versions {
    ($($name:ident = $version:literal,)*) => {
        $(#[test]
        fn $name() {
            check_version($version);
        })*
    };
}

versions! {
    python_2_7 = "2.7",
    python_3_8 = "3.8",
    python_3_10 = "3.10",
    python_3_11 = "3.11",
    python_3_12 = "3.12",
    python_3_13 = "3.13",
    python_3_13_free_threaded = "3.13t",
    python_3_14 = "3.14",
    python_3_14_free_threaded = "3.14t",
    python_3_15 = "3.15",
}

#[test]
fn work_that_repeats_at_the_sampling_rate_gets_its_shares() {
    let lab = Lab::new().with("ticks.py");
    lab.profile("python ticks.py").0.ok();
    let rows = lab.report("python_line_sum");
    let time = |name: &str| rows.iter().find(|row| row["Name"] == name).map_or(0, |row| ns(row, "Self Time")) as f64;
    let times = ["first (ticks.py:7)", "first (ticks.py:8)", "second (ticks.py:12)"].map(time);
    // Sampled in step, one line would have it all. On a busy machine the program itself is uneven.
    assert!(times.iter().all(|time| (0.1..0.7).contains(&(time / times.iter().sum::<f64>()))), "{times:?}");
}

#[test]
fn time_queued_or_waiting_for_the_gil_is_not_cpu_time() {
    let lab = Lab::new().with("contends.py");
    lab.profile("python contends.py").0.ok();
    let rows = functions(&lab, "");
    let nap = rows.iter().find(|row| is_of(row, "nap")).unwrap();
    // `compute` has had a second. What the naps cost depends on the machine, so only the kernel's total bounds that.
    assert!(is_of(&rows[0], "compute") && ns(&rows[0], "CPU Time") > 700_000_000, "{rows:#?}");
    assert!(ns(&rows[0], "GIL Wait") > 0 && ns(nap, "GIL Wait") > ns(nap, "CPU Time"), "{rows:#?}");
    let sampled: u64 = rows.iter().map(|row| ns(row, "CPU Time")).sum();
    let exact = ns(&lab.report("process_sum")[0], "CPU Time");
    assert!((sampled as f64) < 1.15 * exact as f64, "{sampled} of {exact}");
    let threads = functions(&lab, "--by thread");
    let mut names =
        Vec::from_iter(threads.iter().filter(|row| is_of(row, "compute")).map(|row| row["Thread"].as_str()));
    names.sort_unstable();
    assert_eq!(names, [Some("left"), Some("right")]);
}

#[test]
fn native_frames_are_joined_to_the_function_that_called_them_and_no_other() {
    let lab = Lab::new().with("native_calls.py");
    lab.profile("--sample=process-tree python native_calls.py").0.ok();
    let all = Stacks::of(&lab).running();
    let deflating = all.with(";deflate");
    assert!(deflating.total() > 0.5 * all.with("compress_chunk").total(), "{all:#?}");
    assert!(deflating.with("<module> (native_calls.py:1);compress_chunk (").total() > 0.98 * deflating.total());
    let is_in_native = |stack: &str| !stack.ends_with(')');
    let collecting = all.with("collect_garbage (");
    assert!(collecting.filter(is_in_native).total() > 0.5 * collecting.total(), "{collecting:#?}");
}

#[test]
fn an_interpreter_whose_files_are_gone_is_read() {
    needs!(["python3", "libpython3-dev"]);
    let lab = Lab::new().with("recurses.py").with("embeds_python").unprivileged();
    lab.sh("cp /usr/bin/python3 python3").ok();
    let job = sample(&lab, "sh -c 'exec 3<python3; rm python3; PYTHONHOME=/usr exec /proc/self/fd/3 recurses.py 1'");
    await_function(&lab, "rest");
    job.finish().ok();

    lab.sh("cp /usr/lib/*/libpython3*.so.1.0 libpython3.so").ok();
    let mut job =
        sample(&lab, "env -i sh -c 'exec 3<libpython3.so; rm libpython3.so; ./embeds_python /proc/self/fd/3'");
    job.send("\n");
    await_function(&lab, "embedded");
    job.send("\n");
    job.finish().ok();
}

#[test]
fn a_deep_recursion_is_whole_and_takes_little_room() {
    let lab = Lab::new();
    let script = "import time\ndef f(n):\n if n: f(n - 1)\n while time.thread_time() < 1: sum(range(99))\nf(900)";
    lab.profile(&format!("--sample=none python -c '{script}'")).0.ok();
    assert_eq!(Stacks::of(&lab).0.iter().map(|(stack, _)| stack.matches(";f (").count()).max(), Some(901));
    assert!(lab.path("run.forkline").metadata().unwrap().len() < 50_000);
}
