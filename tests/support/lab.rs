//! A folder for one test, with forkline and the test's programs in it.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::job::{Finished, Job};
use super::machine::{IS_X86, is_root, yama_scope};
use super::recorded::Recorded;

const NOBODY: u32 = 65534;
const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs");

fn installed(variable: &str) -> PathBuf {
    std::env::var_os(variable).expect("run the tests with tests/run, which installs what they need").into()
}

/// Where `tests/setup` puts this version of Python, such as `3.14t`, if it can get it.
pub fn python_of(version: &str) -> PathBuf {
    format!("{}-pythons/{version}/bin/python", installed("FORKLINE_TEST_ENV").display()).into()
}

pub struct Lab {
    folder: tempfile::TempDir,
    /// Every `profile` makes a folder for sessions, which is no file of the job's.
    elsewhere: tempfile::TempDir,
    user: Option<u32>,
}

impl Lab {
    pub fn new() -> Self {
        let lab = Self { folder: tempfile::tempdir().unwrap(), elsewhere: tempfile::tempdir().unwrap(), user: None };
        for folder in [&lab.folder, &lab.elsewhere] {
            fs::set_permissions(folder.path(), Permissions::from_mode(0o777)).unwrap();
        }
        // Another user may be unable to reach the checkout. Copying here would leave a sibling test's fork holding
        // the file open for writing, so `cp` does it.
        let forkline = std::env::var("FORKLINE_TEST_BINARY").unwrap_or(env!("CARGO_BIN_EXE_forkline").to_owned());
        if fs::hard_link(&forkline, lab.path("forkline")).is_err() {
            lab.sh(&format!("cp '{forkline}' .")).ok();
        }
        lab
    }

    /// From now on, commands run as an ordinary user. The Python environment may be out of that user's reach.
    pub fn unprivileged(self) -> Self {
        Self { user: is_root().then_some(NOBODY), ..self }
    }

    /// Under Yama only root may attach, so there root stays root.
    pub fn unprivileged_if_able_to_attach(self) -> Self {
        if yama_scope() == 0 { self.unprivileged() } else { self }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn sessions(&self) -> PathBuf {
        self.elsewhere.path().join("sessions")
    }

    /// Compiles tests/programs/NAME.c to ./NAME, or copies any other file from there.
    pub fn with(self, name: &str) -> Self {
        if name.contains('.') {
            fs::copy(Path::new(SOURCES).join(name), self.path(name)).unwrap();
            return self;
        }
        let Some(builds) = std::env::var_os("FORKLINE_TEST_BUILDS") else { return self.with_build(name, "gcc", name) };
        // Most tests use the same few programs, so each is kept for the rest of the run.
        let built = Path::new(&builds).join(name);
        if !built.exists() {
            let maker = Self::new().with_build(name, "gcc", name);
            fs::rename(maker.path(name), &built).unwrap();
        }
        Job::start(Command::new("cp").args([built, self.path(name)])).finish().ok();
        self
    }

    /// `compiler` may include flags.
    pub fn with_build(self, name: &str, compiler: &str, output: &str) -> Self {
        let headers = installed("FORKLINE_TEST_NVTX");
        let flags = format!("'@{SOURCES}/gcc-flags' -isystem '{}'", headers.display());
        // GCC's atomics on aarch64 would call a function that musl lacks.
        let flags = if IS_X86 || !compiler.starts_with("musl") { flags } else { flags + " -mno-outline-atomics" };
        let script = format!("{compiler} {flags} '{SOURCES}/{name}.c' -o '{output}' -pthread -ldl -lutil");
        Job::start(Command::new("sh").args(["-c", &script]).current_dir(self.folder.path())).finish().ok();
        self
    }

    pub fn command(&self, script: &str) -> Command {
        let mut shell = self.program("/bin/sh");
        shell.args(["-c", script]);
        shell
    }

    /// It runs in this folder, with `forkline` and the tests' `python` on its PATH.
    pub fn program(&self, name: &str) -> Command {
        let first = [self.folder.path().to_owned(), installed("FORKLINE_TEST_ENV").join("bin")];
        let inherited = std::env::var_os("PATH").unwrap_or_default();
        let path = std::env::join_paths(first.into_iter().chain(std::env::split_paths(&inherited))).unwrap();
        let mut command = Command::new(name);
        command.current_dir(self.folder.path()).env("PATH", path).env_remove("LD_LIBRARY_PATH");
        command.env("FORKLINE_SESSIONS", self.sessions());
        if let Some(user) = self.user {
            command.uid(user).gid(user);
        }
        command
    }

    /// Begin the script with `exec` for the job's pid to be that of its command.
    pub fn start(&self, script: &str) -> Job {
        Job::start(&mut self.command(script))
    }

    #[track_caller]
    pub fn sh(&self, script: &str) -> Finished {
        self.start(script).finish()
    }

    /// Runs `forkline profile -fo run ARGUMENTS`, and opens the recording.
    #[track_caller]
    pub fn profile(&self, arguments: &str) -> (Finished, Recorded) {
        (self.sh(&format!("exec forkline profile -fo run {arguments}")), self.open("run"))
    }

    /// Runs the command with and without forkline, checks that it cannot tell the difference, and opens the recording.
    #[track_caller]
    pub fn undisturbed(&self, command: &str) -> Recorded {
        self.undisturbed_with("", command)
    }

    #[track_caller]
    pub fn undisturbed_with(&self, options: &str, command: &str) -> Recorded {
        let bare = self.sh(&format!("{command}; exit $?"));
        let (traced, recorded) = self.profile(&format!("{options} {command}"));
        let own_errors: String =
            traced.stderr.split_inclusive('\n').filter(|line| !line.starts_with("forkline: ")).collect();
        assert_eq!(
            (traced.status, &traced.stdout, &own_errors),
            (bare.status, &bare.stdout, &bare.stderr),
            "traced, then bare"
        );
        recorded
    }

    /// Runs `forkline attach -fo run ARGUMENTS` while `work` does, and opens the recording.
    #[track_caller]
    pub fn attach(&self, arguments: &str, work: impl FnOnce()) -> Recorded {
        let forkline = self.start(&format!("exec forkline attach -fo run {arguments}"));
        forkline.says("attached to");
        work();
        forkline.signal(nix::sys::signal::Signal::SIGINT);
        forkline.finish().ok();
        self.open("run")
    }

    /// The rows of a report on run.forkline, after whose name options may follow. There are none before that exists.
    pub fn report(&self, name: &str) -> Vec<serde_json::Value> {
        serde_json::from_str(&self.sh(&format!("forkline stats -f json -r {name} run")).stdout).unwrap_or_default()
    }

    #[track_caller]
    pub fn open(&self, name: &str) -> Recorded {
        self.sh(&format!("forkline export -t sqlite -o {name}.sqlite {name}.forkline")).ok();
        let explanation = self.sh(&format!("forkline explain --json {name}.forkline")).ok();
        Recorded::new(&self.path(&format!("{name}.sqlite")), &explanation.stdout)
    }
}

/// Runs the test as the current user and, if that is root, again as an ordinary one.
pub fn as_each_user(lab: Lab, test: impl Fn(&Lab)) {
    test(&lab);
    if is_root() {
        lab.sh("rm -f run.*").ok();
        test(&lab.unprivileged());
    }
}

/// Whether an ordinary user may make these namespaces here.
pub fn may_unshare(flags: &str) -> bool {
    Lab::new().unprivileged().sh(&format!("unshare -Ur {flags} true")).status.success()
}
