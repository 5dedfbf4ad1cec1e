//! The CUPTI functions that forkline calls. Their types and numbers are the same from CUDA 11.8 to 13.

use core::ffi::{CStr, c_char};
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use forkline_wire::cuda::Activity;

use crate::interpose::loader::{Library, Object};
use crate::runtime::{clock, config};
use crate::sys::fixed_string::FixedString;
use crate::sys::libc;

/// The API version of CUDA 11.8.
const OLDEST_VERSION: u32 = 18;
const SUCCESS: u32 = 0;
const INSUFFICIENT_PRIVILEGES: u32 = 35;
const MULTIPLE_SUBSCRIBERS: u32 = 39;
const PTHREAD_IDS: u32 = 0;
const KERNEL_THREAD_IDS: u32 = 1;
pub const DRIVER_API: u32 = 1;
const RUNTIME_API: u32 = 2;

type Lend = unsafe extern "C" fn(&mut *mut u8, &mut usize, &mut usize);
type TakeBack = unsafe extern "C" fn(usize, u32, *mut u8, usize, usize);

/// Why a copy of CUPTI cannot be used.
pub enum CuptiError {
    /// This copy will not start, though another may.
    Unusable(FixedString),
    /// This copy started, and then failed. The driver will serve no other copy.
    Failed(FixedString),
    /// The driver lets only root trace, as a Jetson's does.
    Denied(FixedString),
    /// Another profiler is using CUPTI.
    Taken,
}

macro_rules! functions {
    ($($field:ident = $name:literal: fn($($argument:ty),*);)*) => {
        #[derive(Clone, Copy)]
        pub struct Cupti {
            pub library: Library,
            pub version: u32,
            $($field: unsafe extern "C" fn($($argument),*) -> u32,)*
        }

        impl Cupti {
            /// The error is the name of a function that the library lacks.
            fn resolve(library: Library) -> Result<Self, &'static CStr> {
                // SAFETY: the types are those of CUPTI's headers.
                Ok(unsafe { Self { library, version: 0, $($field: library.function($name).ok_or($name)?,)* } })
            }
        }
    };
}

functions! {
    get_version = c"cuptiGetVersion": fn(&mut u32);
    result_name = c"cuptiGetResultString": fn(u32, &mut *const c_char);
    function_name = c"cuptiGetCallbackName": fn(u32, u32, &mut *const c_char);
    get_thread_id_type = c"cuptiGetThreadIdType": fn(&mut u32);
    set_thread_id_type = c"cuptiSetThreadIdType": fn(u32);
    set_clock = c"cuptiActivityRegisterTimestampCallback": fn(extern "C" fn() -> u64);
    set_buffers = c"cuptiActivityRegisterCallbacks": fn(Lend, TakeBack);
    enable = c"cuptiActivityEnable": fn(u32);
    disable = c"cuptiActivityDisable": fn(u32);
    flush_all = c"cuptiActivityFlushAll": fn(u32);
    next_record = c"cuptiActivityGetNextRecord": fn(*const u8, usize, &mut *const u8);
    dropped_records = c"cuptiActivityGetNumDroppedRecords": fn(usize, u32, &mut usize);
}

/// A clock cannot be unregistered, so once this is set [`timestamp`] acts as CUPTI's default clock.
static HAS_STOPPED: AtomicBool = AtomicBool::new(false);

pub extern "C" fn timestamp() -> u64 {
    if HAS_STOPPED.load(Relaxed) { clock::realtime_ns() } else { clock::now() }
}

impl Cupti {
    pub fn load(library: Library) -> Result<Self, CuptiError> {
        let unusable = |why: &[u8], name: &[u8]| CuptiError::Unusable(FixedString::of(&[why, name]));
        let mut cupti = Self::resolve(library).map_err(|name| unusable(b"the library has no ", name.to_bytes()))?;
        // SAFETY: the function writes only the version.
        unsafe { (cupti.get_version)(&mut cupti.version) };
        if cupti.version < OLDEST_VERSION { Err(unusable(cupti.path().bytes(), b" is too old")) } else { Ok(cupti) }
    }

    /// An address in the library.
    pub fn address(&self) -> usize {
        self.get_version as usize
    }

    pub fn object(&self) -> Option<Object> {
        Object::at(self.address())
    }

    pub fn path(&self) -> FixedString {
        self.object().map_or(FixedString::of(&[]), |object| object.path)
    }

    /// Turns a CUPTI result into an error that says that the library could not do `what`.
    pub fn check(&self, what: &[u8], error: fn(FixedString) -> CuptiError, result: u32) -> Result<(), CuptiError> {
        let mut name = core::ptr::null();
        match result {
            SUCCESS => Ok(()),
            MULTIPLE_SUBSCRIBERS => Err(CuptiError::Taken),
            // SAFETY: the function leaves `name` null, or points it to a static C string.
            _ => unsafe {
                (self.result_name)(result, &mut name);
                let (path, name) = (self.path(), libc::narrow_text(name).bytes);
                let error = if result == INSUFFICIENT_PRIVILEGES { CuptiError::Denied } else { error };
                Err(error(FixedString::of(&[path.bytes(), b" could not ", what, b" (", name, b")"])))
            },
        }
    }

