//! Shorter forms of a kernel's demangled name, which can run to kilobytes.

use std::borrow::Cow;

use crate::model::text;

/// The function alone: `k` for `void ns::k<float>(float*)`.
pub(crate) fn short(name: &str) -> &str {
    let (mut brackets, mut angles, mut word) = (0_usize, 0_usize, 0..0);
    for (at, byte) in name.bytes().enumerate() {
        match byte {
            b'(' | b'[' | b'{' => brackets += 1,
            b')' | b']' | b'}' => brackets = brackets.saturating_sub(1),
            // In brackets, `<` and `>` may be operators.
            _ if brackets > 0 => {}
            b'<' => angles += 1,
            b'>' => angles = angles.saturating_sub(1),
            b' ' | b':' => {}
            _ if angles > 0 => {}
            _ => word = if word.end == at { word.start..at + 1 } else { at..at + 1 },
        }
    }
    if word.is_empty() { name } else { &name[word] }
}

/// A name that is too long loses its namespaces before its end, since template arguments are what tell kernels apart.
pub(crate) fn fit(name: &str, max_chars: usize) -> Cow<'_, str> {
    if name.chars().nth(max_chars).is_none() {
        return name.into();
    }
    let name = name.strip_prefix("void ").unwrap_or(name).replace("(anonymous namespace)::", "");
    let unqualified = |part| match str::strip_suffix(part, "::") {
        Some(scope) => Some(scope.trim_end_matches(|c: char| c.is_alphanumeric() || c == '_'))
            .filter(|rest| rest.len() < scope.len())
            .unwrap_or(part),
        None => part,
    };
    text::shorten(&String::from_iter(name.split_inclusive("::").map(unqualified)), max_chars).into_owned().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_short_name_is_the_function() {
        let names = [
            ("triton_poi_fused_0", "triton_poi_fused_0"),
            ("void at::native::(anonymous namespace)::fill<4, f(int)::{lambda()#1}>(int, a::b<c>)", "fill"),
            ("std::enable_if<((1)>(0)), void>::type gemv::kernel<int>(params)", "kernel"),
            ("größe(int) [clone .cold]", "größe"),
            ("void cut<short, of…", "cut"),
            ("[unnamed kernel]", "[unnamed kernel]"),
        ];
        assert_eq!(names.map(|(name, _)| short(name)), names.map(|(_, expected)| expected));
    }

    #[test]
    fn namespaces_go_first() {
        let name = "void at::(anonymous namespace)::each<at::Add<float>::Op>(int)";
        assert_eq!([99, 40, 12].map(|room| fit(name, room)), [name, "each<Add<float>::Op>(int)", "each<Add<fl…"]);
    }
}
