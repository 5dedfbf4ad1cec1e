//! `forkline merge` on real recordings. Several hosts are tested with made-up ones, in formats/tests.

use crate::support::{Lab, needs, skip_unless};

fn lab_with_two_ranks() -> Lab {
    let lab = Lab::new().with("emit");
    lab.sh("for rank in 0 1; do RANK=$rank forkline profile -o r$rank ./emit step 5 || exit; done").ok();
    lab
}

#[test]
fn an_open_mpi_job_merges_with_exact_counts_and_its_barriers_in_order() {
    needs!(["libopenmpi-dev", "openmpi-bin"]);
    let lab = Lab::new().with_build("mpi_ranks", "mpicc", "mpi_ranks");
    lab.sh("TMPDIR=$PWD mpirun --allow-run-as-root --oversubscribe -H localhost:4 -n 4 --bind-to none \
            --mca pml ob1 --mca btl self,vader --mca osc sm --mca oob_tcp_if_include lo --mca mpi_yield_when_idle 1 \
            forkline profile -o 'r%q{OMPI_COMM_WORLD_RANK}' ./mpi_ranks")
        .ok();
    let merge = lab.sh("forkline merge -o all r*.forkline").ok();
    assert_eq!(merge.stderr, "forkline: wrote all.forkline: 4 recordings from 1 host, 8 processes, 10,200 events\n");

    let all = lab.open("all");
    let events = "NVTX_EVENTS e JOIN FORKLINE_PROCESSES p ON p.globalPid = e.globalTid >> 24 << 24";
    let counts = all.rows(&format!(
        "SELECT rank, sum(text = 'step'), sum(text = 'load'), sum(eventType = 34) FROM {events} GROUP BY 1 ORDER BY 1"
    ));
    assert_eq!(counts, ["0|1000|10|40", "1|2000|10|40", "2|3000|10|40", "3|4000|10|40"]);
    assert_eq!(all.lost(), 0);
    let pairs = "SELECT count(*), sum(b.start < a.start) FROM NVTX_EVENTS b JOIN NVTX_EVENTS a
                 ON b.text GLOB 'before *' AND a.text = replace(b.text, 'before', 'after')";
    assert_eq!(all.rows(pairs), ["320|320"], "no rank leaves a barrier before all have reached it");
    let tree = lab.sh("forkline tree all").ok().stdout;
    assert!((0..4).all(|rank| tree.contains(&format!("[rank {rank}] mpi_ranks"))), "{tree}");
    assert_eq!(tree.matches("└─ fork of mpi_ranks").count(), 4, "{tree}");
}

#[test]
fn containers_with_their_own_names_pids_and_clocks_stay_apart_and_in_order() {
    let lab = Lab::new().with("emit");
    let container = "unshare --map-root-user --uts --pid --time --fork --mount-proc";
    skip_unless!(lab.sh(&format!("{container} true")).status.success(), "namespaces are not allowed here");
    for (name, ahead, ranges) in [("a", 5000, 3), ("b", 0, 4)] {
        let inside = format!("hostname {name} && exec forkline profile -o {name} ./emit {name} {ranges}");
        lab.sh(&format!("{container} --monotonic {ahead} sh -c '{inside}'")).ok();
    }
    assert!(lab.sh("forkline merge a b").ok().stderr.contains("time namespace"));
    let merged = lab.open("merged");
    assert_eq!(merged.rows("SELECT count(DISTINCT pid), count(DISTINCT globalPid) FROM PROCESSES"), ["1|2"]);
    let order = "SELECT name, start < 1000e9 FROM ranges GROUP BY name ORDER BY start";
    assert_eq!(merged.rows(order), ["a|1", "b|1"]);

    let pid: u32 = merged.one("SELECT pid FROM PROCESSES");
    let rows =
        |filter: String| lab.sh(&format!("forkline stats -r nvtx_sum -f csv --by process --pid {filter} merged"));
    assert_eq!(rows(pid.to_string()).ok().stdout.lines().count(), 3);
    let one = rows(format!("b:{pid}")).ok().stdout;
    assert!(one.lines().count() == 2 && one.ends_with(&format!(":b,{pid},[b] emit b 4\n")), "{one}");
    assert!(rows(format!("c:{pid}")).stderr.contains(&format!("no process c:{pid}; `forkline tree`")));
}

#[test]
fn an_offset_moves_one_recording_by_exactly_that_much() {
    let lab = lab_with_two_ranks();
    let second_start = |options: &str| {
        lab.sh(&format!("forkline merge -f {options} r0 r1.forkline")).ok();
        lab.open("merged").one::<i64>("SELECT start FROM FORKLINE_PROCESSES WHERE rank = 1")
    };
    let plain = second_start("");
    assert_eq!(second_start("--offset r0=-1.5ms --offset r1.forkline=+7ns"), plain + 1_500_007);
}

#[test]
fn a_merge_that_cannot_be_done_says_why_and_changes_nothing() {
    let lab = lab_with_two_ranks();
    lab.sh("forkline merge -o rall r0 r1 && cp r0.forkline copy.forkline && echo text > notes").ok();
    let host = lab.sh("uname -n").ok().stdout;
    let files = || lab.sh("ls -A; cat *.forkline | cksum").ok().stdout;
    let before = files();
    for (arguments, code, advice) in [
        ("-o rall r0 r1", 125, "rall.forkline exists; pass -f"),
        ("-fo rall r*.forkline", 125, "rall.forkline is both the output and an input"),
        ("r*.forkline", 125, "r0.forkline and rall.forkline hold the same recording"),
        ("-fo rall r0 copy", 125, "r0.forkline and copy.forkline hold the same recording"),
        ("r0 r0.forkline", 125, "r0.forkline is given twice"),
        ("-fo rall r0 notes", 125, "notes: it is not a forkline recording"),
        ("r0 r7", 125, "cannot open r7: No such file"),
        ("-o out/all r0", 125, "no folder out"),
        ("--offset elsewhere=1 r0 r1", 125, &format!("the hosts are {host}")),
        ("--offset r0=1 --offset r0.forkline=2 r0 r1", 125, "one offset"),
        ("--offset r0=1e7h --offset r1=-1e7h r0 r1", 125, "146 years"),
        ("--offset r0 r0 r1", 2, "node2=-1.5ms"),
    ] {
        let run = lab.sh(&format!("forkline merge {arguments}"));
        assert!(run.status.code() == Some(code) && run.stderr.contains(advice), "{arguments}: {run:?}");
    }
    let full = lab.sh("ulimit -f 0; forkline merge -fo rall r0 r1");
    assert!(full.stderr.contains("cannot write rall.forkline: File too large"), "{full:?}");
    assert_eq!(files(), before);
}

#[test]
fn more_inputs_than_descriptors_merge() {
    let lab = lab_with_two_ranks();
    let cut_short = "for n in $(seq 100); do head -c 12 r0.forkline > cut$n.forkline; done";
    let merge = lab.sh(&format!("{cut_short}; ulimit -n 16; forkline merge *.forkline")).ok().stderr;
    assert!(merge.contains("102 recordings") && merge.contains("10 events"), "{merge}");
    assert!(merge.contains("cut1.forkline: the recording was cut short") && merge.lines().count() == 12);
}
