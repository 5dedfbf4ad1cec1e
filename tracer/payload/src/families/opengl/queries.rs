//! Timestamp queries, in OpenGL's spelling or in that of OpenGL ES. All of it needs their context to be current.
//!
//! `GL_GPU_DISJOINT_EXT` is never read, since that would clear it for the target.

use core::ffi::CStr;

use super::api::Api;
use super::gpu_clock::{Counter, Reading};
use crate::runtime::clock;

const TIMESTAMP: u32 = 0x8E28;
const QUERY_COUNTER_BITS: u32 = 0x8864;
const QUERY_RESULT: u32 = 0x8866;
const QUERY_RESULT_AVAILABLE: u32 = 0x8867;
const QUERY_BUFFER: u32 = 0x9192;
const QUERY_BUFFER_BINDING: u32 = 0x9193;
/// Old programs number their queries themselves, from 1. The payload leaves this many names free for them.
const SPARE_NAMES: usize = 256;

#[derive(Clone, Copy)]
struct Buffers {
    exists: unsafe extern "C" fn(u32) -> u8,
    bind: unsafe extern "C" fn(u32, u32),
}

#[derive(Clone, Copy)]
pub struct Queries {
    pub api: Api,
    pub counter: Counter,
    query_counter: unsafe extern "C" fn(u32, u32),
    get_flag: unsafe extern "C" fn(u32, u32, *mut u32),
    get_result: unsafe extern "C" fn(u32, u32, *mut u64),
    get_time: unsafe extern "C" fn(u32, *mut u64),
    /// `None` if the context has no query buffers.
    buffers: Option<Buffers>,
}

impl Queries {
    /// Fills `names` with new queries, which last as long as the context. Returns `None` if the context has no timer.
    pub fn create(api: Api, names: &mut [u32]) -> Option<Self> {
        let has_64_bit_state = || api.is_desktop_from((3, 2)) || api.has(b"GL_ARB_sync");
        let has_timer = match api.is_embedded {
            // Under ES 2.0, Mesa offers the extension, yet to read its clock is an error.
            true => api.version >= (3, 0) && api.has(b"GL_EXT_disjoint_timer_query"),
            false => api.version >= (3, 3) || (api.has(b"GL_ARB_timer_query") && has_64_bit_state()),
        };
        let has_buffers = api.is_desktop_from((4, 4))
            || api.has(b"GL_ARB_query_buffer_object")
            || api.has(b"GL_AMD_query_buffer_object");
        let resolver = Some(api.resolver).filter(|_| has_timer)?;
        let name = |desktop: &'static CStr, embedded| if api.is_embedded { embedded } else { desktop };
        // SAFETY: the context has these functions with these types, and each count is the length of its array.
        unsafe {
            let describe: unsafe extern "C" fn(u32, u32, *mut i32) =
                resolver.function(name(c"glGetQueryiv", c"glGetQueryivEXT"))?;
            let [generate, delete]: [Option<unsafe extern "C" fn(i32, *mut u32)>; 2] =
                [name(c"glGenQueries", c"glGenQueriesEXT"), name(c"glDeleteQueries", c"glDeleteQueriesEXT")]
                    .map(|name| resolver.function(name));
            let buffers = || {
                Some(Buffers { exists: resolver.function(c"glIsBuffer")?, bind: resolver.function(c"glBindBuffer")? })
            };
            let mut bits = 0;
            describe(TIMESTAMP, QUERY_COUNTER_BITS, &mut bits);
            let queries = Self {
                api,
                counter: Counter::with_bits(bits)?,
                query_counter: resolver.function(name(c"glQueryCounter", c"glQueryCounterEXT"))?,
                get_flag: resolver.function(name(c"glGetQueryObjectuiv", c"glGetQueryObjectuivEXT"))?,
                get_result: resolver.function(name(c"glGetQueryObjectui64v", c"glGetQueryObjectui64vEXT"))?,
                get_time: resolver.function(c"glGetInteger64v")?,
                buffers: if has_buffers { Some(buffers()?) } else { None },
            };
            let (generate, delete, mut spare) = (generate?, delete?, [0; SPARE_NAMES]);
            generate(SPARE_NAMES as i32, spare.as_mut_ptr());
            generate(names.len() as i32, names.as_mut_ptr());
            delete(SPARE_NAMES as i32, spare.as_mut_ptr());
            Some(queries)
        }
    }

    /// Has the GPU note the time at which it reaches this point.
    pub fn issue(&self, name: u32) {
        // SAFETY: the function takes no pointer.
        unsafe { (self.query_counter)(name, TIMESTAMP) }
    }

    /// Reads both clocks without waiting for the GPU. Of two tries, it keeps the one that took less time.
    pub fn read_clocks(&self) -> Reading {
        let [first, second] = [(); 2].map(|()| {
            let (before, mut gpu) = (clock::monotonic_ns(), 0);
            // SAFETY: the function writes one value.
            unsafe { (self.get_time)(TIMESTAMP, &mut gpu) };
            let error = clock::monotonic_ns().saturating_sub(before) / 2;
            Reading { cpu: before + error, gpu, error }
        });
        if first.error < second.error { first } else { second }
    }

    /// Unbinds the target's query buffer, into which a result would otherwise be written. Returns `None` if the buffer
    /// could not be bound again, because another context has deleted it.
    pub fn results(&self) -> Option<Results<'_>> {
        let bound = self.buffers.map(|buffers| (buffers, self.api.integer(QUERY_BUFFER_BINDING) as u32));
        let unbound = bound.filter(|&(_, name)| name != 0);
        if let Some((buffers, name)) = unbound {
            // SAFETY: neither function takes a pointer.
            unsafe {
                if (buffers.exists)(name) == 0 {
                    return None;
                }
                (buffers.bind)(QUERY_BUFFER, 0);
            }
        }
        Some(Results { queries: self, unbound })
    }
}

/// Reads results. No query buffer is bound until it is dropped.
pub struct Results<'a> {
    queries: &'a Queries,
    unbound: Option<(Buffers, u32)>,
}

impl Results<'_> {
    pub fn is_ready(&self, name: u32) -> bool {
        let mut is_ready = 0;
        // SAFETY: the function writes one value.
        unsafe { (self.queries.get_flag)(name, QUERY_RESULT_AVAILABLE, &mut is_ready) };
        is_ready != 0
    }

    /// This blocks if the result is not ready.
    pub fn timestamp(&self, name: u32) -> u64 {
        let mut timestamp = 0;
        // SAFETY: the function writes one value.
        unsafe { (self.queries.get_result)(name, QUERY_RESULT, &mut timestamp) };
        timestamp
    }
}

impl Drop for Results<'_> {
    fn drop(&mut self) {
        if let Some((buffers, name)) = self.unbound {
            // SAFETY: the function takes no pointer.
            unsafe { (buffers.bind)(QUERY_BUFFER, name) };
        }
    }
}
