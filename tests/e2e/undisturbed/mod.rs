//! The target cannot tell that it is being recorded.

mod inheritance;
mod interposition;
mod outliving;
mod restrictions;
mod titles;
