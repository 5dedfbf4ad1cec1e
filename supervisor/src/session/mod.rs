//! Named sessions, through which `start`, `stop` and `shutdown` reach the forklines that `launch` began.
//!
//! There is no daemon. A session is a folder that only its user can enter, with a socket for each launch, and while
//! it records, a note of where. Each launch appends to that one file. A command holds the folder's lock throughout.
//!
//! ```text
//! /tmp/forkline-UID/NAME/  recording.json  next-id  backup  PID-TIME.sock ...
//! ```

mod client;
mod folder;
mod profile;
mod protocol;
mod recording;
mod server;

pub use self::client::{Launch, ask_all};
pub use self::folder::{Folder, names};
pub use self::profile::ProfileSession;
pub use self::protocol::{Reply, Request};
pub use self::recording::SessionRecording;
pub use self::server::{Role, Socket};

pub const DEFAULT_NAME: &str = "default";
