//! The programs and libraries in this process's memory. Everything here is the loader's, and so is trusted.

mod dynamic;
mod link_map;
mod object;
mod reference;

pub use self::dynamic::{Dynamic, Symbol, Version};
pub use self::link_map::*;
pub use self::object::{Object, for_each_object};
pub use self::reference::Reference;
