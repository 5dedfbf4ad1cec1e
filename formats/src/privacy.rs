//! Recordings get shared, and environments and command lines hold tokens. This is all that gets through.

/// The only variables whose values are stored.
pub const KEPT_VARIABLES: [&str; 7] = [
    "RANK",
    "LOCAL_RANK",
    "WORLD_SIZE",
    "SLURM_PROCID",
    "SLURM_JOB_ID",
    "OMPI_COMM_WORLD_RANK",
    "CUDA_VISIBLE_DEVICES",
];

/// Where a rank may be found, the innermost launcher's first.
pub const RANK_VARIABLES: [&str; 4] = ["RANK", "OMPI_COMM_WORLD_RANK", "SLURM_PROCID", "LOCAL_RANK"];

const MASK: &str = "***";

/// Masks the values in `--api-key X`, `--password=X`, `HF_TOKEN=X`, `Authorization: X` and `scheme://user:X@host`,
/// also inside an argument that is itself a command, as that of `sh -c` is.
pub fn mask_arguments(arguments: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut follows_secret_option = false;
    let mask = |argument: String| {
        let is_value = std::mem::replace(&mut follows_secret_option, is_secret_option(&argument));
        match argument.split_once('=') {
            _ if is_value && !argument.starts_with("--") => MASK.to_owned(),
            Some((name, _)) if name.chars().all(is_name) && is_secret_name(name) => format!("{name}={MASK}"),
            _ => mask_text(&argument),
        }
    };
    arguments.into_iter().map(mask).collect()
}

/// The same for a command line that is one string, such as a process title.
pub fn mask_text(text: &str) -> String {
    let mut masked = String::with_capacity(text.len());
    let mut rest = text;
    while let Some(start) = rest.find(is_name) {
        let end = rest[start..].find(|c| !is_name(c)).map_or(rest.len(), |len| start + len);
        let secret = secret_after(&rest[start..end], &rest[end..]).filter(|secret| !secret.is_empty());
        let kept = secret.clone().map_or(end, |secret| end + secret.start);
        masked.push_str(&rest[..kept]);
        masked.push_str(if secret.is_some() { MASK } else { "" });
        rest = &rest[secret.map_or(end, |secret| end + secret.end)..];
    }
    masked + rest
}

/// Where in `after` the secret is that the word `name` introduces, if it introduces one.
fn secret_after(name: &str, after: &str) -> Option<std::ops::Range<usize>> {
    if let Some(address) = after.strip_prefix("://") {
        let authority = address.split(|c: char| c == '/' || c.is_whitespace()).next()?;
        let credentials = &authority[..authority.rfind('@')?];
        return Some(3 + credentials.find(':').map_or(0, |colon| colon + 1)..3 + credentials.len());
    }
    if !after.starts_with(['=', ' ', '\t', ':', '"']) || !is_secret_name(name) {
        return None;
    }
    let (value, ends_value): (_, fn(char) -> bool) = match after.split_at(1) {
        ("=", value) => (value, |c| c.is_whitespace() || c == '&' || c == ';'),
        (" " | "\t", value) if name.starts_with('-') && !value.trim_start().starts_with("--") => {
            (value.trim_start(), char::is_whitespace)
        }
        (":", value) => (value.trim_start(), |c| "'\"\n,}".contains(c)),
        ("\"", value) => (value.strip_prefix(':')?.trim_start(), |c| ",}".contains(c)),
        _ => return None,
    };
    let start = after.len() - value.len();
    let len = match value.chars().next()? {
        quote @ ('"' | '\'') => value[1..].find(quote).map(|inner| inner + 2),
        _ => value.find(ends_value),
    };
    Some(start..start + len.unwrap_or(value.len()))
}

fn is_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || "-_.".contains(c)
}

fn is_secret_option(argument: &str) -> bool {
    argument.starts_with('-') && !argument.contains(['=', ' ']) && is_secret_name(argument)
}

/// Goes by the end of the name, so that `--max-tokens`, `--tokenizer` and `--key-file` are left alone.
fn is_secret_name(name: &str) -> bool {
    const ENDINGS: [&str; 9] =
        ["token", "secret", "password", "passwd", "passphrase", "apikey", "credential", "credentials", "authorization"];
    const LAST_WORDS: [&str; 5] = ["key", "pass", "auth", "bearer", "cookie"];
    let name = name.to_ascii_lowercase();
    let last_word = name.rsplit(['-', '_', '.']).next().unwrap_or_default();
    ENDINGS.iter().any(|ending| name.ends_with(ending)) || LAST_WORDS.contains(&last_word)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn masked(arguments: &[&str]) -> String {
        mask_arguments(arguments.iter().map(|&argument| argument.to_owned())).join("|")
    }

    #[test]
    fn secrets_are_masked_however_they_are_passed() {
        assert_eq!(masked(&["app", "--api-key", "a b", "x"]), "app|--api-key|***|x");
        assert_eq!(masked(&["--password=hunter2", "--hfToken", "t"]), "--password=***|--hfToken|***");
        assert_eq!(masked(&["--password=two words", "DB_PASS=a;b"]), "--password=***|DB_PASS=***");
        assert_eq!(masked(&["env", "AWS_SECRET_ACCESS_KEY=abc", "A=1"]), "env|AWS_SECRET_ACCESS_KEY=***|A=1");
        assert_eq!(masked(&["-H", "Authorization: Bearer abc"]), "-H|Authorization: ***");
        assert_eq!(masked(&["pg://me:p%40ss@db/x?token=t&a=1"]), "pg://me:***@db/x?token=***&a=1");
        assert_eq!(masked(&["https://ghp_abc@example.com/r"]), "https://***@example.com/r");
        assert_eq!(masked(&[r#"{"api_key": "abc", "n": 1}"#]), r#"{"api_key": ***, "n": 1}"#);
        assert_eq!(
            masked(&["-c", "A=1 TOKEN='a b' app --secret s --v; ls"]),
            "-c|A=1 TOKEN=*** app --secret *** --v; ls"
        );
    }

    #[test]
    fn ordinary_arguments_are_untouched() {
        let plain =
            ["--max-tokens", "5", "--tokenizer=gpt2", "--key-file", "k.pem", "http://h:80/a@b", "token é", "--no-auth"];
        assert_eq!(masked(&plain), plain.join("|"));
        assert_eq!(masked(&["--no-auth", "--port", "80"]), "--no-auth|--port|80");
    }
}
