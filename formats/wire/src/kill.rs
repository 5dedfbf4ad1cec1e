//! What a [`crate::Kind::Kill`] record says.
//!
//! Its `arg` is an [`Addressee`], and its `id` has the addressee's id twice. The two differ only for a pidfd, of which
//! the sender knows the pid in `/proc`'s namespace, in the high half, and that in the addressee's own, in the low half.

crate::numbered! {
    /// Whom a signal is for.
    pub enum Addressee {
        /// One process.
        Process = 0,
        /// A process group.
        Group = 1,
        /// Every process that the sender may signal.
        All = 2,
    }
}
