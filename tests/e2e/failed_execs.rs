//! Programs that could not be started.
