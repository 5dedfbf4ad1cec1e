//! Symbol names for tables that every program in the tree loads: they hold no pointer, and so need no relocation.

const MAX_BYTES: usize = 27;

/// The hash that a `DT_GNU_HASH` table keeps for `name`.
pub const fn gnu_hash(mut name: &[u8]) -> u32 {
    let mut hash = 5381u32;
    while let [byte, rest @ ..] = name {
        (hash, name) = (hash.wrapping_mul(33).wrapping_add(*byte as u32), rest);
    }
    hash
}

/// A symbol's name, stored inline with its hash.
pub struct Name {
    hash: u32,
    len: u8,
    bytes: [u8; MAX_BYTES],
}

impl Name {
    /// For constants, where a name that is too long fails the build.
    pub const fn new(name: &str) -> Self {
        let mut bytes = [0; MAX_BYTES];
        bytes.split_at_mut(name.len()).0.copy_from_slice(name.as_bytes());
        Self { hash: gnu_hash(name.as_bytes()), len: name.len() as u8, bytes }
    }

    /// The name, with no terminator.
    pub fn bytes(&self) -> &[u8] {
        self.bytes.get(..self.len.into()).unwrap_or(&[])
    }

    /// The name's [`gnu_hash`].
    pub const fn gnu_hash(&self) -> u32 {
        self.hash
    }
}
