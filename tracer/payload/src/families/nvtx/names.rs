//! Domains, registered strings, and names for categories and threads.

use core::ffi::c_char;

use forkline_wire::{Kind, Record, Text};

use super::attributes::{self, Message};
use super::domain::DomainHandle;
use super::select;
use crate::runtime::store::{self, Tag};
use crate::runtime::{emit, tid};
use crate::sys::libc;

const NATIVE_THREAD: i32 = 0x1_0003;
const POSIX_THREAD: i32 = 0x1_0004;
/// A handle that resolves to nothing, since targets go silent on a null one.
const BLANK_HANDLE: u64 = 1;

/// `nvtxResourceAttributes_t`
#[repr(C)]
#[derive(Default)]
pub struct Resource {
    version: u16,
    size: u16,
    identifier_type: i32,
    identifier: u64,
    message: Message,
}

#[inline(never)]
fn send(kind: Kind, domain: DomainHandle, arg: u32, text: Text) {
    emit::record(Record { arg, domain: domain.resolve(), text, ..Record::new(kind) });
}

fn name_category(id: u32, name: Text) {
    domain_name_category(DomainHandle::DEFAULT, id, name);
}

fn domain_name_category(domain: DomainHandle, id: u32, name: Text) {
    send(Kind::CategoryName, domain, id, name);
}

/// The header asks for a tid, but many programs pass `pthread_self()`.
fn name_thread(id: u32, name: Text) {
    let tid = if id == libc::pthread_self() as u32 { tid::current() } else { id };
    send(Kind::ThreadName, DomainHandle::DEFAULT, tid, name);
}

fn register_string(_: DomainHandle, text: Text) -> u64 {
    store::intern_text(Tag::String, text).map_or(BLANK_HANDLE, u64::from)
}

fn create_domain(name: Text) -> u64 {
    let handle = store::intern_text(Tag::Domain, name).map_or(BLANK_HANDLE, u64::from);
    send_if_admitted(Kind::DomainCreate, DomainHandle(handle));
    handle
}

/// A domain is a row of the timeline, so it is sent only if its events are wanted. Other names are sent outside a
/// window too, since they outlast it.
fn send_if_admitted(kind: Kind, domain: DomainHandle) {
    if select::admits(&domain.resolve()) {
        send(kind, domain, 0, Text::EMPTY);
    }
}

/// The narrow and the wide spelling of a call whose last argument is a name.
macro_rules! spellings {
    ($call:ident($($argument:ident: $type:ty),*) -> $result:ty: $a:ident, $w:ident) => {
        pub unsafe extern "C" fn $a($($argument: $type,)* name: *const c_char) -> $result {
            // SAFETY: each pointer that NVTX passes is null or valid.
            $call($($argument,)* unsafe { libc::narrow_text(name) })
        }

        pub unsafe extern "C" fn $w($($argument: $type,)* name: *const u32) -> $result {
            // SAFETY: each pointer that NVTX passes is null or valid.
            $call($($argument,)* unsafe { libc::wide_text(name) })
        }
    };
}

spellings!(name_category(id: u32) -> (): name_category_a, name_category_w);
spellings!(domain_name_category(domain: DomainHandle, id: u32) -> (): domain_name_category_a, domain_name_category_w);
spellings!(name_thread(id: u32) -> (): name_thread_a, name_thread_w);
spellings!(register_string(domain: DomainHandle) -> u64: register_string_a, register_string_w);
spellings!(create_domain() -> u64: create_domain_a, create_domain_w);

/// The handle stays valid: equal names share one handle, so other code may still hold it.
pub extern "C" fn destroy_domain(domain: DomainHandle) {
    if domain.resolve().handle != 0 {
        send_if_admitted(Kind::DomainDestroy, domain);
    }
}

pub extern "C" fn is_domain_enabled(_: DomainHandle) -> u8 {
    1
}

/// Of the things that a resource can name, only threads appear in a recording.
pub unsafe extern "C" fn create_resource(_: DomainHandle, resource: *const Resource) -> u64 {
    // SAFETY: NVTX passes null or valid attributes, and a POSIX identifier in them is a live thread.
    unsafe {
        let Resource { identifier_type, identifier, message, .. } = attributes::read_sized(resource);
        let tid = match identifier_type {
            NATIVE_THREAD => Some(identifier as u32),
            POSIX_THREAD if identifier != 0 => tid::of_pthread(identifier as usize),
            _ => None,
        };
        if let Some(tid) = tid {
            name_thread(tid, message.text());
        }
    }
    BLANK_HANDLE
}

pub extern "C" fn do_nothing() {}
