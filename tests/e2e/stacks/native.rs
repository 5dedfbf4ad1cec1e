//! Running threads' native stacks, from perf events.

use super::{NO_PERF, check_split, has_perf, self_time};
use crate::support::{Lab, Stacks, as_each_user, may_unshare, needs, skip_unless};

#[test]
fn two_functions_get_their_shares_and_the_closing_lines_name_them() {
    skip_unless!(has_perf(), NO_PERF);
    as_each_user(Lab::new().with("splits_work"), |lab| {
        let stderr = lab.profile("./splits_work 1500").0.ok().stderr;
        check_split(lab, "_start;");
        assert!(stderr.contains("heavy (splits_work)") && !stderr.contains("--sample"), "{stderr}");
        let rows = lab.report("cpu_sum");
        assert_eq!((&rows[0]["Name"], &rows[0]["Module"]), (&"heavy".into(), &"splits_work".into()));
        let all: f64 = rows.iter().map(|row| row["Self Time (ns)"].as_f64().unwrap()).sum();
        let exact = lab.report("process_sum")[0]["CPU Time (ns)"].as_f64().unwrap();
        assert!((0.9..1.25).contains(&(all / exact)), "{all} of {exact}");
    });
}

#[test]
fn a_thread_of_a_static_program_is_unwound_to_its_start() {
    skip_unless!(has_perf(), NO_PERF);
    let lab = Lab::new().with_build("splits_work", "gcc -static", "static").unprivileged();
    lab.profile("./static 1500 thread").0.ok();
    check_split(&lab, "start_thread;");
    let busiest = &lab.report("cpu_sum --by thread")[0];
    assert!(busiest["Name"] == "heavy" && busiest["TID"] != busiest["PID"], "{busiest}");
}

#[test]
fn a_program_that_is_deleted_or_has_its_symbols_apart_keeps_its_names() {
    skip_unless!(has_perf(), NO_PERF);
    let lab = Lab::new().with("splits_work").unprivileged();
    lab.sh("cp splits_work gone; objcopy --only-keep-debug splits_work apart.debug").ok();
    lab.sh("objcopy --strip-all --add-gnu-debuglink=apart.debug splits_work apart").ok();
    for command in ["sh -c 'exec 3<gone; rm gone; exec /proc/self/fd/3 1500'", "./apart 1500"] {
        lab.profile(command).0.ok();
        check_split(&lab, "_start;");
    }
}

#[test]
fn a_library_whose_program_headers_were_moved_keeps_its_names() {
    skip_unless!(has_perf(), NO_PERF);
    let lab = Lab::new();
    // The array lies in memory where the moved table lies in the file.
    std::fs::write(
        lab.path("spin.c"),
        "char zeros[1 << 20]; void spin(void) { for (volatile long n = 0; n < 2000000; n++); }",
    )
    .unwrap();
    let main = "#include <time.h>\nvoid spin(void); int main(void) { while (clock() < CLOCKS_PER_SEC / 2) spin(); }";
    std::fs::write(lab.path("main.c"), main).unwrap();
    let move_table = "import struct; elf = bytearray(open('libspin.so', 'rb').read())\n\
                      table = elf[64 : 64 + 56 * elf[56]]; elf += bytes(0x20000 - len(elf)) + table\n\
                      struct.pack_into('Q', elf, 32, 0x20000); open('libspin.so', 'wb').write(elf)";
    std::fs::write(lab.path("move_table.py"), move_table).unwrap();
    lab.sh("cc -shared -fPIC spin.c -o libspin.so && cc main.c ./libspin.so -o main && python3 move_table.py").ok();
    lab.profile("./main").0.ok();
    let rows = lab.report("cpu_sum");
    assert_eq!((&rows[0]["Name"], &rows[0]["Module"]), (&"spin".into(), &"libspin.so".into()));
    let explained = lab.sh("forkline explain run").ok().stdout;
    assert!(!explained.contains("module-unreadable"), "{explained}");
}

#[test]
fn a_program_on_a_containers_own_mount_keeps_its_names() {
    skip_unless!(has_perf() && may_unshare("-mpf"), "no perf events or no user namespaces");
    let lab = Lab::new().with("splits_work").unprivileged();
    let inside = "mount -t tmpfs none inside; cp splits_work inside/job; inside/job 1500";
    lab.sh("mkdir inside; cp /bin/true inside/job").ok();
    lab.profile(&format!("unshare -Urmpf sh -c '{inside}'")).0.ok();
    check_split(&lab, "_start;");
}

