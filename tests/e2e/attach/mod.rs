//! `forkline attach`: recording processes that are running already.

mod by_pid;
mod safety;
mod selection;
mod server;
