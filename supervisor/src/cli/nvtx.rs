//! The values that name NVTX domains and ranges. A backslash keeps a comma or an `@` in a name.

use forkline_tracer::{NVTX_NAMES_BYTES, Trigger};

#[derive(Clone)]
pub struct DomainList(pub Vec<String>);

fn split(text: &str, separator: char) -> Result<Vec<String>, String> {
    if text.len() >= NVTX_NAMES_BYTES {
        return Err(format!("it must be under {NVTX_NAMES_BYTES} bytes long"));
    }
    let mut parts = Vec::new();
    let mut part = String::new();
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        match c {
            '\\' => part.push(chars.next_if_eq(&separator).unwrap_or(c)),
            _ if c == separator => parts.push(std::mem::take(&mut part)),
            _ => part.push(c),
        }
    }
    parts.push(part);
    Ok(parts)
}

pub fn domains(text: &str) -> Result<DomainList, String> {
    let names: Vec<_> =
        split(text, ',')?.iter().map(|name| name.trim().to_owned()).filter(|it| !it.is_empty()).collect();
    let is_valid = !names.is_empty() && !text.contains('\n');
    is_valid.then_some(DomainList(names)).ok_or_else(|| "give names of domains, such as NCCL,default".to_owned())
}

pub fn range(text: &str) -> Result<Trigger, String> {
    let mut parts = split(text, '@')?;
    let domain = if parts.len() > 1 { parts.pop() } else { None };
    let domain = domain.filter(|domain| domain != "*" && !domain.is_empty());
    match parts.join("@") {
        name if name.is_empty() => Err("give the name of a range, such as step or step@MyDomain".to_owned()),
        name => Ok(Trigger::NvtxRange { name, domain }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_read_as_people_write_them() {
        assert_eq!(domains(r"NCCL, a\,b,default,").unwrap().0, ["NCCL", "a,b", "default"]);
        let parsed = ["step", "step@*", "a@b@dom", r"me\@host", r"c:\x"].map(|text| match range(text) {
            Ok(Trigger::NvtxRange { name, domain }) => format!("{name}|{}", domain.unwrap_or_default()),
            _ => unreachable!(),
        });
        assert_eq!(parsed, ["step|", "step|", "a@b|dom", "me@host|", r"c:\x|"]);
        assert!(range("@dom").is_err() && domains(",").is_err() && range(&"x".repeat(2000)).is_err());
    }
}
