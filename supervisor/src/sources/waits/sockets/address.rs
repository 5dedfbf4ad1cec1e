//! Socket addresses as text.

use std::net::{IpAddr, SocketAddr};

use forkline_formats::model::text;

/// A path, or `@` and an abstract name.
pub fn from_unix_path(path: &[u8]) -> String {
    match path.split_first() {
        Some((0, name)) => format!("@{}", text::from_bytes(name)),
        _ => text::from_bytes(path.split(|&byte| byte == 0).next().unwrap_or_default()),
    }
}

/// An IPv4 address is the same whether or not it is mapped into IPv6.
pub fn internet(family: i32, address: &[u8], port: [u8; 2]) -> Option<SocketAddr> {
    let address = match family {
        libc::AF_INET => IpAddr::from(*address.first_chunk::<4>()?),
        _ => IpAddr::from(*address.first_chunk::<16>()?).to_canonical(),
    };
    Some(SocketAddr::new(address, u16::from_be_bytes(port)))
}

pub fn from_sockaddr(bytes: &[u8]) -> Option<String> {
    let (family, rest) = bytes.split_first_chunk()?;
    let family = i32::from(u16::from_ne_bytes(*family));
    let address = match family {
        libc::AF_UNIX => return Some(from_unix_path(rest)),
        libc::AF_INET => rest.get(2..)?,
        libc::AF_INET6 => rest.get(6..)?,
        _ => return None,
    };
    Some(internet(family, address, *rest.first_chunk()?)?.to_string())
}
