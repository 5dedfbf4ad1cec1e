//! Labels, `forkline tree`, and the costs of programs.
