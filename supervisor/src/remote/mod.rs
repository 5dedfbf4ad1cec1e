//! Runs a forkline command on another machine, over one ssh session.
//!
//! ```text
//! client ── ssh ══ sshd ── sh (bootstrap.sh), which becomes the agent ── worker ── the job
//! ```
//!
//! The *client* is the forkline that was given `--remote`. It has the shell there find or install a forkline, and run
//! that as the *agent*. The agent runs the client's command line as the *worker*, and carries its standard streams,
//! its signals, its recording and its exit status.

pub mod agent;
mod blocking;
mod bootstrap;
mod client;
mod download;
mod host;
mod protocol;
mod signals;
mod ssh;
mod streams;

pub use self::client::{Request, Stdin, run};
pub use self::download::Download;
pub use self::host::Host;
