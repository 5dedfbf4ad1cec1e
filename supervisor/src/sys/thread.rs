//! Named threads with small stacks, which matter under `ulimit -v`.

use std::thread::{Builder, JoinHandle};

use anyhow::{Context, Result};

const STACK_BYTES: usize = 1024 * 1024;

pub fn spawn<T: Send + 'static>(name: &str, work: impl FnOnce() -> T + Send + 'static) -> Result<JoinHandle<T>> {
    let thread = Builder::new().name(name.to_owned()).stack_size(STACK_BYTES);
    thread.spawn(work).with_context(|| format!("cannot start the {name} thread"))
}
