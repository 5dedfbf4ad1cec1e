//! A command under test, with a time limit on everything that waits for it.

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;

const TIME_LIMIT: Duration = Duration::from_secs(90);

/// For a state that nothing announces, such as one in `/proc`.
#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < TIME_LIMIT, "timed out waiting until {what}");
        std::thread::sleep(Duration::from_millis(2));
    }
}

#[derive(Debug)]
pub struct Finished {
    pub status: ExitStatus,
    /// Without the lines that [`Job::line`] has taken.
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    #[track_caller]
    pub fn ok(self) -> Self {
        assert!(self.status.success(), "{self:#?}");
        self
    }
}

/// It leads a process group of its own, which is killed if the test ends first.
pub struct Job {
    child: Child,
    stdout: Receiver<String>,
    stderr: Receiver<String>,
    is_reaped: bool,
}

fn lines(pipe: impl Read + Send + 'static) -> Receiver<String> {
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || {
        let (mut pipe, mut line) = (BufReader::new(pipe), Vec::new());
        while pipe.read_until(b'\n', &mut line).is_ok_and(|len| len > 0) {
            let _ = sender.send(String::from_utf8_lossy(&std::mem::take(&mut line)).into_owned());
        }
    });
    receiver
}

#[track_caller]
fn next(lines: &Receiver<String>) -> Option<String> {
    match lines.recv_timeout(TIME_LIMIT) {
        Err(RecvTimeoutError::Timeout) => panic!("timed out waiting for output"),
        line => line.ok(),
    }
}

impl Job {
    pub fn start(command: &mut Command) -> Self {
        let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = piped.process_group(0).spawn().unwrap();
        let (stdout, stderr) = (lines(child.stdout.take().unwrap()), lines(child.stderr.take().unwrap()));
        Self { child, stdout, stderr, is_reaped: false }
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id() as i32)
    }

    /// The next line of stdout, without its newline.
    #[track_caller]
    pub fn line(&self) -> String {
        let Some(line) = self.next_line() else {
            panic!("stdout closed; stderr: {}", String::from_iter(self.stderr.try_iter()))
        };
        line
    }

    /// `None` once stdout is closed.
    #[track_caller]
    pub fn next_line(&self) -> Option<String> {
        next(&self.stdout).map(|line| line.trim_end_matches('\n').to_owned())
    }

    #[track_caller]
    pub fn error_line(&self) -> String {
        next(&self.stderr).expect("stderr closed")
    }

    /// Skips to the next line of stderr that has this in it.
    #[track_caller]
    pub fn says(&self, text: &str) -> String {
        let mut skipped = String::new();
        loop {
            match next(&self.stderr) {
                Some(line) if line.contains(text) => return line,
                Some(line) => skipped += &line,
                None => panic!("stderr closed with no {text:?}: {skipped}"),
            }
        }
    }

    /// For `./obeys`. Returns its pid, once it has taken the steps.
    #[track_caller]
    pub fn obey(&mut self, steps: &str) -> String {
        self.send(&format!("{steps}\n.\n"));
        self.line()
    }

    pub fn send(&mut self, input: &str) {
        self.child.stdin.as_mut().unwrap().write_all(input.as_bytes()).unwrap();
    }

    pub fn signal(&self, signal: Signal) {
        kill(self.pid(), signal).unwrap();
    }

    pub fn signal_group(&self, signal: Signal) {
        killpg(self.pid(), signal).unwrap();
    }

    /// Waits for the command itself, though others may still hold its pipes.
    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        wait_until("the command ends", || self.child.try_wait().unwrap().is_some());
        self.is_reaped = true;
        self.child.try_wait().unwrap().unwrap()
    }

    /// Closes stdin, and waits for the command and for everything that holds its output.
    #[track_caller]
    pub fn finish(mut self) -> Finished {
        drop(self.child.stdin.take());
        let [stdout, stderr] = [&self.stdout, &self.stderr].map(|lines| std::iter::from_fn(|| next(lines)).collect());
        Finished { status: self.wait(), stdout, stderr }
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        // Once the leader is reaped, its number may be somebody else's.
        if !self.is_reaped {
            let _ = killpg(self.pid(), Signal::SIGKILL);
            let _ = self.child.wait();
        }
    }
}
