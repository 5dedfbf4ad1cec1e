//! The shared memory of one run: its arenas, their gates, and what targets announce in them.

mod announcements;
mod arena;

use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

pub use self::announcements::{AnnouncedRing, Announcements};
pub use self::arena::{Arena, ArenaConfig, is_arena};

pub struct Arenas {
    /// The private arenas, and last the main one. A private arena is made for a program that cannot open the main one,
    /// and lasts to the end of the round in which the last process that has it ends.
    all: Vec<Rc<Arena>>,
    is_shut: Arc<AtomicBool>,
}

impl Arenas {
    pub fn new(main: Arena, config: &ArenaConfig) -> Self {
        Self { all: vec![Rc::new(main)], is_shut: config.is_shut.clone() }
    }

    pub fn all(&self) -> &[Rc<Arena>] {
        &self.all
    }

    pub fn main(&self) -> &Rc<Arena> {
        self.all.last().expect("the main arena is never removed")
    }

    /// The arena stays for as long as the caller keeps the result.
    pub fn add_private(&mut self, arena: Arena) -> Rc<Arena> {
        // The gates may have changed while this arena was on its way from the tracer.
        arena.gate().set_shut(self.is_shut.load(Relaxed));
        let arena = Rc::new(arena);
        self.all.insert(self.all.len() - 1, arena.clone());
        arena
    }

    pub fn drop_unused(&mut self) {
        let main = Rc::as_ptr(self.main());
        self.all.retain(|arena| Rc::strong_count(arena) > 1 || Rc::as_ptr(arena) == main);
    }

    pub fn set_shut(&self, is_shut: bool) {
        if self.is_shut.swap(is_shut, Relaxed) != is_shut {
            for arena in &self.all {
                arena.gate().set_shut(is_shut);
            }
        }
    }

    /// Tells every writer to stop for good.
    pub fn close(&self) {
        self.set_shut(true);
        for arena in &self.all {
            arena.close();
        }
    }
}
