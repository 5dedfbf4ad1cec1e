//! Everything that depends on the CPU. Each CPU has a folder that defines the same items, and an `exports.map`.
//!
//! Nothing here knows the layers above. Machine code that calls into them comes from a macro, which takes the function
//! to call as an argument.

#[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
compile_error!("forkline runs on x86-64 Linux only");

#[cfg(target_arch = "x86_64")]
mod x86_64;
#[cfg(target_arch = "x86_64")]
pub use x86_64::*;
