//! What processes are called.
