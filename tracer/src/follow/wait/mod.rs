//! Waiting for tracees: collecting their statuses, and passing the time when there are none.

pub mod idle;
pub mod queue;
