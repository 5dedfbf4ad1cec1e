//! What the end-to-end tests share. They see forkline as a user does: its command line, its output and its exports.

pub mod browser;
mod job;
mod lab;
mod machine;
mod recorded;
mod skip;
mod stacks;

pub use job::{Finished, Job, wait_until};
pub use lab::{Lab, as_each_user, may_unshare, python_of};
pub use machine::{
    GLIBC_LOADER, IS_X86, MUSL_GCC_WITH_KERNEL_HEADERS, MUSL_LOADER, has_wide_vectors, is_root, may_attach, status_of,
};
pub use recorded::Recorded;
pub use skip::{first_missing, skip};
pub(crate) use skip::{needs, skip_unless};
pub use stacks::Stacks;