#[test]
fn an_unreadable_process_or_program_costs_only_its_own_stacks_and_is_a_finding() {
    skip_unless!(has_perf(), NO_PERF);
    let lab = Lab::new().with("splits_work");
    let spoil = "import struct; elf = bytearray(open('splits_work', 'rb').read())\n\
                 for at in range(struct.unpack_from('Q', elf, 40)[0], len(elf), 64):\n \
                 if elf[at + 4] == 2: struct.pack_into('I', elf, at + 40, 9999)\n\
                 open('spoilt', 'wb').write(elf)";
    lab.sh(&format!("python -c \"{spoil}\"; chmod +x spoilt; install -m 111 splits_work hidden")).ok();
    let lab = lab.unprivileged();
    let (_, recorded) = lab.profile("sh -c './hidden 300; ./spoilt 300; ./splits_work 1500'");
    assert!(recorded.finding("native-unsampled").contains("not dumpable"));
    assert!(recorded.finding("module-unreadable").contains("/spoilt: "));
    check_split(&lab, "_start;");
}

#[test]
fn each_program_of_a_process_has_its_own_names() {
    skip_unless!(has_perf(), NO_PERF);
    let lab = Lab::new().with("splits_work");
    let exec = "os.execv('splits_work', ['splits_work', str(2000 + int(1000 * time.thread_time()))])";
    lab.profile(&format!("python -c \"import os, time; sum(range(10**7)); {exec}\"")).0.ok();
    check_split(&lab, "_start;");
    assert_eq!(Stacks::of(&lab).with("heavy").with("<module>").total(), 0.0);
}

#[test]
fn a_hooked_call_hides_nothing() {
    skip_unless!(has_perf(), NO_PERF);
    needs!(["python3"]);
    let lab = Lab::new().with("native_calls.py");
    lab.profile("--python-sampling=false --hook deflate /usr/bin/python3 native_calls.py").0.ok();
    let stacks = Stacks::of(&lab).with(";deflate;");
    assert!(stacks.total() > 0.0 && stacks.with("_start;").total() > 0.99 * stacks.total(), "{stacks:#?}");
    assert!(!lab.report("call_sum").is_empty());
}

#[test]
fn a_jits_map_names_its_code() {
    skip_unless!(has_perf(), NO_PERF);
    needs!(["nodejs"]);
    let script = "function spin() { let x = 0; for (let i = 0; i < 1e6; i++) x = (x * 31 + i) | 0; return x }
                  while (process.cpuUsage().user < 1e6) spin(); console.log(process.pid)";
    let lab = Lab::new();
    let pid = lab.profile(&format!("node --perf-basic-prof -e '{script}'")).0.ok().stdout;
    std::fs::remove_file(format!("/tmp/perf-{}.map", pid.trim())).unwrap();
    let rows = lab.report("cpu_sum");
    assert!(rows[0]["Name"].as_str().unwrap().contains("spin"), "{:#?}", &rows[..3]);
}

#[test]
fn samples_follow_an_attach_a_merge_and_the_flight_recorder() {
    skip_unless!(has_perf(), NO_PERF);
    let lab = Lab::new().with("splits_work").unprivileged_if_able_to_attach();
    let job = lab.start("exec ./splits_work 100000");
    lab.attach(&job.pid().to_string(), || {
        crate::support::wait_until("it has been sampled", || self_time(&lab.report("cpu_sum"), "heavy") > 1e9);
    });
    drop(job);
    check_split(&lab, "_start;");
    let attached = self_time(&lab.report("cpu_sum"), "heavy");

    lab.sh("mv run.forkline attached.forkline").ok();
    lab.profile("--keep 0.2 ./splits_work 1500").0.ok();
    let kept = self_time(&lab.report("cpu_sum"), "heavy");
    assert!(kept > 0.0 && kept < 0.6e9, "{kept}");

    lab.sh("mv run.forkline kept.forkline; forkline merge -o run attached.forkline kept.forkline").ok();
    assert!((self_time(&lab.report("cpu_sum"), "heavy") - attached - kept).abs() < 1e4);
}

#[test]
fn none_turns_it_off() {
    let lab = Lab::new().with("splits_work");
    for options in ["--sample=none", "-t none"] {
        lab.profile(&format!("{options} ./splits_work 200")).0.ok();
        assert_eq!(self_time(&lab.report("cpu_sum"), "heavy"), 0.0, "{options}");
    }
}
