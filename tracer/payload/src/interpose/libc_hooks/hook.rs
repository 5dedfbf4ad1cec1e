//! The libc functions that the payload exports. Each stand-in goes on to the definition that comes next.

mod getenv;
mod longjmp;
mod mlockall;
mod prctl;
mod ptrace;
mod scope;
mod syscall;

use core::sync::atomic::AtomicUsize;

use forkline_wire::osrt::{FUNCTIONS, FUTEX, Version};
use forkline_wire::symbol::Name;

pub use self::mlockall::unlock_own_mappings;
pub use self::scope::{take_libcs_place, withdraw_misplaced};
use crate::{arch, config, elf, hooks, libc};

const ENOSYS: isize = 38;

/// No stand-in passes on more than this, or anything but integers and pointers.
pub type Function = unsafe extern "C" fn(usize, usize, usize, usize, usize, usize, usize) -> isize;

/// Defines the stand-ins that are not for timing.
macro_rules! untimed {
    ($($id:ident: $name:literal => $function:path,)*) => {
        #[derive(Clone, Copy)]
        pub enum Untimed { $($id),* }

        const UNTIMED_NAMES: &[Name] = &[$(Name::new($name)),*];

        fn untimed_address(index: usize) -> usize {
            [$($function as *const () as usize),*].get(index).copied().unwrap_or(0)
        }
    };
}

untimed! {
    Getenv: "getenv" => getenv::getenv,
    Ptrace: "ptrace" => ptrace::ptrace,
    Prctl: "prctl" => prctl::prctl,
    Syscall: "syscall" => syscall::syscall,
    Mlockall: "mlockall" => mlockall::mlockall,
    Longjmp: "longjmp" => longjmp::longjmp,
    BsdLongjmp: "_longjmp" => longjmp::bsd_longjmp,
    Siglongjmp: "siglongjmp" => longjmp::siglongjmp,
    FortifiedLongjmp: "__longjmp_chk" => longjmp::fortified_longjmp,
    Dlopen: "dlopen" => hooks::dlopen,
}

const COUNT: usize = FUTEX + UNTIMED_NAMES.len();

static NEXT: [AtomicUsize; COUNT] = [const { AtomicUsize::new(0) }; COUNT];

/// One of the timed [`FUNCTIONS`], or after those an [`Untimed`] one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct StandIn(usize);

impl From<Untimed> for StandIn {
    fn from(function: Untimed) -> Self {
        Self(FUTEX + function as usize)
    }
}

impl StandIn {
    pub fn timed(index: usize) -> Self {
        Self(index)
    }

    /// `dlopen` is only for musl, which cannot be attached to.
    pub fn is_wanted_after_attach(self) -> bool {
        if self.is_timed() { config::get().osrt } else { self != Untimed::Dlopen.into() }
    }

    fn is_timed(self) -> bool {
        self.0 < FUTEX
    }

    fn all() -> impl Iterator<Item = Self> + Clone {
        (0..COUNT).map(Self)
    }

    fn name(self) -> &'static Name {
        let untimed = UNTIMED_NAMES.get(self.0.wrapping_sub(FUTEX));
        untimed.or(FUNCTIONS.get(self.0).map(|function| &function.name)).unwrap_or(const { &Name::new("") })
    }

    fn version(self) -> Version {
        FUNCTIONS.get(self.0).filter(|_| self.is_timed()).map_or(Version::Default, |function| function.version)
    }

    fn address(self) -> usize {
        if self.is_timed() { arch::osrt_stub(self.0) } else { untimed_address(self.0 - FUTEX) }
    }

    #[inline(always)]
    fn next_address(self) -> Option<usize> {
        elf::cached(NEXT.get(self.0)?, || elf::next_function(self.name().bytes(), self.version()))
    }

    /// The definition that it goes on to. There is none only if the payload was unable to withdraw it.
    #[inline(always)]
    pub fn next(self) -> Function {
        // SAFETY: it is a function, and may be given more arguments than it takes.
        self.next_address().map_or(missing, |address| unsafe { core::mem::transmute::<usize, Function>(address) })
    }
}

impl Untimed {
    #[inline(always)]
    pub fn next(self) -> Function {
        StandIn::from(self).next()
    }
}

extern "C" fn missing(_: usize, _: usize, _: usize, _: usize, _: usize, _: usize, _: usize) -> isize {
    libc::to_libc_result(-ENOSYS)
}

/// Call it before libc's symbols are changed, or a stand-in would go on to a hook.
pub fn find_all_next() {
    for stand_in in StandIn::all() {
        stand_in.next_address();
    }
}

pub fn is_timed_stand_in(address: usize) -> bool {
    (arch::osrt_stub(0)..arch::osrt_stub(FUTEX)).contains(&address)
}
