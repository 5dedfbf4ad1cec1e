//! Which names of options, variables, fields and headers stand for a secret.

use super::lazy::{Pattern, WordSet};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Secret,
    /// Such as `key`, which as often takes a file, a mode or a column.
    Ambiguous,
    /// Its value has spaces and fields of its own.
    Header,
    /// It is a secret only in the query of a URL.
    QueryParameter,
}

/// Longer runs of name characters are data.
const MAX_NAME_BYTES: usize = 128;

/// The ends of names, without separators, so that `PGPASSWORD`, `apiKey` and `api-key` all match. The first wins.
static ENDINGS: [(Kind, WordSet); 3] = [
    (Kind::Header, WordSet::new("authorization cookie")),
    (
        Kind::Secret,
        WordSet::new(
            "password passwords passwd passwort pword passphrase passcode pwd secret secretid token apitokens \
             authtokens accesstokens apikey apikeys accesskey accesskeyid secretkey secretkeys authkey accountkey \
             requirepass masterauth storepass keypass sshpass mnemonic seedphrase sessionid sessid",
        ),
    ),
    (Kind::Ambiguous, WordSet::new("key pass auth credential credentials creds secrets cookies signature bearer")),
];

/// Words that count only as the whole last word of a name: `spin` and `compat` are no secrets.
static LAST_WORDS: [(Kind, WordSet); 3] = [
    (Kind::Secret, WordSet::new("pw pswd psw psk jwt otp totp")),
    (Kind::Ambiguous, WordSet::new("pat pin sas salt pepper")),
    (Kind::QueryParameter, WordSet::new("sig code session sid ticket hmac")),
];

/// Words that count anywhere in a name, as in `SECRET_KEY_BASE`, unless its last word [`DESCRIBES`] the secret.
static ANYWHERE: WordSet = WordSet::new("password passwd passphrase secret apikey apitoken authtoken accesstoken");
static DESCRIBES: WordSet = WordSet::new(
    "file files filename path dir directory folder fd stdin env var variable name names id ids arn ref url uri \
     endpoint host port user username type kind mode method format provider backend store manager engine source \
     command cmd helper program prompt length len size min max count limit policy ttl timeout expiry lifetime days age \
     version header field label prefix namespace region project required enabled disabled auth \
     authentication encryption algorithm rotation reset check scan scanning",
);

/// Words that are dropped from the end of a name, as in `HF_TOKEN_READ` and `API_KEY_2`.
static VARIANTS: WordSet = WordSet::new(
    "prod production dev development staging stage test live ci old new primary secondary backup admin read write ro \
     rw value val string str text data content plain raw hex b64 base64 base v",
);

/// What makes `token`, `key` or `pass` mean something else, when it comes just before.
static OTHER_MEANINGS: [(&str, WordSet); 3] = [
    (
        "token",
        WordSet::new(
            "bos eos eot eod pad unk sep cls mask stop start end special image placeholder per max min num first last",
        ),
    ),
    (
        "key",
        WordSet::new(
            "public pub host sort order group join merge index partition primary foreign unique row column shard \
             routing cache object s3 tag label text input output target source data dataset json metric prompt answer \
             content config parameter idempotency hot short mon don tur hoc whis joc recv",
        ),
    ),
    ("pass", WordSet::new("by com sur ask low high band multi single one two first second sub render r print")),
];

/// An option that begins with one of these takes no value, as `--no-password` does not.
static SWITCH_VERBS: WordSet =
    WordSet::new("no ask prompt skip with without enable disable allow show print hide reset generate ignore");

/// What an [`Kind::Ambiguous`] name may have in the clear: a mode, small numbers, a path or a file's name.
static PLAIN_VALUE: Pattern = Pattern::new(
    r"(?x)^(?:
        (?i:yes|no|on|off|auto|default|basic|digest|bearer|token|password|oauth2?|oidc|ldap|trust|md5|name|value|id)
      | lambda | len | str | int | float
      | \d{1,3}(?:[.,-]\d{1,3})*[a-z]{0,2}
      | (?:~|\.\.?|\$\{?\w+\}?|/[a-z_]+)/[\w./-]* | /[a-z]+
      | [\w./-]+\.(?:pem|key|crt|pub|der|p12|pfx|jks|gpg|asc|sig|json|ya?ml|toml|ini|cfg|conf|env|txt|csv)
    )$",
);

