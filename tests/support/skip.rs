//! Skipping a test, which the harness would count as a pass. `tests/run` counts skips from the file that it names.

use std::io::Write;

/// Notes that the present test cannot run here, or cannot run whole. Where nobody counts skips, it fails instead.
#[track_caller]
pub fn skip(reason: &str) {
    let Some(list) = std::env::var_os("FORKLINE_TEST_SKIPS") else {
        panic!("{reason}; run the tests with tests/run, which installs what it can and counts what it must skip");
    };
    let line = format!("{}: {reason}\n", std::thread::current().name().expect("only a test's own thread may skip"));
    std::fs::File::options().append(true).open(list).unwrap().write_all(line.as_bytes()).unwrap();
}

/// The first of these Debian packages that `tests/setup` could neither find nor install.
pub fn first_missing<'a>(packages: &[&'a str]) -> Option<&'a str> {
    let missing = std::env::var("FORKLINE_TEST_MISSING").unwrap_or_default();
    packages.iter().copied().find(|package| missing.split(' ').any(|name| name == *package))
}

/// Ends a test that cannot run here.
macro_rules! skip_unless {
    ($condition:expr, $reason:expr) => {
        if !$condition {
            return $crate::support::skip(&$reason);
        }
    };
}
pub(crate) use skip_unless;

/// Ends a test that lacks one of these packages.
macro_rules! needs {
    ($packages:expr) => {
        if let Some(package) = $crate::support::first_missing(&$packages) {
            return $crate::support::skip(&format!("it needs the package {package}"));
        }
    };
}
pub(crate) use needs;
