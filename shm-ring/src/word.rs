//! The unit of shared memory.

use core::sync::atomic::{AtomicU64, Ordering};

/// One shared 64-bit cell. It is a trait so that a model checker's atomics can stand in for the real ones.
pub trait Word {
    /// As [`AtomicU64::load`].
    fn load(&self, order: Ordering) -> u64;
    /// As [`AtomicU64::store`].
    fn store(&self, value: u64, order: Ordering);
    /// As [`AtomicU64::fetch_add`].
    fn fetch_add(&self, value: u64, order: Ordering) -> u64;
    /// As [`AtomicU64::fetch_or`].
    fn fetch_or(&self, value: u64, order: Ordering) -> u64;
    /// As [`AtomicU64::fetch_and`].
    fn fetch_and(&self, value: u64, order: Ordering) -> u64;
}

/// Implements [`Word`] for a type with the standard atomic methods, reached through `$field` if it is a wrapper.
#[macro_export]
macro_rules! impl_word {
    ($type:ty $(, $field:tt)?) => {
        impl $crate::Word for $type {
            #[inline(always)]
            fn load(&self, order: ::core::sync::atomic::Ordering) -> u64 {
                self$(.$field)?.load(order)
            }
            #[inline(always)]
            fn store(&self, value: u64, order: ::core::sync::atomic::Ordering) {
                self$(.$field)?.store(value, order)
            }
            #[inline]
            fn fetch_add(&self, value: u64, order: ::core::sync::atomic::Ordering) -> u64 {
                self$(.$field)?.fetch_add(value, order)
            }
            #[inline]
            fn fetch_or(&self, value: u64, order: ::core::sync::atomic::Ordering) -> u64 {
                self$(.$field)?.fetch_or(value, order)
            }
            #[inline]
            fn fetch_and(&self, value: u64, order: ::core::sync::atomic::Ordering) -> u64 {
                self$(.$field)?.fetch_and(value, order)
            }
        }
    };
}

impl_word!(AtomicU64);
