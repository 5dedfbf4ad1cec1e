//! The messages between the client and the agent.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::sync::mpsc::{self, RecvTimeoutError, SyncSender};
use std::time::Duration;

use anyhow::Result;
use nix::sys::signal::Signal;

use crate::logging::OrLog;
use crate::sys::frame;
use crate::sys::thread::spawn;

/// Change it with any change to these messages, to `output::forward`, or to the worker's hidden options.
pub const VERSION: &str = "forkline-agent-1";
/// Starts each line that the bootstrap means for the client, and the agent's first. A login script may print others.
pub const REPLY_PREFIX: &str = "forkline-remote: ";
pub const MAX_BLOCK_BYTES: usize = 64 * 1024;
/// How many blocks of one stream may be on their way.
pub const WINDOW_BLOCKS: usize = 32;
/// More than the windows of all streams and their acknowledgements, so that a message is queued without a wait.
const OUTBOX_MESSAGES: usize = 8 * WINDOW_BLOCKS;
const HEARTBEAT: Duration = Duration::from_millis(500);

#[derive(Clone, Copy)]
pub enum Stream {
    Stdin,
    Stdout,
    Stderr,
    Recording,
}

impl Stream {
    pub const ALL: [Self; 4] = [Self::Stdin, Self::Stdout, Self::Stderr, Self::Recording];
}

pub enum Message {
    /// To the agent: one word of the worker's command line.
    Argument(OsString),
    /// To the agent: those were all.
    Start,
    /// To the agent: the recording has its file.
    Reserved,
    /// To the agent: for the worker.
    Signal(Signal),
    /// To the agent: the client wants nothing more.
    Bye,
    /// To the client: the worker has ended with this status. Some of its output may follow.
    Exit(u8),
    Block(Stream, Vec<u8>),
    /// No more blocks will come.
    End(Stream),
    /// One block has been passed on.
    Taken(Stream),
    /// The stream's reader has gone.
    Refused(Stream),
    Heartbeat,
}

impl Message {
    fn write_to(&self, out: impl Write) -> io::Result<()> {
        match self {
            Self::Argument(word) => frame::write(out, b'a', word.as_bytes()),
            Self::Start => frame::write(out, b's', &[]),
            Self::Reserved => frame::write(out, b'r', &[]),
            Self::Signal(signal) => frame::write(out, b'k', &[*signal as u8]),
            Self::Bye => frame::write(out, b'q', &[]),
            Self::Exit(status) => frame::write(out, b'x', &[*status]),
            Self::Block(stream, bytes) => frame::write(out, b'b', &[&[*stream as u8], &bytes[..]].concat()),
            Self::End(stream) => frame::write(out, b'e', &[*stream as u8]),
            Self::Taken(stream) => frame::write(out, b't', &[*stream as u8]),
            Self::Refused(stream) => frame::write(out, b'n', &[*stream as u8]),
            Self::Heartbeat => frame::write(out, b'h', &[]),
        }
    }

    /// `None` at the connection's end.
    pub fn read_from(input: impl Read) -> io::Result<Option<Self>> {
        let Some((tag, body)) = frame::read(input)? else { return Ok(None) };
        Self::parse(tag, body).map(Some).ok_or_else(frame::malformed)
    }

    fn parse(tag: u8, body: Vec<u8>) -> Option<Self> {
        let stream = |number: u8| Stream::ALL.get(usize::from(number)).copied();
        Some(match (tag, &body[..]) {
            (b'a', _) => Self::Argument(OsString::from_vec(body)),
            (b's', []) => Self::Start,
            (b'r', []) => Self::Reserved,
            (b'k', &[signal]) => Self::Signal(Signal::try_from(i32::from(signal)).ok()?),
            (b'q', []) => Self::Bye,
            (b'x', &[status]) => Self::Exit(status),
            (b'b', [number, bytes @ ..]) if bytes.len() <= MAX_BLOCK_BYTES => {
                Self::Block(stream(*number)?, bytes.to_vec())
            }
            (b'e', &[number]) => Self::End(stream(number)?),
            (b't', &[number]) => Self::Taken(stream(number)?),
            (b'n', &[number]) => Self::Refused(stream(number)?),
            (b'h', []) => Self::Heartbeat,
            _ => return None,
        })
    }
}

/// Sends messages from any thread, and heartbeats while there are none.
#[derive(Clone)]
pub struct Outbox(SyncSender<Message>);

impl Outbox {
    pub fn start(mut out: impl Write + Send + 'static) -> Result<Self> {
        let (queue, messages) = mpsc::sync_channel(OUTBOX_MESSAGES);
        spawn("outbox", move || {
            loop {
                let message = match messages.recv_timeout(HEARTBEAT) {
                    Ok(message) => message,
                    Err(RecvTimeoutError::Timeout) => Message::Heartbeat,
                    Err(RecvTimeoutError::Disconnected) => return,
                };
                if message.write_to(&mut out).or_log("write to the connection").is_none() {
                    return;
                }
            }
        })?;
        Ok(Self(queue))
    }

    pub fn send(&self, message: Message) {
        // If the connection is lost, its reader finds that out.
        let _ = self.0.send(message);
    }
}
