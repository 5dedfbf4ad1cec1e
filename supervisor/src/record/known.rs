//! Which of a shared bitmap's indexes have been dealt with, in the form that the ring crate compares by the word.

#[derive(Default)]
pub struct Known(Vec<u64>);

impl Known {
    pub fn insert(&mut self, index: usize) {
        self.0.resize(self.0.len().max(index / 64 + 1), 0);
        self.0[index / 64] |= 1 << (index % 64);
    }

    pub fn remove(&mut self, index: usize) {
        if let Some(word) = self.0.get_mut(index / 64) {
            *word &= !(1 << (index % 64));
        }
    }

    pub fn words(&self) -> &[u64] {
        &self.0
    }
}
