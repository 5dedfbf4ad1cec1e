//! Tight resource limits, and large demands.

use crate::support::{IS_X86, Lab, as_each_user, may_unshare, skip_unless};

/// On aarch64 everything is laid out for pages of up to 64 kB.
const MEGABYTES: u32 = if IS_X86 { 1 } else { 2 };

#[test]
fn a_target_under_tight_limits_is_recorded() {
    as_each_user(Lab::new().with("emit"), |lab| {
        let data = format!("--data={MEGABYTES}000000");
        for limit in ["--nofile=4", "--fsize=0", "--as=16000000", "--stack=65536", &data, "--memlock=0"] {
            let recorded = lab.undisturbed(&format!("prlimit {limit} ./emit a 1 ./emit b 20000"));
            assert_eq!(recorded.counts(), ["a|1|1", "b|20000|1"], "{limit}");
        }
    });
}

#[test]
fn tight_limits_do_not_stop_the_payload_from_being_handed_over() {
    skip_unless!(may_unshare(""), "no user namespaces");
    let lab = Lab::new().with("emit").unprivileged();
    let recorded = lab.undisturbed("unshare -Ur prlimit --nofile=4 --fsize=0 --as=16000000 ./emit a 3");
    assert_eq!(recorded.counts(), ["a|3|1"]);
}

#[test]
fn forkline_itself_works_under_tight_limits() {
    let lab = Lab::new().with("emit").unprivileged();
    for limit in ["--nofile=16", &format!("--fsize={MEGABYTES}000000"), "--as=100000000"] {
        let script = "for each in 1 2 3 4; do ./emit a 2000 & done; wait";
        let run = lab.sh(&format!("prlimit {limit} forkline profile -fo run sh -c '{script}'")).ok();
        assert_eq!(lab.open("run").counts(), ["a|8000|4"], "{limit}: {run:?}");
    }
}

#[test]
fn a_ring_that_forkline_has_no_room_to_map_is_not_blamed_on_its_process() {
    let lab = Lab::new().with("crowds").unprivileged();
    let run = lab.sh("prlimit --as=100000000 forkline profile -o run ./crowds live 500").ok();
    assert!(run.stderr.contains("some lost"), "{run:?}");
    let recorded = lab.open("run");
    let unread = recorded.findings("events-dropped").iter().filter(|it| it.contains("ulimit -v")).count() as u32;
    assert!(unread > 0 && recorded.findings("ring-corrupt").is_empty());
    assert_eq!(recorded.one::<u32>("SELECT count(*) FROM ranges") + unread, 500);
}

#[test]
fn a_file_size_limit_that_is_too_tight_is_named() {
    let lab = Lab::new().unprivileged();
    let run = lab.sh("prlimit --fsize=8000 forkline profile -o run echo done");
    assert!(run.status.code() == Some(125) && run.stdout.is_empty() && run.stderr.contains("ulimit -f"), "{run:?}");
    let bytes = if IS_X86 { 30_000 } else { 300_000 };
    let run = lab.sh(&format!("prlimit --fsize={bytes} forkline profile -o run echo done")).ok();
    assert!(run.stdout == "done\n" && run.stderr.contains("ulimit -f"), "{run:?}");
    assert_eq!(lab.open("run").processes.len(), 1);
}

#[test]
fn huge_arguments_and_environments_arrive_whole() {
    let lab = Lab::new().with("emit").unprivileged();
    let variables = "$(seq -f V%g=value 5000) BIG=$(printf %0100000d 0)";
    let script = "echo $# ${#BIG} $V5000; ./emit b 1";
    let recorded = lab.undisturbed(&format!("env -i {variables} ./emit a 1 /bin/sh -c '{script}' $(seq 60000)"));
    assert_eq!(recorded.counts(), ["a|1|1", "b|1|1"]);
}

#[test]
fn thousands_of_short_threads_lose_nothing() {
    let recorded = Lab::new().with("brief_threads").unprivileged().undisturbed("./brief_threads work 3000");
    assert_eq!((recorded.counts(), recorded.lost()), (vec!["work|3001|2".to_owned()], 0));
}
