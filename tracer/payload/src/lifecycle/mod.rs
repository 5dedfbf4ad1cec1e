//! What happens when the payload loads, when the target loads a library, and when a tracer attaches.
//!
//! Each step is generic over the list of families, and knows none of them by name.

pub mod attach;
pub mod libraries;
pub mod load;
