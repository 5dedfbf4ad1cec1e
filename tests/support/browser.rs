//! Runs the scenarios of tests/page in a browser.

use std::path::Path;
use std::process::Command;

/// What [`play`] needs.
pub const BROWSER: [&str; 3] = ["chromium", "nodejs", "playwright-core"];

/// `scenario` is a file of tests/page and a function that it exports, as in `pool.waits`.
#[track_caller]
pub fn play(scenario: &str, page: &Path) {
    let mut folders = Path::new(env!("CARGO_MANIFEST_DIR")).ancestors();
    let script = folders.find_map(|it| Some(it.join("tests/page/play.js")).filter(|script| script.exists())).unwrap();
    let output =
        Command::new("timeout").args(["120", "node"]).arg(script).arg(page).args(scenario.split(' ')).output().unwrap();
    assert!(output.status.success(), "{scenario}: {}", String::from_utf8_lossy(&output.stderr));
}
