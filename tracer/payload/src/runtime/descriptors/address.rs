//! A socket's address, reduced to what both ends of a connection agree on.

use crate::runtime::links::mix;

const UNIX: u16 = 1;
const INET: u16 = 2;
const INET6: u16 = 10;
/// The start of an IPv6 address that stands for an IPv4 one.
const MAPPED: u128 = 0xffff << 32;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Address {
    /// That of a Unix socket which was never bound.
    Unnamed,
    /// A hash of a Unix socket's name.
    Unix(u64),
    Inet {
        host: u128,
        port: u16,
    },
}

impl Address {
    /// Reads a `sockaddr`. Returns `None` for any other family.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let hash = |hash, byte: &u8| mix(hash, (*byte).into());
        let (family, rest) = bytes.split_first_chunk()?;
        let host = match (u16::from_ne_bytes(*family), rest) {
            (UNIX, []) => return Some(Self::Unnamed),
            (UNIX, [0, ..]) => return Some(Self::Unix(rest.iter().fold(0, hash))),
            (UNIX, _) => return Some(Self::Unix(rest.iter().take_while(|&&byte| byte != 0).fold(0, hash))),
            (INET, _) => MAPPED | u128::from(u32::from_be_bytes(*rest.get(2..)?.first_chunk()?)),
            (INET6, _) => u128::from_be_bytes(*rest.get(6..)?.first_chunk()?),
            _ => return None,
        };
        Some(Self::Inet { host, port: u16::from_be_bytes(*rest.first_chunk()?) })
    }

    pub(super) fn hash(self) -> u64 {
        match self {
            Self::Unnamed => 0,
            Self::Unix(hash) => hash,
            Self::Inet { host, port } => mix(mix((host >> 64) as u64, host as u64), port.into()),
        }
    }

    /// The channel of clients or datagrams for a socket that is bound here. The host is left out, since a listener
    /// may take any.
    pub(super) fn listener_channel(self, is_datagram: bool) -> u64 {
        match self {
            Self::Inet { port, .. } => mix(port.into(), is_datagram.into()),
            other => other.hash(),
        }
    }

    /// The channel that a caller of this address reaches, or 0 if it is on another machine. `from` is the caller's own.
    pub fn called_channel(self, from: Option<Self>, is_datagram: bool) -> u64 {
        let is_local = match (self, from) {
            (Self::Inet { host, .. }, Some(Self::Inet { host: own, .. })) if host == own => true,
            // `::`, `::1`, 0.0.0.0 and 127.0.0.0/8
            (Self::Inet { host, .. }, _) => host <= 1 || host == MAPPED || host >> 24 == MAPPED >> 24 | 127,
            _ => true,
        };
        if is_local { self.listener_channel(is_datagram) } else { 0 }
    }
}
