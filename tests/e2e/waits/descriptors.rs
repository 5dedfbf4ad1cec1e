//! The pipes, sockets and GILs that a recording notes for each process, and the objects of its samples.

use forkline_formats::model::{Descriptor, ObjectKind};
use forkline_formats::{Process, Recording};

use crate::support::{Lab, wait_until};

fn processes(lab: &Lab) -> Vec<Process> {
    Recording::open(&lab.path("run.forkline")).iter().flat_map(|it| it.tree().iter()).cloned().collect()
}

fn held(process: &Process) -> impl Iterator<Item = &Descriptor> {
    process.descriptors.iter().filter(|it| it.until.is_none()).map(|it| &it.descriptor)
}

#[test]
fn both_ends_of_a_pipe_are_known_however_brief_the_programs() {
    let lab = Lab::new().unprivileged();
    lab.sh("forkline profile -o run sh -c 'seq 1 | cat' </dev/null >/dev/null 2>&1").ok();
    let ends = |name: &str| {
        let process = processes(&lab).into_iter().find(|it| it.images.last().unwrap().program.name() == name).unwrap();
        Vec::from_iter(process.descriptors.iter().map(|it| it.descriptor.clone()))
    };
    let (of_seq, of_cat) = (ends("seq"), ends("cat"));
    let mut readers = of_cat.iter().filter(|it| it.kind == ObjectKind::Pipe && it.can_read && !it.can_write);
    let has_writer = |it: &Descriptor| of_seq.contains(&Descriptor { can_read: false, can_write: true, ..it.clone() });
    assert!(readers.any(has_writer), "{of_seq:?} {of_cat:?}");
}

#[test]
fn sockets_are_noted_with_their_peers_until_they_are_closed() {
    let lab = Lab::new();
    let script = "import socket\n\
                  listener = socket.create_server(('127.0.0.1', 0))\n\
                  client = socket.create_connection(listener.getsockname()); server = listener.accept()\n\
                  print('%s:%d' % listener.getsockname(), flush=True)\n\
                  input(); listener.close(); input()";
    let mut job = lab.start(&format!("exec forkline profile -o run python -c \"{script}\""));
    let address = job.line();
    let is_listener = |it: &Descriptor| it.kind == ObjectKind::Listener && it.address == address;
    let has_pair = |process: &Process| {
        let is_peer_of =
            |server: &Descriptor| held(process).any(|it| (it.inode, it.peer) == (server.peer, server.inode));
        held(process).any(|it| it.address == address && is_peer_of(it))
    };
    wait_until("the sockets are noted", || processes(&lab).iter().any(|it| has_pair(it) && held(it).any(is_listener)));
    job.send("\n");
    wait_until("the listener has gone", || processes(&lab).iter().any(|it| has_pair(it) && !held(it).any(is_listener)));
    wait_until("the GIL is noted", || processes(&lab).iter().any(|process| process.gils.len() == 1));
    job.send("\n");
    job.finish().ok();
}

#[test]
fn a_sample_names_what_a_program_without_hooks_waits_on() {
    let lab = Lab::new().with_build("gets_stuck", "gcc -static", "stuck").unprivileged();
    let job = lab.start("exec forkline profile -o run ./stuck fifo");
    let path = lab.path("fifo").display().to_string();
    wait_until("`why` names the FIFO", || lab.sh("forkline why --json run").stdout.contains(&path));
    job.signal(nix::sys::signal::Signal::SIGTERM);
    job.finish();
}
