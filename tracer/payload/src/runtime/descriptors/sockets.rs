//! Gives a socket channels that its peer, in whichever process, will work out too.

use forkline_wire::wait::ObjectKind;

use super::address::Address;
use super::table::{self, Descriptor, Name};
use crate::runtime::identity;
use crate::runtime::links::{self, Class, mix};
use crate::sys::descriptor;

/// Fills in a socket's entry. `called` is the `sockaddr` that it is being connected to, if it is. Returns the channel
/// of the listener that a stream's peer address leads to, or 0.
pub fn learn_socket(fd: i32, called: Option<&[u8]>) -> Option<u64> {
    learn(fd, called, descriptor::is_datagram_socket(fd)?)
}

pub fn learn_accepted(fd: i32) {
    learn(fd, None, false);
}

#[inline(never)]
fn learn(fd: i32, called: Option<&[u8]>, is_datagram: bool) -> Option<u64> {
    let (mut own_buffer, mut peer_buffer) = ([0; _], [0; _]);
    let inode = descriptor::status(fd)?.inode;
    let own_name = descriptor::own_address(fd, &mut own_buffer)?;
    let own = Address::parse(own_name)?;
    let Some(peer_name) = descriptor::peer_address(fd, &mut peer_buffer).or(called) else {
        let incoming = own.listener_channel(is_datagram);
        table::set(fd, Descriptor { kind: ObjectKind::Listener, inode, incoming, outgoing: 0 }, &Name::of(own_name));
        return Some(0);
    };
    let peer = Address::parse(peer_name)?;
    let between = |own, peer| [mix(peer, own), mix(own, peer)];
    let [incoming, outgoing] = match (own, peer) {
        (Address::Unnamed, Address::Unnamed) => {
            [inode, links::get().and_then(|links| links.alias(Class::PairedSocket.key(inode))).unwrap_or(0)]
        }
        _ if is_datagram => [own.listener_channel(true), peer.called_channel(Some(own), true)],
        // A Unix client has no address, so its pid stands in.
        (Address::Unnamed, _) => between(identity::pid().into(), peer.hash()),
        (_, Address::Unnamed) => between(own.hash(), descriptor::peer_pid(fd)?.into()),
        _ => between(own.hash(), peer.hash()),
    };
    let name = Name::of(if peer == Address::Unnamed { own_name } else { peer_name });
    table::set(fd, Descriptor { kind: ObjectKind::Socket, inode, incoming, outgoing }, &name);
    Some(if is_datagram { 0 } else { peer.called_channel(Some(own), false) })
}

/// Each end reads from the channel that is its inode. The aliases are for a process that is handed just one end.
pub fn learn_pair([first, second]: [i32; 2]) -> Option<()> {
    let inodes = [descriptor::status(first)?.inode, descriptor::status(second)?.inode];
    for (fd, inode, peer) in [(first, inodes[0], inodes[1]), (second, inodes[1], inodes[0])] {
        table::set(fd, Descriptor { kind: ObjectKind::Socket, inode, incoming: inode, outgoing: peer }, &Name::EMPTY);
        if let Some(links) = links::get() {
            links.note_alias(Class::PairedSocket.key(inode), peer);
        }
    }
    Some(())
}
