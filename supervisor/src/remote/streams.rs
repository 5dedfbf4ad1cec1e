//! Several byte streams on one connection. Each has a window, so one whose reader has stopped holds up no other.

use std::io::{self, ErrorKind, Read, Write};
use std::sync::mpsc::{self, Receiver, SyncSender, TryRecvError, TrySendError};

use super::protocol::{MAX_BLOCK_BYTES, Message, Outbox, Stream, WINDOW_BLOCKS};
use crate::logging::OrLog;
use crate::sys::frame;

/// Belongs to the thread that reads the connection. Dropping it ends every stream.
pub struct Streams {
    outbox: Outbox,
    answers: [Option<SyncSender<Answer>>; Stream::ALL.len()],
    blocks: [Option<SyncSender<Vec<u8>>>; Stream::ALL.len()],
}

enum Answer {
    Taken,
    Refused,
}

impl Streams {
    pub fn new(outbox: Outbox) -> Self {
        Self { outbox, answers: Default::default(), blocks: Default::default() }
    }

    pub fn outgoing(&mut self, stream: Stream) -> Outgoing {
        let (sender, answers) = mpsc::sync_channel(WINDOW_BLOCKS + 1);
        self.answers[stream as usize] = Some(sender);
        Outgoing { stream, outbox: self.outbox.clone(), answers }
    }

    pub fn incoming(&mut self, stream: Stream) -> Incoming {
        let (sender, blocks) = mpsc::sync_channel(WINDOW_BLOCKS);
        self.blocks[stream as usize] = Some(sender);
        Incoming { stream, outbox: self.outbox.clone(), blocks }
    }

    pub fn has_incoming(&self) -> bool {
        self.blocks.iter().any(Option::is_some)
    }

    /// Hands a message to its stream, and never waits. One that is for no stream of ours is an error.
    pub fn deliver(&mut self, message: Message) -> io::Result<()> {
        match message {
            Message::Block(stream, bytes) => queue(&self.blocks[stream as usize], bytes),
            Message::End(stream) => self.blocks[stream as usize].take().map(drop).ok_or_else(frame::malformed),
            Message::Taken(stream) => queue(&self.answers[stream as usize], Answer::Taken),
            Message::Refused(stream) => queue(&self.answers[stream as usize], Answer::Refused),
            Message::Heartbeat => Ok(()),
            _ => Err(frame::malformed()),
        }
    }
}

/// A queue is full only if the other side has ignored the window. One that has lost its reader drops the item.
fn queue<T>(queue: &Option<SyncSender<T>>, item: T) -> io::Result<()> {
    match queue.as_ref().map(|queue| queue.try_send(item)) {
        None | Some(Err(TrySendError::Full(_))) => Err(frame::malformed()),
        Some(Ok(()) | Err(TrySendError::Disconnected(_))) => Ok(()),
    }
}

pub struct Outgoing {
    stream: Stream,
    outbox: Outbox,
    answers: Receiver<Answer>,
}

/// Why sending has stopped.
#[derive(PartialEq)]
pub enum Stop {
    SourceEnded,
    Refused,
    Disconnected,
}

impl Outgoing {
    pub fn send_all(self, source: impl Read) -> Stop {
        let stop = self.send_blocks(source);
        self.outbox.send(Message::End(self.stream));
        stop
    }

    fn send_blocks(&self, mut source: impl Read) -> Stop {
        let (mut buffer, mut in_flight) = (vec![0; MAX_BLOCK_BYTES], 0usize);
        loop {
            let answer = match in_flight < WINDOW_BLOCKS {
                true => self.answers.try_recv(),
                false => self.answers.recv().map_err(TryRecvError::from),
            };
            match answer {
                Ok(Answer::Taken) => in_flight = in_flight.saturating_sub(1),
                Ok(Answer::Refused) => return Stop::Refused,
                Err(TryRecvError::Disconnected) => return Stop::Disconnected,
                Err(TryRecvError::Empty) => {
                    let Some(length @ 1..) = source.read(&mut buffer).or_log("read a stream") else {
                        return Stop::SourceEnded;
                    };
                    self.outbox.send(Message::Block(self.stream, buffer[..length].to_vec()));
                    in_flight += 1;
                }
            }
        }
    }
}

pub struct Incoming {
    stream: Stream,
    outbox: Outbox,
    blocks: Receiver<Vec<u8>>,
}

impl Incoming {
    /// Returns at the stream's end. A sink that is closed is no error: the stream's writer finds its own pipe closed.
    pub fn copy_to(self, mut sink: impl Write) -> io::Result<()> {
        for block in self.blocks {
            if let Err(error) = sink.write_all(&block) {
                self.outbox.send(Message::Refused(self.stream));
                return if error.kind() == ErrorKind::BrokenPipe { Ok(()) } else { Err(error) };
            }
            self.outbox.send(Message::Taken(self.stream));
        }
        Ok(())
    }
}
