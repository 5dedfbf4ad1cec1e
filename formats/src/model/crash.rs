//! What is known of a death by a signal.

use serde::{Deserialize, Serialize};

use super::sample::Frame;

/// Where the thread that took a fatal signal was.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct CrashStack {
    /// The thread's id, as forkline sees it.
    pub tid: u32,
    /// Its Python and native frames, outermost first.
    pub frames: Vec<Frame>,
}
