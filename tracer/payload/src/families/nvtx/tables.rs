//! The entry points that NVTX calls, and the hooks with which they fill in its function tables.

use core::ffi::{c_int, c_void};
use core::sync::atomic::Ordering::Relaxed;

use super::{counters, names, ranges, schema, structured};
use crate::runtime::{mailbox, startup};

const CALLBACKS_TABLE: u32 = 1;
const VERSION_TABLE: u32 = 3;
pub const CORE: u32 = 1;
const CORE2: u32 = 5;
const PAYLOAD_EXTENSION: u16 = 2;
const COUNTERS_EXTENSION: u16 = 4;
const NVTX_VERSION: u32 = 3;

/// `NvtxExportTableCallbacks`
#[repr(C)]
pub struct CallbacksTable {
    size: usize,
    get_module_table: unsafe extern "C" fn(u32, &mut *const *mut Hook, &mut u32) -> c_int,
}

impl CallbacksTable {
    /// A module's slots. Each is null or the address of a function pointer.
    ///
    /// # Safety
    /// The table is NVTX's.
    pub unsafe fn slots(&self, module: u32) -> &[*mut Hook] {
        let (mut table, mut size) = (core::ptr::null(), 0);
        // SAFETY: on success the table has `size` entries.
        unsafe {
            let has_module = (self.get_module_table)(module, &mut table, &mut size) != 0;
            schema::array(table, if has_module { size as usize } else { 0 })
        }
    }

    /// # Safety
    /// The table is NVTX's.
    pub unsafe fn install_hooks(&self) {
        for (module, hooks) in [(CORE, CORE_HOOKS), (CORE2, CORE2_HOOKS)] {
            // SAFETY: the table is NVTX's, and each hook has its slot's type.
            unsafe {
                let slots = self.slots(module);
                // In reverse, so that a running thread that finds the hook for a push also finds the hook for its pop.
                for &(id, hook) in hooks.iter().rev() {
                    if let Some(slot) = slots.get(id).filter(|slot| !slot.is_null()) {
                        slot.write_volatile(hook);
                    }
                }
            }
        }
    }
}

/// `NvtxExportTableVersionInfo`
#[repr(C)]
pub struct VersionTable {
    size: usize,
    version: [u32; 2],
    set_injection_version: Option<extern "C" fn(u32)>,
}

/// `nvtxExtModuleInfo_t`
#[repr(C)]
struct Extension {
    nvtx_version: u16,
    size: u16,
    module: u16,
    compatibility: u16,
    segment_count: usize,
    segments: *const Segment,
}

/// `nvtxExtModuleSegment_t`
#[repr(C)]
struct Segment {
    id: usize,
    slot_count: usize,
    slots: *mut Hook,
}

pub type Hook = *const ();

/// Callback ids, from the NVTX headers, and the hook for each.
macro_rules! hooks {
    ($($id:literal => $hook:path),* $(,)?) => { &[$(($id, $hook as Hook)),*] };
}

pub const CORE_HOOKS: &[(usize, Hook)] = hooks! {
    1 => ranges::mark_ex, 2 => ranges::mark_a, 3 => ranges::mark_w,
    4 => ranges::start_ex, 5 => ranges::start_a, 6 => ranges::start_w, 7 => ranges::end,
    8 => ranges::push_ex, 9 => ranges::push_a, 10 => ranges::push_w, 11 => ranges::pop,
    12 => names::name_category_a, 13 => names::name_category_w,
    14 => names::name_thread_a, 15 => names::name_thread_w,
};

const CORE2_HOOKS: &[(usize, Hook)] = hooks! {
    1 => ranges::domain_mark_ex,
    2 => ranges::domain_start_ex, 3 => ranges::domain_end,
    4 => ranges::domain_push_ex, 5 => ranges::domain_pop,
    6 => names::create_resource, 7 => names::do_nothing,
    8 => names::domain_name_category_a, 9 => names::domain_name_category_w,
    10 => names::register_string_a, 11 => names::register_string_w,
    12 => names::create_domain_a, 13 => names::create_domain_w, 14 => names::destroy_domain,
    15 => names::do_nothing,
};

const PAYLOAD_HOOKS: &[(usize, Hook)] = hooks! {
    0 => schema::register_schema, 1 => schema::register_enumeration,
    2 => ranges::mark_payload,
    3 => ranges::push_payload, 4 => ranges::pop_payload,
    5 => ranges::start_payload, 6 => ranges::end_payload,
    7 => names::is_domain_enabled, 8 => counters::timestamp,
    16 => structured::submit_deferred, 17 => structured::submit_deferred_batch,
};

const COUNTER_HOOKS: &[(usize, Hook)] = hooks! {
    0 => counters::register, 1 => counters::sample_i64, 2 => counters::sample_f64,
    3 => counters::sample, 4 => counters::sample_without_value, 5 => counters::submit_batch,
};

/// Tells the tracer that the program uses NVTX.
pub fn note_use() {
    startup::start();
    if let Some(mailbox) = mailbox::get() {
        mailbox.called_nvtx.store(1, Relaxed);
    }
}

/// Returning 0 would have NVTX unload the payload, so this returns 1 even for an unusable table.
#[cfg_attr(in_target, unsafe(export_name = "InitializeInjectionNvtx2"))]
unsafe extern "C" fn initialize(get_export_table: extern "C" fn(u32) -> *const c_void) -> c_int {
    note_use();
    // SAFETY: NVTX returns null or the table with this id, and each table starts with its size.
    let (callbacks, version) = unsafe {
        let version = get_export_table(VERSION_TABLE).cast::<VersionTable>();
        let has_version = !version.is_null() && version.cast::<usize>().read() >= size_of::<VersionTable>();
        (get_export_table(CALLBACKS_TABLE).cast::<CallbacksTable>().as_ref(), has_version.then(|| &*version))
    };
    if let Some(set_version) = version.and_then(|table| table.set_injection_version) {
        set_version(NVTX_VERSION);
    }
    if let Some(callbacks) = callbacks {
        // SAFETY: the table is NVTX's.
        unsafe { callbacks.install_hooks() };
    }
    1
}

/// Python's `nvtx` goes silent altogether if this returns 0, so unknown modules get 1 too.
#[cfg_attr(in_target, unsafe(export_name = "InitializeInjectionNvtxExtension"))]
unsafe extern "C" fn initialize_extension(extension: Option<&Extension>) -> c_int {
    note_use();
    let Some(extension) = extension.filter(|extension| extension.segment_count > 0) else { return 1 };
    let hooks = match (extension.module, extension.compatibility) {
        // The headers that NCCL long bundled say 0x0103. Their slots and structs are the same.
        (PAYLOAD_EXTENSION, 0x0103..=0x01ff) => PAYLOAD_HOOKS,
        (COUNTERS_EXTENSION, 0x0102..=0x01ff) => COUNTER_HOOKS,
        _ => return 1,
    };
    // SAFETY: there is a first segment, with `slot_count` writable slots.
    unsafe {
        let Some(segment) = extension.segments.as_ref().filter(|segment| !segment.slots.is_null()) else { return 1 };
        for &(id, hook) in hooks.iter().filter(|(id, _)| *id < segment.slot_count) {
            segment.slots.add(id).write(hook);
        }
    }
    1
}
