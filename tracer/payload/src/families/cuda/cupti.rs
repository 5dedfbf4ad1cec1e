//! The CUPTI functions that forkline calls. Their types and numbers are the same from CUDA 11.8 to 13.

use core::ffi::{CStr, c_char};
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use forkline_wire::cuda::Activity;

use super::buffers;
use crate::line::Line;
use crate::loader::{Library, Object};
use crate::{clock, config, libc};

/// That of CUDA 11.8.
const OLDEST_VERSION: u32 = 18;
const SUCCESS: u32 = 0;
const MULTIPLE_SUBSCRIBERS: u32 = 39;
const PTHREAD_IDS: u32 = 0;
const KERNEL_THREAD_IDS: u32 = 1;
pub const DRIVER_API: u32 = 1;
const RUNTIME_API: u32 = 2;

pub enum Refusal {
    /// This copy will not start, though another may.
    Unusable(Line),
    /// It started, and then failed. The driver will serve no other copy.
    Failed(Line),
    /// Another profiler has it.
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
            /// The error is the name of a function that it lacks.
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
    set_buffers = c"cuptiActivityRegisterCallbacks": fn(buffers::Lend, buffers::TakeBack);
    enable = c"cuptiActivityEnable": fn(u32);
    disable = c"cuptiActivityDisable": fn(u32);
    flush_all = c"cuptiActivityFlushAll": fn(u32);
    next_record = c"cuptiActivityGetNextRecord": fn(*const u8, usize, &mut *const u8);
    dropped_records = c"cuptiActivityGetNumDroppedRecords": fn(usize, u32, &mut usize);
}

/// A clock cannot be unregistered, so ours turns into CUPTI's default.
static HAS_STOPPED: AtomicBool = AtomicBool::new(false);

pub extern "C" fn timestamp() -> u64 {
    if HAS_STOPPED.load(Relaxed) { clock::realtime_ns() } else { clock::now() }
}

impl Cupti {
    pub fn load(library: Library) -> Result<Self, Refusal> {
        let unusable = |why: &[u8], name: &[u8]| Refusal::Unusable(Line::of(&[why, name]));
        let mut cupti = Self::resolve(library).map_err(|name| unusable(b"the library has no ", name.to_bytes()))?;
        // SAFETY: it writes the version.
        unsafe { (cupti.get_version)(&mut cupti.version) };
        if cupti.version < OLDEST_VERSION { Err(unusable(cupti.path().bytes(), b" is too old")) } else { Ok(cupti) }
    }

    pub fn object(&self) -> Option<Object> {
        Object::at(self.get_version as usize)
    }

    pub fn path(&self) -> Line {
        self.object().map_or(Line::of(&[]), |object| object.path)
    }

    pub fn check(&self, what: &[u8], refusal: fn(Line) -> Refusal, result: u32) -> Result<(), Refusal> {
        let mut name = core::ptr::null();
        match result {
            SUCCESS => Ok(()),
            MULTIPLE_SUBSCRIBERS => Err(Refusal::Taken),
            // SAFETY: it leaves null, or points to a static C string.
            _ => unsafe {
                (self.result_name)(result, &mut name);
                let (path, name) = (self.path(), libc::narrow_text(name).bytes);
                Err(refusal(Line::of(&[path.bytes(), b" could not ", what, b" (", name, b")"])))
            },
        }
    }

    /// Has CUPTI connect to the driver, and changes no setting.
    pub fn wake(&self) -> Result<(), Refusal> {
        // SAFETY: it writes one number.
        self.check(b"start", Refusal::Unusable, unsafe { (self.get_thread_id_type)(&mut 0) })
    }

    /// Activity needs no `cuptiSubscribe`, so the one subscriber's place stays free for the target.
    /// The target's own events are left for [`Self::resume`].
    pub fn start(&self) -> Result<(), Refusal> {
        let check = |what: &[u8], result| self.check(what, Refusal::Failed, result);
        HAS_STOPPED.store(false, Relaxed);
        // SAFETY: the callbacks have the right types, and the payload is never unloaded.
        unsafe {
            check(b"take buffers", (self.set_buffers)(buffers::lend, buffers::take_back))?;
            check(b"take a clock", (self.set_clock)(timestamp))?;
            check(b"give thread ids", (self.set_thread_id_type)(KERNEL_THREAD_IDS))?;
            // This one also describes the devices and contexts that there are already.
            let dump = (config::attaches() > 0).then(|| self.library.function(c"cuptiActivityEnableAndDump")).flatten();
            let (enable, mut kinds) =
                (dump.unwrap_or(self.enable), Activity::ALL.into_iter().filter(|it| !it.is_event()));
            kinds.try_for_each(|kind| check(b"enable tracing", enable(kind as u32)))
        }
    }

    pub fn resume(&self) -> Result<(), Refusal> {
        // SAFETY: it takes a number.
        let enable = |kind| self.check(b"enable tracing", Refusal::Failed, unsafe { (self.enable)(kind as u32) });
        Activity::ALL.into_iter().filter(|kind| kind.is_event()).try_for_each(enable)
    }

    /// Work that has been launched is still reported.
    pub fn pause(&self) {
        for kind in Activity::ALL.into_iter().filter(|kind| kind.is_event()) {
            // SAFETY: it takes a number.
            unsafe { (self.disable)(kind as u32) };
        }
    }

    /// Leaves CUPTI as it was found, holding none of our buffers: a later profiler would take them for its own.
    pub fn stop(&self) {
        // SAFETY: as in `start`.
        unsafe {
            for kind in Activity::ALL {
                (self.disable)(kind as u32);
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
        // SAFETY: it takes a flag, and we are in no callback.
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
        // SAFETY: the caller's promise.
        core::iter::from_fn(move || (unsafe { (self.next_record)(buffer, len, &mut last) } == SUCCESS).then_some(last))
    }

    /// Since this was last asked.
    pub fn dropped(&self) -> u64 {
        let mut count = 0;
        // SAFETY: with no context, it writes the count for the whole process.
        unsafe { (self.dropped_records)(0, 0, &mut count) };
        count as u64
    }

    /// Empty for a function that is newer than this CUPTI.
    pub fn name_of_call(&self, activity: Activity, function: u32) -> &'static [u8] {
        let mut name = core::ptr::null();
        // SAFETY: it leaves null, or points to a static C string.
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
