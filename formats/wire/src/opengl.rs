//! How OpenGL frames and debug groups cross the ring.
//!
//! In each of these records `arg` is the number of the context, or 0 if none is known, and `id` the number of the frame
//! or group. Both count from 1 in each program. The fields are bare words, which each [`crate::Kind`] lists.

numbered! {
    /// Whether a frame's or a group's time on the GPU is to follow.
    pub enum Timing {
        /// A query has been made, and a record with its result will follow.
        Queued = 1,
        /// Its context has no timer, or could not be given a query at that point.
        NoTimer = 2,
        /// Too many results were outstanding.
        QueueFull = 3,
    }
}

/// The fields as words, or `None` unless there are exactly `N`.
pub fn words<const N: usize>(fields: &[u8]) -> Option<[u64; N]> {
    let (words, []) = fields.as_chunks() else { return None };
    Some(<[[u8; 8]; N]>::try_from(words).ok()?.map(u64::from_le_bytes))
}
