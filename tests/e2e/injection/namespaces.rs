//! Trees that change what their processes can see.

use crate::support::{Lab, MUSL_LOADER, as_each_user, is_root, may_unshare, needs, skip_unless};

/// `unshare`, with a user namespace only for a user who needs one.
const UNSHARE: &str = "unshare $([ $(id -u) = 0 ] || echo -Ur)";

#[test]
fn events_arrive_from_each_kind_of_namespace() {
    skip_unless!(may_unshare("-pfni --mount-proc"), "no user namespaces");
    as_each_user(Lab::new().with("brief_threads"), |lab| {
        for flags in ["-U", "-Ur", "-m", "-n", "-i", "-pf", "-pf --mount-proc"] {
            let unshare = if flags.starts_with("-U") { "unshare" } else { UNSHARE };
            let recorded = lab.undisturbed(&format!("{unshare} {flags} ./brief_threads work 4"));
            assert_eq!(recorded.counts(), ["work|5|2"], "{flags}");
        }
    });
}

#[test]
fn sibling_namespaces_with_the_same_inner_ids_are_kept_apart() {
    skip_unless!(may_unshare("-pf --mount-proc"), "no user namespaces");
    as_each_user(Lab::new().with("brief_threads"), |lab| {
        let one = |name, flags| format!("{UNSHARE} -pf {flags} ./brief_threads {name} 100 &");
        let all = [one("a", ""), one("b", ""), one("c", "--mount-proc"), one("d", "--mount-proc")].join(" ");
        let recorded = lab.undisturbed(&format!("sh -c '{all} wait'"));
        assert_eq!(recorded.counts(), ["a|101|2", "b|101|2", "c|101|2", "d|101|2"]);
        assert_eq!(recorded.one::<u32>("SELECT count(DISTINCT tid) FROM ranges"), 404);
    });
}

#[test]
fn forkline_works_in_a_pid_namespace_with_the_outer_proc() {
    skip_unless!(may_unshare("-pf"), "no user namespaces");
    let lab = Lab::new().with("brief_threads").unprivileged();
    lab.sh("unshare -Urpf forkline profile -o run env -i ./brief_threads work 4").ok();
    assert_eq!(lab.open("run").counts(), ["work|5|2"]);
}

#[test]
fn a_time_namespace_does_not_move_events() {
    skip_unless!(may_unshare("-T"), "no time namespaces");
    as_each_user(Lab::new().with("emit"), |lab| {
        for (clock, fork) in [("tsc", "-f"), ("monotonic", "-f"), ("monotonic", "")] {
            let shifted = format!("{UNSHARE} -T --monotonic 9000 {fork} ./emit b 1");
            let script = format!("./emit a 1; {shifted}; ./emit c 1");
            lab.sh(&format!("FORKLINE_CLOCK={clock} forkline profile -fo run sh -c '{script}'")).ok();
            assert_eq!(lab.open("run").rows("SELECT name FROM ranges ORDER BY start"), ["a", "b", "c"], "{clock}");
        }
    });
}

#[test]
fn a_chroot_needs_no_proc() {
    needs!(["musl-tools"]);
    skip_unless!(may_unshare(""), "no user namespaces");
    let lab = Lab::new().with("brief_threads").with_build("emit", "musl-gcc", "musl");
    let files = format!("brief_threads musl {MUSL_LOADER} $(ldd brief_threads | grep -o '/[^ ]*')");
    lab.sh(&format!("mkdir jail && cp -L --parents {files} jail")).ok();
    as_each_user(lab, |lab| {
        let recorded = lab.undisturbed(&format!("{UNSHARE} --root jail /brief_threads work 4"));
        assert_eq!(recorded.counts(), ["work|5|2"]);
        let recorded = lab.undisturbed(&format!("{UNSHARE} --root jail /musl a 1 /musl b 2 /brief_threads c 4"));
        assert_eq!(recorded.counts(), ["a|1|1", "b|2|1", "c|5|2"]);
    });
}

#[test]
fn a_changed_user_is_recorded_with_or_without_the_right_to_trace_it() {
    needs!(["musl-tools"]);
    skip_unless!(is_root(), "it needs root");
    let lab = Lab::new().with("drops_root").with("emit").with_build("emit", "musl-gcc", "musl");
    let other_user = "setpriv --reuid 65534 --regid 65534 --clear-groups";
    for wrapper in ["", "setpriv --bounding-set -sys_ptrace,-sys_admin"] {
        let counts = |command: &str| {
            let run = lab.sh(&format!("{wrapper} forkline profile -fo run {command}")).ok();
            assert!(run.stderr.lines().all(|line| line.starts_with("forkline: ")), "{run:?}");
            lab.open("run").counts()
        };
        assert_eq!(counts("./drops_root"), ["child|2|1", "exec|3|1", "parent|1|1"], "{wrapper}");
        assert_eq!(counts(&format!("{other_user} ./emit a 1 ./musl b 2")), ["a|1|1", "b|2|1"], "{wrapper}");
    }
}
