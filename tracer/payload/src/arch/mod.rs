//! Everything that depends on the CPU. Each CPU has a folder that defines the same items, and an `exports.map`.
//!
//! Nothing here knows the layers above. Machine code that calls into them comes from a macro, which takes the function
//! to call as an argument.

#[cfg(not(all(target_os = "linux", target_endian = "little", any(target_arch = "x86_64", target_arch = "aarch64"))))]
compile_error!("forkline runs only on Linux, on x86-64 and aarch64");

#[cfg(target_arch = "aarch64")]
pub mod aarch64;
pub mod common;
mod libc_objects;
mod trampoline;
#[cfg(target_arch = "x86_64")]
mod x86_64;

#[cfg(target_arch = "aarch64")]
pub use self::aarch64::*;
pub use self::common::*;
pub use self::libc_objects::*;
pub use self::trampoline::*;
#[cfg(target_arch = "x86_64")]
pub use self::x86_64::*;
