//! Qualified names under Python 3.10, whose code objects have none.
//!
//! The code that defines a function or a class runs before it and has its code as a constant, so it can name it.

use forkline_wire::Text;

use super::api::{self, Owned, Pointer};
use super::function::{CO_OPTIMIZED, cache_word, cached_word};
use crate::runtime::store::{self, Handle, Tag};
use crate::sys::fixed_string::FixedString;

/// Returns the qualified name of `code`, and names the code that it defines. `given` is the name that it was given in
/// that way, or 0.
///
/// # Safety
/// `code` is a code object, the thread holds the GIL, and no exception is set.
pub unsafe fn take_and_pass_on(code: Pointer, flags: i64, given: Handle) -> Option<FixedString> {
    // SAFETY: as the caller promises. The tuple keeps its items.
    unsafe {
        let (name, constants) = (Owned::attribute(code, c"co_name")?, Owned::attribute(code, c"co_consts")?);
        let qualname = if given == 0 { name.text() } else { store::text(given.into(), Tag::String) };
        let prefix: [&[u8]; 2] = match name.text() {
            b"<module>" => [b"", b""],
            b"<listcomp>" | b"<setcomp>" | b"<dictcomp>" | b"<genexpr>" => [qualname, b"."],
            _ if flags & CO_OPTIMIZED == 0 => [qualname, b"."],
            _ => [qualname, b".<locals>."],
        };
        let code_type = Owned::new(api::PyObject_Type(code))?;
        for index in 0..api::PyTuple_Size(constants.pointer()) {
            let inner = api::PyTuple_GetItem(constants.pointer(), index);
            if Owned::new(api::PyObject_Type(inner))?.pointer() == code_type.pointer() && cached_word(inner) == 0 {
                let text = FixedString::of(&[prefix[0], prefix[1], Owned::attribute(inner, c"co_name")?.text()]);
                cache_word(inner, store::intern_text(Tag::String, Text::narrow(text.bytes()))?.into());
            }
        }
        Some(FixedString::of(&[qualname]))
    }
}
