//! Signals and job control. The shell sees only forkline, so forkline acts for the root: it passes signals on, it stops
//! when the root stops, and it decides which signal ends the recording.

pub mod dump;
mod ending;
mod group_probe;
mod job_control;
mod listener;
mod relay;
pub mod release;
mod terminal;

pub use self::ending::asks_to_end;
pub use self::group_probe::PROBE_NAME;
pub use self::job_control::Stop;
pub use self::listener::{block_signals, interruptibly, next_signal};
pub use self::relay::{Relay, RelayEvent, RelayHandle};
