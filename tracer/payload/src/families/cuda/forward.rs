//! Copies CUPTI's records into the ring, each after its name if that is new. Only the flusher does this.

use core::ffi::{c_char, c_int};
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use forkline_wire::cuda::{Activity, MAX_NAMES};
use forkline_wire::{Kind, Record, Text};

use super::cupti::Cupti;
use crate::interpose::loader::Library;
use crate::runtime::{config, emit};
use crate::sys::libc;

const KERNEL_NAME_OFFSET: usize = 104;
const DEVICE_NAME_OFFSET: usize = 136;
const FUNCTION_ID_OFFSET: usize = 4;
/// The table of names is cleared when it has this many.
const FULL: u32 = MAX_NAMES / 4 * 3;

/// An open-addressed set of the names that have been sent, by their hashes. A name's place is its number.
static SENT: [AtomicU64; MAX_NAMES as usize] = [const { AtomicU64::new(0) }; MAX_NAMES as usize];

/// `__cxa_demangle` and `free`
type Demangler =
    (unsafe extern "C" fn(*const c_char, usize, usize, &mut c_int) -> *mut c_char, unsafe extern "C" fn(*mut c_char));

pub struct Forwarder {
    cupti: Cupti,
    demangler: Option<Demangler>,
    names_sent: u32,
}

impl Forwarder {
    /// Demangles with the program's C++ library only if that is loaded already: loading one might pick another version
    /// than the program needs.
    pub fn new(cupti: Cupti) -> Self {
        let library = Library::if_loaded(c"libstdc++.so.6").unwrap_or(Library::DEFAULT);
        // SAFETY: `Demangler` has the types of these two functions.
        let demangler = unsafe { library.function(c"__cxa_demangle").zip(Library::DEFAULT.function(c"free")) };
        // After an attach the table has an earlier recording's names, so it is marked as full to be cleared.
        Self { cupti, demangler, names_sent: if config::attach_count() > 0 { FULL } else { 0 } }
    }

    /// # Safety
    /// `record` is a finished record of CUPTI's.
    pub unsafe fn forward(&mut self, record: *const u8) {
        // SAFETY: every record starts with its kind.
        let Some(activity) = Activity::from_number(unsafe { record.cast::<u32>().read() }.into()) else { return };
        // SAFETY: a record of this kind is at least that long.
        let (fields, name) = unsafe {
            (core::slice::from_raw_parts(record, activity.leading_bytes()), self.name_number(activity, record))
        };
        match name.map(|arg| Record { arg, fields, ..Record::new(Kind::CudaActivity) }) {
            Some(record) if activity.is_event() => _ = emit::event(record),
            Some(record) => _ = emit::record(record),
            None if activity.is_event() => emit::count_lost(),
            None => {}
        }
    }

    /// # Safety
    /// `record` is a finished record of this kind.
    unsafe fn name_number(&mut self, activity: Activity, record: *const u8) -> Option<u32> {
        let Self { cupti, demangler, .. } = *self;
        match activity {
            Activity::DriverCall | Activity::RuntimeCall => {
                // SAFETY: the record of an API call has the function's id at this offset.
                let function = unsafe { record.add(FUNCTION_ID_OFFSET).cast::<u32>().read() };
                let key = hash(activity, &function.to_le_bytes());
                self.number(key, |number| send(Kind::CudaSymbol, number, cupti.name_of_call(activity, function)))
            }
            Activity::Kernel | Activity::Device => {
                let offset = if activity == Activity::Kernel { KERNEL_NAME_OFFSET } else { DEVICE_NAME_OFFSET };
                // SAFETY: the record points to null or to a C string, which CUPTI keeps.
                let symbol = unsafe { libc::narrow_text(record.add(offset).cast::<*const c_char>().read()) }.bytes;
                self.number(hash(activity, symbol), |number| {
                    send(Kind::CudaSymbol, number, symbol)?;
                    // SAFETY: the bytes are those of a C string.
                    unsafe { send_demangled(demangler.filter(|_| symbol.starts_with(b"_Z")), number, symbol) }
                })
            }
            _ => Some(0),
        }
    }

    /// The number of the name whose hash is `key`. A new name is first sent, by `send_as`.
    fn number(&mut self, key: u64, send_as: impl FnOnce(u32) -> Option<()>) -> Option<u32> {
        if self.names_sent == FULL {
            for slot in &SENT {
                slot.store(0, Relaxed);
            }
            self.names_sent = 0;
        }
        let numbers = (0..MAX_NAMES).map(|step| ((key >> 32) as u32).wrapping_add(step) % MAX_NAMES);
        let mut slots = numbers.filter_map(|number| Some((number, SENT.get(number as usize)?)));
        let (number, slot) = slots.find(|(_, slot)| [0, key].contains(&slot.load(Relaxed)))?;
        if slot.load(Relaxed) == 0 {
            send_as(number)?;
            slot.store(key, Relaxed);
            self.names_sent += 1;
        }
        Some(number)
    }
}

fn send(kind: Kind, number: u32, name: &[u8]) -> Option<()> {
    emit::record(Record { arg: number, text: Text::narrow(name), ..Record::new(kind) }).then_some(())
}

/// # Safety
/// A NUL follows `symbol`.
unsafe fn send_demangled(demangler: Option<Demangler>, number: u32, symbol: &[u8]) -> Option<()> {
    let Some((demangle, free)) = demangler else { return Some(()) };
    // SAFETY: `symbol` is a C string, and the result is null or a C string from `malloc`.
    unsafe {
        let name = demangle(symbol.as_ptr().cast(), 0, 0, &mut 0);
        let sent =
            if name.is_null() { Some(()) } else { send(Kind::CudaDemangled, number, libc::narrow_text(name).bytes) };
        free(name);
        sent
    }
}

/// Never 0. It takes a word at a time, since every launch of a kernel brings its whole name.
fn hash(activity: Activity, bytes: &[u8]) -> u64 {
    let mix = |hash: u64, word: u64| {
        let product = u128::from(hash ^ word) * 0x9e37_79b9_7f4a_7c15;
        product as u64 ^ (product >> 64) as u64
    };
    let (words, tail) = bytes.as_chunks();
    let words = words.iter().map(|word| u64::from_le_bytes(*word)).chain(tail.iter().map(|&byte| byte.into()));
    words.fold(mix(activity as u64, (bytes.len() as u64) << 8), mix) | 1
}
