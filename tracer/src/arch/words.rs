//! Words and arguments, in the word size of a thread's program.

use super::cpu::Registers;

/// The value of a word of any size up to 8 bytes.
pub fn decode_word(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte))
}

impl Registers {
    /// Encodes `words` in the program's word size.
    pub fn encode_words(&self, words: &[u64]) -> Vec<u8> {
        words.iter().flat_map(|word| word.to_le_bytes().into_iter().take(self.word_bytes())).collect()
    }

    pub fn decode_words(&self, bytes: &[u8]) -> Vec<u64> {
        bytes.chunks_exact(self.word_bytes()).map(decode_word).collect()
    }

    pub fn argument(mut self, index: usize) -> u64 {
        *self.argument_mut(index)
    }

    pub fn arguments(&self) -> [u64; 6] {
        std::array::from_fn(|index| self.argument(index))
    }

    pub fn set_arguments(&mut self, arguments: &[u64]) {
        for (index, &argument) in arguments.iter().enumerate() {
            *self.argument_mut(index) = argument;
        }
    }
}
