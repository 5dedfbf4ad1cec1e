//! Writes the timeline page and hands it to a browser.

use std::env;
use std::fs::Permissions;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Context, Result};
use forkline_formats::viewer::SIGNATURE;
use nix::unistd::{AccessFlags, access};

use super::export::Exporter;
use crate::cli::{Format, View};
use crate::failure::say;

/// A browser that has not failed by now is showing the page, and may run for days.
const STARTUP_TIMEOUT: Duration = Duration::from_secs(2);

pub fn run(View { filter, input }: &View) -> Result<ExitCode> {
    input.read(|recording| {
        let exporter = Exporter::new(recording, Format::Html, filter.select(recording)?);
        let beside = input.path().with_extension("html");
        let mut private_folder = (!may_write(&beside)).then(private_folder).transpose()?;
        let path = match &private_folder {
            Some(folder) => folder.path().join(beside.file_name().unwrap_or("timeline.html".as_ref())),
            None => beside,
        };
        exporter.write_to(&path).with_context(|| format!("cannot write {}", path.display()))?;
        drop(exporter);
        // The browser reads the page after forkline has gone.
        if let Some(folder) = &mut private_folder {
            folder.disable_cleanup(true);
        }
        let path = std::path::absolute(&path).unwrap_or(path);
        io::stdout().write_all(&[path.as_os_str().as_encoded_bytes(), b"\n"].concat())?;
        open(&path);
        Ok(())
    })
}

/// The user did not name this file, so it replaces nothing but an earlier page.
fn may_write(path: &Path) -> bool {
    let folder = PathBuf::from(".").join(path).with_file_name(".");
    let is_page = || super::file_starts_with(path, SIGNATURE.as_bytes());
    access(&folder, AccessFlags::W_OK).is_ok() && path.symlink_metadata().map_or(true, |it| it.is_file() && is_page())
}

fn private_folder() -> Result<tempfile::TempDir> {
    (tempfile::Builder::new().prefix("forkline-").permissions(Permissions::from_mode(0o700)).tempdir())
        .context("cannot write the page beside the recording or in TMPDIR; use `forkline export -t html -o FILE`")
}

fn open(page: &Path) {
    let has_display =
        ["DISPLAY", "WAYLAND_DISPLAY"].iter().any(|name| env::var_os(name).is_some_and(|it| !it.is_empty()));
    // An editor's remote terminal has a BROWSER that needs no display.
    let chosen = env::var("BROWSER").unwrap_or_default();
    let browsers: Vec<_> =
        chosen.split(':').filter(|it| !it.trim().is_empty()).chain(has_display.then_some("xdg-open")).collect();
    if browsers.is_empty() {
        say("there is no display here; copy the page to any machine with a browser");
    } else if !browsers.iter().any(|browser| starts(browser, page)) {
        say(format_args!("{} could not open the page; open it yourself, or set BROWSER", browsers.join(" and ")));
    }
}

/// `browser` is a program's path or a shell command, in which `%s` may stand for the page.
fn starts(browser: &str, page: &Path) -> bool {
    let script = match browser {
        _ if Path::new(browser).is_file() && browser.contains('/') => r#""$0" "$1""#.to_owned(),
        _ if browser.contains("%s") => browser.replace("'%s'", "%s").replace("\"%s\"", "%s").replace("%s", r#""$1""#),
        _ => format!(r#"{browser} "$1""#),
    };
    let mut command = Command::new("/bin/sh");
    command.args(["-c", &script, browser]).arg(page).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    // In a group of its own, it outlives a later Ctrl-C at this terminal.
    let Ok(mut child) = command.process_group(0).spawn() else { return false };
    let (sender, ending) = mpsc::channel();
    std::thread::spawn(move || sender.send(child.wait().is_ok_and(|status| status.success())));
    ending.recv_timeout(STARTUP_TIMEOUT).unwrap_or(true)
}
