//! A set of indexes, in the form that the ring crate compares with a shared bitmap a word at a time.

#[derive(Default)]
pub struct BitSet(Vec<u64>);

impl BitSet {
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
