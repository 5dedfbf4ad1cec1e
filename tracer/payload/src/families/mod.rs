//! The families of hooks. Each has a folder, a type that implements [`Family`], and a line in the crate root's list.

pub mod blocking;
pub mod calls;
pub mod cuda;
pub mod exec;
mod family;
pub mod nvtx;
pub mod opengl;
pub mod python;
pub mod safeguards;

pub use self::family::Family;
pub(crate) use self::family::family_list;
