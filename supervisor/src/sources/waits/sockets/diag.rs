//! Asks the kernel about sockets over `sock_diag`, which needs no privilege and sees our network namespace.

use std::net::SocketAddr;
use std::os::fd::{AsRawFd, OwnedFd};

use nix::sys::socket::{AddressFamily, MsgFlags, SockFlag, SockProtocol, SockType, recv, send, socket};

use super::address;

const SOCK_DIAG_BY_FAMILY: u16 = 20;
const HEADER_BYTES: usize = size_of::<libc::nlmsghdr>();
const TCP_TIME_WAIT: u32 = 6;
const TCP_LISTEN: u8 = 10;
const UDIAG_SHOW_NAME: u32 = 1;
const UDIAG_SHOW_PEER: u32 = 4;
const UNIX_DIAG_NAME: u16 = 0;
const UNIX_DIAG_PEER: u16 = 2;
/// The kernel puts no more than this in one datagram.
const DUMP_REPLY_BYTES: usize = 32 * 1024;
const SINGLE_REPLY_BYTES: usize = 512;
/// The sizes of the kernel's structs.
const UNIX_DIAG_MSG_BYTES: usize = 16;
const INET_DIAG_MSG_BYTES: usize = 72;
const INET_DIAG_SOCKID_BYTES: usize = 48;

pub struct UnixSocket {
    pub is_listener: bool,
    pub address: String,
    /// 0 if there is none, or it has yet to be accepted.
    pub peer: u64,
}

pub struct InternetSocket {
    pub inode: u64,
    pub local: SocketAddr,
    /// Its port is 0 if the socket is not connected.
    pub remote: SocketAddr,
}

pub fn unix_socket(inode: u64) -> Option<UnixSocket> {
    // A `unix_diag_req`, for any state and with no cookie.
    let fields = [!0, u32::try_from(inode).ok()?, UDIAG_SHOW_NAME | UDIAG_SHOW_PEER, !0, !0];
    let request = [&[libc::AF_UNIX as u8, 0, 0, 0], fields.map(u32::to_ne_bytes).as_flattened()].concat();
    let mut found = None;
    ask(&request, false, |reply| found = parse_unix(reply))?;
    found
}

/// A `unix_diag_msg`, and its attributes.
fn parse_unix(reply: &[u8]) -> Option<UnixSocket> {
    let (&[_, socket_type, state, ..], mut rest) = reply.split_first_chunk::<UNIX_DIAG_MSG_BYTES>()?;
    let (mut address, mut peer) = (String::new(), None);
    while let Some(&[len_0, len_1, kind_0, kind_1]) = rest.first_chunk() {
        let len = usize::from(u16::from_ne_bytes([len_0, len_1]));
        let value = rest.get(4..len)?;
        match u16::from_ne_bytes([kind_0, kind_1]) {
            UNIX_DIAG_NAME => address = address::from_unix_path(value),
            UNIX_DIAG_PEER => peer = Some(u32::from_ne_bytes(*value.first_chunk()?)),
            _ => {}
        }
        rest = rest.get(len.next_multiple_of(4)..).unwrap_or_default();
    }
    let is_listener = state == TCP_LISTEN || (i32::from(socket_type) == libc::SOCK_DGRAM && peer.is_none());
    Some(UnixSocket { is_listener, address, peer: peer.unwrap_or(0).into() })
}

/// All of one protocol. The kernel finds a single one only by its addresses.
pub fn internet_sockets(protocol: i32) -> Vec<InternetSocket> {
    let mut sockets = Vec::new();
    for family in [libc::AF_INET, libc::AF_INET6] {
        // An `inet_diag_req_v2`.
        let states = !(1u32 << TCP_TIME_WAIT);
        let request =
            [&[family as u8, protocol as u8, 0, 0][..], &states.to_ne_bytes(), &[0; INET_DIAG_SOCKID_BYTES]].concat();
        ask(&request, true, |reply| sockets.extend(parse_internet(reply)));
    }
    sockets
}

/// An `inet_diag_msg`: the family at 0, the ports at 4 and 6, the addresses at 8 and 24, and the inode last.
fn parse_internet(reply: &[u8]) -> Option<InternetSocket> {
    let reply = reply.first_chunk::<INET_DIAG_MSG_BYTES>()?;
    let local = address::internet(reply[0].into(), &reply[8..], [reply[4], reply[5]])?;
    let remote = address::internet(reply[0].into(), &reply[24..], [reply[6], reply[7]])?;
    Some(InternetSocket { inode: u32::from_ne_bytes(*reply.last_chunk()?).into(), local, remote })
}

fn open() -> Option<OwnedFd> {
    socket(AddressFamily::Netlink, SockType::Datagram, SockFlag::SOCK_CLOEXEC, SockProtocol::NetlinkSockDiag).ok()
}

/// Passes each reply to `take`. The kernel has made a reply by the time that it is asked for, so this never waits.
fn ask(request: &[u8], is_dump: bool, mut take: impl FnMut(&[u8])) -> Option<()> {
    let flags = (libc::NLM_F_REQUEST | if is_dump { libc::NLM_F_DUMP } else { 0 }) as u16;
    let len = (HEADER_BYTES + request.len()) as u32;
    let message =
        [&len.to_ne_bytes()[..], &SOCK_DIAG_BY_FAMILY.to_ne_bytes(), &flags.to_ne_bytes(), &[0; 8], request].concat();
    let netlink = open()?;
    let mut buffer = vec![0; if is_dump { DUMP_REPLY_BYTES } else { SINGLE_REPLY_BYTES }];
    send(netlink.as_raw_fd(), &message, MsgFlags::empty()).ok()?;
    loop {
        let len = recv(netlink.as_raw_fd(), &mut buffer, MsgFlags::MSG_DONTWAIT).ok().filter(|&len| len > 0)?;
        let mut rest = buffer.get(..len)?;
        while let Some(&[a, b, c, d, kind_0, kind_1]) = rest.first_chunk() {
            if u16::from_ne_bytes([kind_0, kind_1]) != SOCK_DIAG_BY_FAMILY {
                return Some(());
            }
            let len = u32::from_ne_bytes([a, b, c, d]) as usize;
            take(rest.get(HEADER_BYTES..len)?);
            rest = rest.get(len.next_multiple_of(4)..).unwrap_or_default();
        }
        if !is_dump {
            return Some(());
        }
    }
}
