//! The value of `--remote`.

use std::fmt;
use std::str::FromStr;

/// A destination as ssh takes it.
#[derive(Clone)]
pub struct Host(String);

impl Host {
    pub fn destination(&self) -> &str {
        &self.0
    }

    /// Without the user.
    pub fn name(&self) -> &str {
        let rest = without_scheme(&self.0);
        rest.rsplit_once('@').map_or(rest, |(_, name)| name)
    }
}

fn without_scheme(destination: &str) -> &str {
    destination.strip_prefix("ssh://").unwrap_or(destination)
}

impl FromStr for Host {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let host = Self(text.to_owned());
        if without_scheme(text).starts_with('-') || host.name().starts_with('-') {
            return Err("a host's name does not start with `-`; put ssh's options in ~/.ssh/config");
        }
        // An older ssh puts the name into a ProxyCommand as it is, for a shell to read.
        let is_plain = |letter: char| letter.is_alphanumeric() || "@.-_:%+[]".contains(letter);
        if host.name().is_empty() || !without_scheme(text).chars().all(is_plain) {
            return Err("write HOST, USER@HOST or ssh://USER@HOST:PORT, and put ssh's options in ~/.ssh/config");
        }
        Ok(host)
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}