    /// Has CUPTI connect to the driver, and changes no setting.
    pub fn connect(&self) -> Result<(), CuptiError> {
        // SAFETY: the function writes one number.
        self.check(b"start", CuptiError::Unusable, unsafe { (self.get_thread_id_type)(&mut 0) })
    }

    /// Sets up tracing, but enables only devices and contexts: [`Self::resume`] enables the events. Activity needs no
    /// `cuptiSubscribe`, so the only subscriber slot stays free for the target.
    pub fn start(&self, lend: Lend, take_back: TakeBack) -> Result<(), CuptiError> {
        let check = |what: &[u8], result| self.check(what, CuptiError::Failed, result);
        HAS_STOPPED.store(false, Relaxed);
        // SAFETY: the callbacks have the right types, and the payload is never unloaded.
        unsafe {
            check(b"take buffers", (self.set_buffers)(lend, take_back))?;
            check(b"take a clock", (self.set_clock)(timestamp))?;
            check(b"give thread ids", (self.set_thread_id_type)(KERNEL_THREAD_IDS))?;
            // After an attach, this variant also reports the devices and contexts that exist already.
            let dump =
                (config::attach_count() > 0).then(|| self.library.function(c"cuptiActivityEnableAndDump")).flatten();
            let enable = dump.unwrap_or(self.enable);
            for kind in Activity::ALL.into_iter().filter(|kind| !kind.is_event()) {
                check(b"enable tracing", enable(kind as u32))?;
            }
            // A total needs every allocation, so these are not paused outside a window.
            if config::get().cuda_memory {
                check(b"trace allocations", (self.enable)(Activity::Memory as u32))?;
            }
            Ok(())
        }
    }

    pub fn resume(&self) -> Result<(), CuptiError> {
        for kind in Activity::ALL.into_iter().filter(|kind| kind.is_event()) {
            // SAFETY: the function takes no pointer.
            self.check(b"enable tracing", CuptiError::Failed, unsafe { (self.enable)(kind as u32) })?;
        }
        Ok(())
    }

    /// Disables the events. Work that has been launched is still reported.
    pub fn pause(&self) {
        for kind in Activity::ALL.into_iter().filter(|kind| kind.is_event()) {
            // SAFETY: the function takes no pointer.
            unsafe { (self.disable)(kind as u32) };
        }
    }

    /// Restores CUPTI's defaults and takes back every buffer, which a later profiler would mistake for its own.
    pub fn stop(&self) {
        // SAFETY: the only pointer that is passed is the clock, and the payload is never unloaded.
        unsafe {
            for kind in Activity::ALL {
                (self.disable)(kind as u32);
            }
            if config::get().cuda_memory {
                (self.disable)(Activity::Memory as u32);
            }
            self.flush(true);
            HAS_STOPPED.store(true, Relaxed);
            // Registering again is what makes it measure the clock anew.
            (self.set_clock)(timestamp);
            (self.set_thread_id_type)(PTHREAD_IDS);
        }
    }

    /// Unless `is_forced`, CUPTI keeps any buffer that has unfinished work in it. If forced, that work gets no time.
    pub fn flush(&self, is_forced: bool) {
        // SAFETY: the function takes no pointer, and the caller is in no CUPTI callback.
        unsafe { (self.flush_all)(is_forced.into()) };
    }

    /// The records after `last`, or from the first if that is null, up to one that is unfinished.
    ///
    /// # Safety
    /// `buffer` is one that CUPTI has written to, and `last` is null or one of its records.
    pub unsafe fn records(
        &self,
        buffer: *const u8,
        len: usize,
        mut last: *const u8,
    ) -> impl Iterator<Item = *const u8> {
        // SAFETY: the buffer is one that CUPTI has written to, and `last` is null or one of its records.
        core::iter::from_fn(move || (unsafe { (self.next_record)(buffer, len, &mut last) } == SUCCESS).then_some(last))
    }

    /// How many records CUPTI has dropped since the last call.
    pub fn dropped(&self) -> u64 {
        let mut count = 0;
        // SAFETY: with no context, the function writes the count for the whole process.
        unsafe { (self.dropped_records)(0, 0, &mut count) };
        count as u64
    }

    /// The name of an API function, or empty for a function that is newer than this CUPTI.
    pub fn name_of_call(&self, activity: Activity, function: u32) -> &'static [u8] {
        let mut name = core::ptr::null();
        // SAFETY: the function leaves `name` null, or points it to a static C string.
        unsafe {
            (self.function_name)(
                if activity == Activity::DriverCall { DRIVER_API } else { RUNTIME_API },
                function,
                &mut name,
            );
            libc::narrow_text(name).bytes
        }
    }
}
