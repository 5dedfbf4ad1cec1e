//! `forkline diff`.
