//! What `--hook` means, for the payload that applies it and the supervisor that checks it.

/// Globs for the functions that return twice, look at their caller's address or stack, or have their own calling
/// convention.
const REFUSED: &str = "*setjmp savectx vfork __vfork getcontext setcontext swapcontext dlopen dlmopen dlsym dlvsym \
                       dl_iterate_phdr _dl_* __tls_get_addr _Unwind_* unw_* mcount _mcount __fentry__ __morestack* \
                       __cyg_profile_* __?san_* __sanitizer_* __gmon_start__ _init _fini InitializeInjection*";

/// Whether the function cannot be hooked safely, whatever a pattern says.
pub fn is_refused(symbol: &[u8]) -> bool {
    REFUSED.as_bytes().split(|&byte| byte == b' ').any(|glob| matches(glob, symbol))
}

/// One `--hook` pattern: `[LIB:]SYMBOL`.
#[derive(Clone, Copy)]
pub struct Pattern<'a> {
    /// A glob for the library, or empty for any.
    pub library: &'a [u8],
    /// A glob for the function.
    pub symbol: &'a [u8],
}

impl<'a> Pattern<'a> {
    /// Splits `text` at its first colon.
    pub fn parse(text: &'a [u8]) -> Self {
        let mut parts = text.splitn(2, |&byte| byte == b':');
        match (parts.next().unwrap_or(&[]), parts.next()) {
            (library, Some(symbol)) => Self { library, symbol },
            (symbol, None) => Self { library: &[], symbol },
        }
    }

    /// `libz`, `libz.so` and `/usr/*/libz.so.1` all name /usr/lib/libz.so.1.
    pub fn matches_library(&self, path: &[u8]) -> bool {
        let name = if self.library.contains(&b'/') { path } else { file_name(path) };
        let mut stems = (0..=name.len()).filter(|&end| name.get(end).is_none_or(|&byte| byte == b'.'));
        self.library.is_empty() || stems.any(|end| matches(self.library, name.get(..end).unwrap_or(&[])))
    }

    /// Whether the pattern names this function, and the function may be hooked.
    pub fn matches_symbol(&self, symbol: &[u8]) -> bool {
        matches(self.symbol, symbol) && !is_refused(symbol)
    }
}

/// The last component of `path`.
pub fn file_name(path: &[u8]) -> &[u8] {
    path.rsplit(|&byte| byte == b'/').next().unwrap_or(path)
}

/// Whether `text` matches `glob`, which may use a shell's `*`, `?` and `[...]`.
pub fn matches(mut glob: &[u8], mut text: &[u8]) -> bool {
    // On a mismatch, only the latest star needs to be retried.
    let mut at_star = None;
    loop {
        if let [b'*', rest @ ..] = glob {
            (glob, at_star) = (rest, Some((rest, text)));
            continue;
        }
        let Some((&byte, later)) = text.split_first() else { return glob.is_empty() };
        match (after_match(glob, byte), at_star) {
            (Some(rest), _) => (glob, text) = (rest, later),
            (None, Some((rest, [_, later @ ..]))) => (glob, text, at_star) = (rest, later, Some((rest, later))),
            (None, _) => return false,
        }
    }
}

/// The rest of `glob`, if its first element takes `byte`.
fn after_match(glob: &[u8], byte: u8) -> Option<&[u8]> {
    let (mut set, is_negated) = match glob {
        [b'[', b'!' | b'^', set @ ..] => (set, true),
        [b'[', set @ ..] => (set, false),
        [first, rest @ ..] => return (*first == byte || *first == b'?').then_some(rest),
        [] => return None,
    };
    let mut is_member = false;
    loop {
        (set, is_member) = match set {
            [b']', rest @ ..] => return (is_member != is_negated).then_some(rest),
            [low, b'-', high, rest @ ..] if *high != b']' => (rest, is_member || (*low..=*high).contains(&byte)),
            [one, rest @ ..] => (rest, is_member || *one == byte),
            [] => return None,
        };
    }
}

/// Where on its thread's stack a call's return address lies, or a thunk has spilled it. That pairs a return with its
/// call, and shows which calls an exception or a `longjmp` has left.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame(pub u32);

impl Frame {
    /// A tail call takes over the frame of the hooked function that made it.
    #[inline(always)]
    pub fn new(address: usize, is_tail_call: bool) -> Self {
        Self(address as u32 & !1 | u32::from(is_tail_call))
    }

    /// Whether both frames are at the same place on the stack.
    pub fn is_at(self, other: Self) -> bool {
        self.0 >> 1 == other.0 >> 1
    }

    /// Whether a call here can have been made from within one at `outer`.
    pub fn is_within(self, outer: Self) -> bool {
        (outer.0 & !1).wrapping_sub(self.0 & !1) as i32 > 0 || (self.is_at(outer) && self.0 & 1 == 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn globs_match_as_in_a_shell() {
        let accepts = |glob: &&str| matches(glob.as_bytes(), b"deflateInit2_");
        assert!(
            ["*", "deflate*", "*Init?_", "d*e*t*_", "[a-e]eflateInit[!13]_", "deflateInit2_**"].iter().all(accepts)
        );
        assert!(!["", "deflate", "*Init", "?deflate*", "[!d]*", "deflateInit[2_", "*2_?"].iter().any(accepts));
    }

    #[test]
    fn a_library_may_be_named_without_its_ending() {
        let accepts = |text: &&str| Pattern::parse(text.as_bytes()).matches_library(b"/usr/lib/libz.so.1");
        assert!(["f", "libz:f", "libz.so:f", "libz*:f", "libz.so.1:f", "/usr/*/libz.so:f"].iter().all(accepts));
        assert!(!["lib:f", "libzstd*:f", "usr*:f", "libz.so.2:f"].iter().any(accepts));
    }
}