/// A prefilter: every word in the tables above contains one of these stems, and most names contain none.
fn has_stem(name: &[u8]) -> bool {
    static STEMS: WordSet = WordSet::new(
        "pas psw psk sec tok key aut cre coo sig bea ses mne phr jwt otp pat pin sas sal pep cod sid tic hma",
    );
    name.windows(3).any(|window| STEMS.contains(&[0, 1, 2].map(|at| window[at].to_ascii_lowercase())))
        || name.windows(2).any(|window| window.eq_ignore_ascii_case(b"pw"))
}

/// The words of a name in lower case, split at punctuation and at the capitals of `camelCase`.
fn words(name: &[u8]) -> Vec<Vec<u8>> {
    let is_same_word = |a: &u8, b: &u8| a.is_ascii_uppercase() || !b.is_ascii_uppercase();
    let words = name.split(|byte| !byte.is_ascii_alphanumeric()).flat_map(|part| part.chunk_by(is_same_word));
    words.map(<[u8]>::to_ascii_lowercase).collect()
}

fn without_number(word: &[u8]) -> &[u8] {
    &word[..word.iter().rposition(|byte| !byte.is_ascii_digit()).map_or(0, |last| last + 1)]
}

pub fn kind(name: &[u8]) -> Option<Kind> {
    if name.len() > MAX_NAME_BYTES || !has_stem(name) {
        return None;
    }
    let all = words(name);
    let is_variant = |word: &Vec<u8>| {
        let stem = without_number(word);
        stem.is_empty() || VARIANTS.contains(word) || VARIANTS.contains(stem)
    };
    let (last, earlier) = all[..=all.iter().rposition(|word| !is_variant(word))?].split_last()?;
    let last = without_number(last);
    if has_other_meaning(earlier.last().map_or(&[], Vec::as_slice), last) {
        return None;
    }
    let glued = [&earlier.concat(), last].concat();
    let is_ending = |endings: &WordSet| (0..glued.len()).any(|at| endings.contains(&glued[at..]));
    let by_ending = ENDINGS.iter().find(|(_, endings)| is_ending(endings));
    if let Some((kind, _)) = by_ending.or_else(|| LAST_WORDS.iter().find(|(_, words)| words.contains(last))) {
        return Some(*kind);
    }
    let has_secret_word = earlier.iter().any(|word| ANYWHERE.contains(word))
        || earlier.windows(2).any(|pair| ANYWHERE.contains(&pair.concat()));
    (has_secret_word && !DESCRIBES.contains(last)).then_some(Kind::Ambiguous)
}

fn has_other_meaning(previous: &[u8], last: &[u8]) -> bool {
    OTHER_MEANINGS.iter().any(|(ending, qualifiers)| match last.strip_suffix(ending.as_bytes()) {
        Some([]) => qualifiers.contains(previous),
        Some(glued_qualifier) => qualifiers.contains(glued_qualifier),
        None => false,
    })
}

pub fn is_switch(option: &[u8]) -> bool {
    words(option).first().is_some_and(|first| SWITCH_VERBS.contains(first))
}

/// Whether this value is plainly no secret, in spite of its name.
pub fn is_harmless(name: &[u8], kind: Kind, value: &[u8]) -> bool {
    let is_constant = ["true", "false", "none", "null"].iter().any(|word| value.eq_ignore_ascii_case(word.as_bytes()));
    let is_working_directory = matches!(name, b"PWD" | b"OLDPWD") && matches!(value, [b'/' | b'$', ..]);
    is_constant || is_working_directory || (kind == Kind::Ambiguous && PLAIN_VALUE.regex().is_match(value))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_word_in_the_tables_is_missed_by_the_prefilter() {
        let tables = ENDINGS.iter().chain(&LAST_WORDS).map(|(_, words)| words).chain([&ANYWHERE]);
        for word in tables.flat_map(WordSet::words) {
            assert!(has_stem(word), "{}", word.escape_ascii());
        }
    }
}
