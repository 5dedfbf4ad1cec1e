//! The buffers that CUPTI writes to. They are recycled, so lending one is a walk of a short list and takes no lock.

use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize};

use super::cupti::Cupti;
use crate::sys::Mapping;

/// Room for about 800 launches. CUPTI clears a buffer on the thread that asks for it, so a larger one would delay that
/// thread noticeably.
const BUFFER_BYTES: usize = 256 * 1024;
const FREE: u64 = 0;
/// The value of [`Header::used`] until CUPTI gives the buffer back.
const STILL_LENT: usize = usize::MAX;

/// Lies just before each buffer's bytes.
#[repr(C, align(64))]
struct Header {
    next: AtomicPtr<Header>,
    /// Which loan this is, counting from 1, or [`FREE`].
    loan: AtomicU64,
    used: AtomicUsize,
    /// The last record that has been forwarded, or null.
    last_read: AtomicPtr<u8>,
}

static NEWEST: AtomicPtr<Header> = AtomicPtr::new(core::ptr::null_mut());
static LOANS: AtomicU64 = AtomicU64::new(0);

fn all() -> impl Iterator<Item = &'static Header> {
    // SAFETY: each link is null or a header that is never unmapped.
    let follow = |link: &AtomicPtr<Header>| unsafe { link.load(Acquire).as_ref() };
    core::iter::successors(follow(&NEWEST), move |header| follow(&header.next))
}

impl Header {
    fn create(loan: u64) -> Option<&'static Self> {
        let address = Mapping::anonymous(size_of::<Self>() + BUFFER_BYTES)?.leak() as *mut Self;
        // SAFETY: the mapping is aligned and is never unmapped, and zeros are a valid header.
        let header = unsafe { &*address };
        header.loan.store(loan, Relaxed);
        header.used.store(STILL_LENT, Relaxed);
        let link_in = |newest| {
            header.next.store(newest, Relaxed);
            Some(address)
        };
        NEWEST.fetch_update(AcqRel, Acquire, link_in).ok().map(|_| header)
    }

    fn bytes(&self) -> *mut u8 {
        (core::ptr::from_ref(self) as usize + size_of::<Self>()) as *mut u8
    }

    /// Clears the buffer, so that reading it in place during its next loan finds no old records.
    fn recycle(&self, used: usize) {
        // SAFETY: CUPTI has given the buffer back, and `used` is at most its size.
        unsafe { self.bytes().write_bytes(0, used) };
        self.last_read.store(core::ptr::null_mut(), Relaxed);
        self.used.store(STILL_LENT, Relaxed);
        self.loan.store(FREE, Release);
    }
}

/// CUPTI's `BufferRequested` callback.
pub unsafe extern "C" fn lend(buffer: &mut *mut u8, size: &mut usize, max_records: &mut usize) {
    let loan = LOANS.fetch_add(1, Relaxed) + 1;
    let free = all().find(|header| header.loan.compare_exchange(FREE, loan, Acquire, Relaxed).is_ok());
    let header = free.or_else(|| Header::create(loan));
    (*buffer, *size) = header.map_or((core::ptr::null_mut(), 0), |header| (header.bytes(), BUFFER_BYTES));
    *max_records = 0;
}

/// CUPTI's `BufferCompleted` callback.
pub unsafe extern "C" fn take_back(_context: usize, _stream: u32, buffer: *mut u8, _size: usize, used: usize) {
    if let Some(header) = all().find(|header| header.bytes() == buffer) {
        header.used.store(used.min(BUFFER_BYTES), Release);
    }
}

pub fn are_all_back() -> bool {
    all().all(|header| header.loan.load(Acquire) == FREE)
}

pub fn loans_so_far() -> u64 {
    LOANS.load(Relaxed)
}

/// Passes each new record to `forward`, oldest buffer first. Only the flusher calls this.
///
/// One running kernel makes CUPTI keep its whole buffer, however long it runs. So the finished records at the front of
/// a kept buffer are read in place, if it is one of the first `flushed_loans`, which CUPTI no longer adds to.
pub fn read_new(cupti: &Cupti, flushed_loans: u64, mut forward: impl FnMut(*const u8)) {
    let (mut previous_loan, last_loan) = (FREE, loans_so_far());
    let loans = || all().map(|header| (header.loan.load(Acquire), header));
    while let Some((loan, header)) =
        loans().filter(|&(loan, _)| loan > previous_loan && loan <= last_loan).min_by_key(|&(loan, _)| loan)
    {
        previous_loan = loan;
        let used = header.used.load(Acquire);
        // SAFETY: the buffer has been lent to CUPTI, and `last_read` is from this loan.
        let records = unsafe { cupti.records(header.bytes(), used.min(BUFFER_BYTES), header.last_read.load(Relaxed)) };
        if used != STILL_LENT {
            for record in records {
                forward(record);
            }
            header.recycle(used);
        } else if loan <= flushed_loans {
            // The last record is left, in case CUPTI is still writing it.
            let mut previous = None;
            for record in records {
                if let Some(finished) = previous.replace(record) {
                    forward(finished);
                    header.last_read.store(finished.cast_mut(), Relaxed);
                }
            }
        }
    }
}
