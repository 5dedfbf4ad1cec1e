//! The buffers that CUPTI writes to. They are recycled, so lending one is a walk of a short list and takes no lock.

use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize};

use super::cupti::Cupti;
use crate::sys::Mapping;

/// About 800 launches. CUPTI clears each on the thread that asks for it, so a larger one would be a hiccup there.
const BUFFER_BYTES: usize = 256 * 1024;
const FREE: u64 = 0;
/// In place of the number of bytes used.
const STILL_LENT: usize = usize::MAX;

pub type Lend = unsafe extern "C" fn(&mut *mut u8, &mut usize, &mut usize);
pub type TakeBack = unsafe extern "C" fn(usize, u32, *mut u8, usize, usize);

/// Lies just before the buffer's bytes.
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
    // SAFETY: each link is null or a header that stays mapped for ever.
    let follow = |link: &AtomicPtr<Header>| unsafe { link.load(Acquire).as_ref() };
    core::iter::successors(follow(&NEWEST), move |header| follow(&header.next))
}

impl Header {
    fn create(loan: u64) -> Option<&'static Self> {
        let address = Mapping::anonymous(size_of::<Self>() + BUFFER_BYTES)?.leak() as *mut Self;
        // SAFETY: the mapping is aligned and stays for ever, and zeros are a valid header.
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

    /// Cleared here, since a look into a lent buffer must not find old records.
    fn recycle(&self, used: usize) {
        // SAFETY: CUPTI has given the buffer back, and this is within it.
        unsafe { self.bytes().write_bytes(0, used) };
        self.last_read.store(core::ptr::null_mut(), Relaxed);
        self.used.store(STILL_LENT, Relaxed);
        self.loan.store(FREE, Release);
    }
}

pub unsafe extern "C" fn lend(buffer: &mut *mut u8, size: &mut usize, max_records: &mut usize) {
    let loan = LOANS.fetch_add(1, Relaxed) + 1;
    let free = all().find(|header| header.loan.compare_exchange(FREE, loan, Acquire, Relaxed).is_ok());
    let header = free.or_else(|| Header::create(loan));
    (*buffer, *size) = header.map_or((core::ptr::null_mut(), 0), |header| (header.bytes(), BUFFER_BYTES));
    *max_records = 0;
}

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

/// Hands over each new record, oldest buffer first. For the flusher alone.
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
            records.for_each(&mut forward);
            header.recycle(used);
        } else if loan <= flushed_loans {
            // The last one is left, in case CUPTI is still writing it.
            records.reduce(|record, next| {
                forward(record);
                header.last_read.store(record.cast_mut(), Relaxed);
                next
            });
        }
    }
}
