//! Names and arguments come from the target, and stay text in every output.

use serde_json::Value;

use crate::support::Lab;

const NAMES: [&str; 5] =
    ["</script><!--", "a,\"b\"\n'c'", "\x1b[2J\x1b]0;x\x07\u{9b}", r"bad \xff\xfe", "'); DROP TABLE StringIds;--"];

fn recorded_lab() -> Lab {
    let lab = Lab::new().with_build("hostile_names", "gcc", "=cmd");
    lab.sh(r#"forkline profile -o run ./=cmd "$(printf '\033[31m,"\n\377')""#).ok();
    lab
}

#[test]
fn nothing_that_is_printed_can_drive_a_terminal() {
    let lab = recorded_lab();
    let commands = [
        "tree",
        "explain",
        "explain --json",
        "stats --by process",
        "stats -f csv",
        "stats -f json",
        "export -t json -o -",
    ];
    for command in commands {
        let output = lab.command(&format!("forkline {command} run")).output().unwrap();
        let text = String::from_utf8(output.stdout).unwrap();
        assert!(text.contains("[31m") && !text.contains(|c: char| c.is_control() && c != '\n'), "{command}: {text:?}");
    }
}

#[test]
fn json_and_sqlite_give_each_name_back_exactly() {
    let lab = recorded_lab();
    let trace: Value = serde_json::from_str(&lab.sh("forkline export -t json -o - run").ok().stdout).unwrap();
    let (rows, in_sqlite) = (super::stats(&lab, "-r nvtx_sum"), lab.open("run").rows("SELECT name FROM ranges"));
    for name in NAMES {
        assert!(trace["traceEvents"].as_array().unwrap().iter().any(|event| event["name"] == name), "{name:?}");
        assert!(rows.iter().any(|row| row["Range"] == format!(":{name}")), "{name:?}");
        assert!(in_sqlite.contains(&name.to_owned()), "{name:?}");
    }
}

#[test]
fn csv_keeps_its_shape_and_starts_no_formula() {
    let lab = recorded_lab();
    let check = r#"
import csv, sys
rows = list(csv.reader(sys.stdin))
assert len({len(row) for row in rows}) == 1, rows
assert not [cell for row in rows for cell in row if cell.lstrip()[:1] in tuple("=+-@") or cell[:1] in tuple("\t\r")], rows
print(len(rows) - 1, sum(":a,\"b\"\n'c'" in row for row in rows))"#;
    std::fs::write(lab.path("check.py"), check).unwrap();
    for (report, expected) in [("nvtx_sum", "11 1\n"), ("process_sum", "1 0\n"), ("critical_path", "1 0\n")] {
        assert_eq!(
            lab.sh(&format!("forkline stats -f csv --by process -r {report} run | python check.py")).ok().stdout,
            expected
        );
    }
}
