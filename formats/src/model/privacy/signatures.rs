//! Secrets that can be told by their own format, or by that of the text around them.

use std::ops::Range;

use memchr::memmem;

use super::lazy::{Pattern, WordSet};

struct Signature {
    /// The pattern is compiled and run only on a line that has one of these words.
    triggers: WordSet,
    /// Each group that takes part in a match is a secret. An alternative with no group is an exception.
    pattern: Pattern,
}

const fn signature(triggers: &'static str, pattern: &'static str) -> Signature {
    Signature { triggers: WordSet::new(triggers), pattern: Pattern::new(pattern) }
}

/// A token's prefix stays, since it says what the token was for.
static SIGNATURES: [Signature; 27] = [
    // Model hubs and inference services.
    signature("hf_ api_org_ r8_ gsk_", r"\b(?:hf|api_org|r8|gsk)_([A-Za-z0-9]{20,})"),
    signature("sk-", r"(?:^|[^\w-])sk-((?:proj|ant|or|svcacct|admin|lf)-[\w-]{12,}|[A-Za-z0-9_]{16}[\w-]*)"),
    signature("xai- pplx- nvapi- tvly-", r"\b(?:xai|pplx|nvapi|tvly)-([\w-]{30,})"),
    signature("wandb_v1_ lsv2_ pcsk_ dapi", r"\b(?:wandb_v1|lsv2|pcsk)_(\w{20,})|\bdapi([0-9a-f]{32})"),
    // Code hosts and package registries.
    signature("ghp_ gho_ ghu_ ghs_ ghr_ github_pat_", r"\b(?:gh[pousr]|github_pat)_(\w{16,})"),
    signature("glpat- gldt- glrt- glptt- glcbt- glsa_", r"\b(?:gl(?:pat|dt|rt|ptt|cbt)-|glsa_)([\w.-]{16,})"),
    signature("pypi- npm_", r"\bpypi-(Ag[\w-]{16,}|\w{24}[\w-]*)|\bnpm_([A-Za-z0-9]{24,})"),
    signature("dckr_ rubygems_ ATATT ATBB AKCp", r"\b(?:dckr_[po]at_|rubygems_|ATATT|ATBB|AKCp)([\w=-]{20,})"),
    // Clouds.
    signature("AKIA ASIA", r"\b(?:AKIA|ASIA)([A-Z0-9]{16,})"),
    signature("AIza ya29. GOCSPX-", r"\b(?:AIza|ya29\.|GOCSPX-)([\w.-]{20,})"),
    signature("_v1_ hvs. hvb. tskey- dp.", r"\b(?:do[por]_v1_|hv[sb]\.|tskey-|dp\.(?:st|pt)\.)([\w.-]{20,})"),
    // Chat, mail and payments.
    signature("xox xapp-", r"\b(?:xox[a-z]|xapp)-([\w-]{10,})"),
    signature("k_live_ k_test_ whsec_", r"\b(?:[sr]k_(?:live|test)|whsec)_(\w{10,})"),
    signature("shpat_ shpss_ sntrys_ lin_api_ PMAK-", r"\b(?:shpat_|shpss_|sntrys_|lin_api_|PMAK-)([\w=+/-]{20,})"),
    signature("SG. :AA", r"\bSG\.([\w-]{16,}\.[\w-]{16,})|\d{6}:(AA[\w-]{30,})"),
    signature(
        "hooks.slack.com /api/webhooks/ webhook.office.com hooks.zapier.com api.telegram.org",
        r"(?x)(?: hooks\.slack\.com/\w+/ | /api/webhooks/ | webhook\.office\.com/\w+/ | hooks\.zapier\.com/hooks/
                | api\.telegram\.org/bot ) ([\w/@:-]+)",
    ),
    // JSON Web Tokens, private keys and password hashes.
    signature("eyJ", r"\b(eyJ[\w-]{8,}\.[\w.-]{8,})"),
    signature("PRIVATE", r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----([^\x00]*?)(?:-----END|\x00|$)"),
    signature("AGE-SECRET-KEY- LS0tLS1CRUdJT", r"AGE-SECRET-KEY-(\w+)|(LS0tLS1CRUdJT[\w+/=]+)"),
    signature("$2a$ $2b$ $2y$ $5$ $6$ $y$ $argon2", r"\$(?:2[aby]|[56y]|argon2\w+)\$([\w./$=,+]{16,})"),
    signature("Bearer bearer", r"\b[Bb]earer +([\w.~+/=-]{6,})"),
    // A URL's password, which may have a `/` or an `@` in it. A port or an image's tag is none.
    signature(
        "://",
        r#"(?x) ://[\w.-]*:\d{1,5}[/?,;\\"'] | ://[\w.-]+:[\w.-]+@sha256:
              | ://([\w.~%-]+):(?:x-oauth-basic)?@
              | ://[^\s\x00/:\["']*:( (?:[^\s\x00@:]|:+[^\s\x00@:/])* :* (?:@[^\s\x00/@?,"']*)* )@
              | (?:http|redis)s?://([\w.~%+=-]+)@[\w.-]+(?::\d+)?(?:[^\w.:-]|$)"#,
    ),
    // A password in an address with no scheme, as in a proxy's or a Go DSN.
    signature(
        "@",
        r#"(?x) (?:^|[\s\x00="'])
                (?: (?:mailto|npm|jsr|sip): | [\w.-]+:[\w.-]+@sha256: | [\w.-]+:([^\s\x00/:@"']+)@[A-Za-z\d] )"#,
    ),
    signature("jdbc:oracle:", r"jdbc:oracle:\w+:\w+/([^\s\x00@]+)@"),
    // SQL, and a line of .netrc.
    signature(
        "IDENTIFIED identified PASSWORD password",
        r#"(?xi) (?: \bidentified\ (?:with\ \w+\ )?by\ + | (?:\s|=)password(?:\ +|\() )
                 (?: [\\'"]*'([^'\s\x00][^'\x00]*) | \\*"([^"\s\x00][^"\x00]*) )
               | \bidentified\ by\ +(\w[^\s\x00;"']*)
               | \blogin\s+[^\s\x00-]\S*\s+password\s+([^\s\x00"']+)"#,
    ),
    // What a script feeds to a program that reads a password from stdin.
    signature(
        "stdin --with-token chpasswd -S -fd",
        r#"(?x) \b(?:echo|printf)\ +(?:-[ne]+\ +|["']?%s\S*\ +)?(\\?"[^"\x00]*"|'[^'\x00]*'|[^\s\x00|]+)\ *\|\ *
                (?: sudo\ (?:-\w\ )*-k?S | (?:sudo\ )?chpasswd
                  | [^|;&\n\x00]*?(?:password-stdin|passwd\ --stdin|--with-token|passphrase-fd[\ =]0) )"#,
    ),
    signature(
        "<<<",
        r#"(?x) (?:password-stdin|--with-token|chpasswd|sudo\ -S)[^|;&<\n\x00]*<<<\ *
                (\\?"[^"\x00]*"|'[^'\x00]*'|[^\s\x00;&|]+)"#,
    ),
];

pub fn find(line: &[u8]) -> Vec<Range<usize>> {
    let mut secrets = Vec::new();
    for signature in &SIGNATURES {
        if signature.triggers.words().any(|trigger| memmem::find(line, trigger).is_some()) {
            for groups in signature.pattern.regex().captures_iter(line) {
                secrets.extend(groups.iter().skip(1).flatten().map(|group| group.range()));
            }
        }
    }
    secrets
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_pattern_compiles_and_has_a_secret_in_it() {
        assert!(SIGNATURES.iter().all(|signature| signature.pattern.regex().captures_len() > 1));
    }
}
