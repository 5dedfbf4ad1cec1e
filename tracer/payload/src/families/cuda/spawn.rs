//! Starts a thread of forkline's own.

use core::ffi::c_int;

use crate::interpose::loader::Library;
use crate::sys;

type Work = unsafe extern "C" fn(usize) -> usize;

/// Runs `work` on a detached thread. Before glibc 2.34, libpthread may be found only through `library`.
pub fn spawn(library: Library, work: Work, argument: usize) -> Option<()> {
    type Create = unsafe extern "C" fn(&mut usize, usize, Work, usize) -> c_int;
    type Detach = unsafe extern "C" fn(usize) -> c_int;
    let (libraries, mut thread) = ([Library::DEFAULT, library], 0);
    // SAFETY: these are the types of `pthread_create` and `pthread_detach`.
    unsafe {
        let create = libraries.iter().find_map(|library| library.function::<Create>(c"pthread_create"))?;
        // The new thread inherits the mask, and must take none of the target's signals.
        let _blocked = sys::BlockedSignals::new()?;
        if create(&mut thread, 0, work, argument) != 0 {
            return None;
        }
        if let Some(detach) = libraries.iter().find_map(|library| library.function::<Detach>(c"pthread_detach")) {
            detach(thread);
        }
    }
    Some(())
}
