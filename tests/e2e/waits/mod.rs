//! What threads wait on, and who ends their waits.

mod deadlocks;
mod descriptors;
