//! Links CUDA calls to the GPU work that they launched.

mod counts;
mod index;
mod join;

pub(crate) use self::counts::Launches;
pub(crate) use self::index::LaunchIndex;
pub(crate) use self::join::index_launches;
