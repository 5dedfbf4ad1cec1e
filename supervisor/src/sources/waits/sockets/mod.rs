//! Sockets' addresses and peers, by inode.

pub mod address;
mod diag;

use std::ffi::CString;
use std::os::unix::ffi::OsStringExt;
use std::time::{Duration, Instant};

use forkline_tracer::proc::Dir;
use rustc_hash::FxHashMap;

use self::diag::InternetSocket;
use crate::sources::budget::Budget;

const MAX_KNOWN: usize = 8192;
/// A socket that may yet be connected or accepted is looked up again after this long, and then less and less often.
const FIRST_RETRY: Duration = Duration::from_millis(5);
const LAST_RETRY: Duration = Duration::from_secs(5);

/// All of it is empty for a socket of another family or network namespace.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Socket {
    /// Whether it takes clients or datagrams from anyone.
    pub is_listener: bool,
    pub address: String,
    /// The inode of the other end, or 0.
    pub peer: u64,
    /// For a Unix peer that has none, the address that it connected to.
    pub peer_address: String,
}

struct Known {
    socket: Socket,
    first_seen: Instant,
    /// `None` if it will not change.
    retry: Option<Instant>,
}

#[derive(Default)]
pub struct Sockets {
    known: FxHashMap<u64, Known>,
    /// By protocol.
    tables: FxHashMap<i32, Table>,
}

/// All the internet sockets of one protocol.
struct Table {
    time: Instant,
    by_inode: FxHashMap<u64, (InternetSocket, u64)>,
}

impl Sockets {
    /// The socket that was descriptor `fd` of `dir` at `now`. `None` if it is not known and the budget is spent.
    pub fn find(&mut self, inode: u64, dir: &Dir, fd: u32, now: Instant, budget: &mut Budget) -> Option<Socket> {
        let known = self.known.get(&inode);
        if let Some(known) = known.filter(|known| known.retry.is_none_or(|retry| now < retry)) {
            return Some(known.socket.clone());
        }
        let first_seen = known.map_or(now, |known| known.first_seen);
        let Some((socket, is_settled)) = budget.run(|| self.look_up(inode, dir, fd, now).unwrap_or_default()) else {
            return self.known.get(&inode).map(|known| known.socket.clone());
        };
        if self.known.len() >= MAX_KNOWN {
            self.known.clear();
        }
        let retry = (!is_settled).then(|| now + (now - first_seen).clamp(FIRST_RETRY, LAST_RETRY));
        self.known.insert(inode, Known { socket: socket.clone(), first_seen, retry });
        Some(socket)
    }

    /// Also says whether it will stay as it is.
    fn look_up(&mut self, inode: u64, dir: &Dir, fd: u32, now: Instant) -> Option<(Socket, bool)> {
        match protocol_name(dir, fd)?.as_slice() {
            [b'U', b'N', b'I', b'X', ..] => unix(inode),
            b"TCP" | b"TCPv6" | b"MPTCP" | b"MPTCPv6" => self.internet(libc::IPPROTO_TCP, inode, now),
            b"UDP" | b"UDPv6" => self.internet(libc::IPPROTO_UDP, inode, now),
            _ => Some((Socket::default(), true)),
        }
    }

    fn internet(&mut self, protocol: i32, inode: u64, now: Instant) -> Option<(Socket, bool)> {
        let is_final = |(socket, peer): &(InternetSocket, u64)| is_settled(protocol, socket, *peer);
        let will_do = |table: &Table| table.time >= now || table.by_inode.get(&inode).is_some_and(is_final);
        if !self.tables.get(&protocol).is_some_and(will_do) {
            self.tables.insert(protocol, Table::read(protocol));
        }
        let found @ (socket, peer) = self.tables.get(&protocol)?.by_inode.get(&inode)?;
        let is_listener = socket.remote.port() == 0;
        let peer_address = if is_listener { String::new() } else { socket.remote.to_string() };
        Some((Socket { is_listener, address: socket.local.to_string(), peer: *peer, peer_address }, is_final(found)))
    }
}

/// A datagram socket may yet be connected, and a local peer may yet be accepted.
fn is_settled(protocol: i32, InternetSocket { local, remote, .. }: &InternetSocket, peer: u64) -> bool {
    let is_local = remote.ip().is_loopback() || remote.ip() == local.ip();
    if remote.port() == 0 { protocol == libc::IPPROTO_TCP } else { peer != 0 || !is_local }
}

impl Table {
    fn read(protocol: i32) -> Self {
        let (time, sockets) = (Instant::now(), diag::internet_sockets(protocol));
        let inodes = FxHashMap::from_iter(sockets.iter().map(|it| ((it.local, it.remote), it.inode)));
        let with_peer = |socket: InternetSocket| {
            let peer = inodes.get(&(socket.remote, socket.local)).copied().unwrap_or(0);
            (socket.inode, (socket, peer))
        };
        Self { time, by_inode: sockets.into_iter().map(with_peer).collect() }
    }
}

fn unix(inode: u64) -> Option<(Socket, bool)> {
    let diag::UnixSocket { is_listener, address, peer } = diag::unix_socket(inode)?;
    let of_peer = (peer != 0).then(|| diag::unix_socket(peer)).flatten().map(|peer| peer.address);
    let peer_address = of_peer.filter(|address| !address.is_empty()).unwrap_or_else(|| address.clone());
    let is_settled = peer != 0 || (is_listener && !address.is_empty());
    Some((Socket { is_listener, address, peer, peer_address }, is_settled))
}

fn protocol_name(dir: &Dir, fd: u32) -> Option<Vec<u8>> {
    let path = CString::new(dir.path(&format!("fd/{fd}")).into_os_string().into_vec()).ok()?;
    let mut name = [0u8; 32];
    // SAFETY: both strings end in a NUL, and the call writes no more than the buffer's length.
    let len = unsafe {
        libc::getxattr(path.as_ptr(), c"system.sockprotoname".as_ptr(), name.as_mut_ptr().cast(), name.len())
    };
    Some(name.get(..usize::try_from(len).ok()?)?.split(|&byte| byte == 0).next()?.to_vec())
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};
    use std::os::fd::AsRawFd;
    use std::os::unix::net::{UnixListener, UnixStream};

    use super::*;

    fn find(socket: &impl AsRawFd) -> (u64, Socket) {
        let (dir, fd) = (Dir::of(nix::unistd::getpid()), socket.as_raw_fd() as u32);
        let inode = dir.open_file(fd).unwrap().id.inode;
        (inode, Sockets::default().find(inode, &dir, fd, Instant::now(), &mut Budget::unlimited()).unwrap())
    }

    #[test]
    fn tcp_sockets_on_loopback_know_their_peers() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let (client, server) = (TcpStream::connect(&address).unwrap(), listener.accept().unwrap().0);
        let ((_, listener), (_, client), (server, _)) = (find(&listener), find(&client), find(&server));
        assert_eq!((listener.is_listener, &listener.address), (true, &address));
        assert_eq!((client.is_listener, client.peer, client.peer_address), (false, server, address));
    }

    #[test]
    fn both_ends_of_a_unix_connection_are_named_after_the_listener() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("socket").display().to_string();
        let listener = UnixListener::bind(&path).unwrap();
        let (client, server) = (UnixStream::connect(&path).unwrap(), listener.accept().unwrap().0);
        let (client, server) = (find(&client), find(&server));
        assert_eq!((client.1.peer, server.1.peer), (server.0, client.0));
        assert_eq!([&client.1.peer_address, &server.1.peer_address], [&path; 2]);
        assert!(find(&listener).1.is_listener);
    }
}
