//! Reads the waits of threads of this process.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::mpsc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use forkline_formats::model::{Blocked, ObjectKind, WaitObject};
use forkline_tracer::Pid;
use forkline_tracer::proc::Dir;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags};
use nix::sys::eventfd::EventFd;
use nix::sys::select::{FdSet, select};
use nix::sys::stat::{Mode, fstat, stat};
use nix::unistd::{getpid, gettid, mkfifo};

use super::{BlockedAt, Effort, Look, ThreadIds, WaitReader, WaitTools};

fn start(work: impl FnOnce() + Send + 'static) -> (Pid, JoinHandle<()>) {
    let (sender, tid) = mpsc::channel();
    let thread = std::thread::spawn(move || {
        sender.send(gettid()).unwrap();
        work();
    });
    (tid.recv().unwrap(), thread)
}

/// Waits until the thread is seen to wait on just these, and ends that wait with `release`.
#[track_caller]
fn check(work: impl FnOnce() + Send + 'static, objects: &[WaitObject], release: impl FnOnce()) -> Blocked {
    let ((tid, thread), began) = (start(work), Instant::now());
    let ids = ThreadIds { pid: getpid(), tid, inner_pid: std::process::id(), inner_tid: tid.as_raw() as u32 };
    let read = || {
        let (call, mut tools) = (BlockedAt::read(&Dir::of(tid))?.call?, WaitTools::unlimited());
        Some(
            WaitReader::default()
                .read(&call, &mut Look::new(ids, Effort::Careful, &mut tools, None))?
                .into_blocked(Some),
        )
    };
    loop {
        match read() {
            Some(blocked) if blocked.objects == objects => {
                release();
                thread.join().unwrap();
                return blocked;
            }
            other => assert!(began.elapsed() < Duration::from_secs(30), "{other:?} is not {objects:?}"),
        }
        std::thread::sleep(Duration::from_millis(1));
    }
}

fn object(kind: ObjectKind, file: impl AsFd, name: &str) -> WaitObject {
    WaitObject { name: name.to_owned(), ..WaitObject::new(kind, fstat(file).unwrap().st_ino) }
}

#[test]
fn a_full_pipe_is_waited_on_for_room() {
    let (mut reader, mut writer) = std::io::pipe().unwrap();
    let pipe = WaitObject { is_for_room: true, ..object(ObjectKind::Pipe, &reader, "") };
    let write = move || writer.write_all(&vec![0; 1 << 21]).unwrap();
    assert!(!check(write, &[pipe], || reader.read_exact(&mut vec![0; 1 << 21]).unwrap()).is_timed);
}

#[test]
fn a_fifo_and_a_listener_have_their_paths() {
    let folder = tempfile::tempdir().unwrap();
    let [fifo, socket] = ["fifo", "socket"].map(|name| folder.path().join(name).display().to_string());
    mkfifo(&*fifo, Mode::S_IRWXU).unwrap();
    let both_ends = || File::options().read(true).write(true).open(&fifo).unwrap();
    let path = fifo.clone();
    let expected = WaitObject { name: path.clone(), ..WaitObject::new(ObjectKind::Pipe, stat(&*path).unwrap().st_ino) };
    check(move || drop(File::open(path)), &[expected], || drop(both_ends()));

    let listener = UnixListener::bind(&socket).unwrap();
    let expected = object(ObjectKind::Listener, &listener, &socket);
    check(move || drop(listener.accept()), &[expected], || drop(UnixStream::connect(&socket)));
}

#[test]
fn each_kind_of_poll_has_its_descriptors_and_its_timeout() {
    for (kind, is_timed) in [("poll", true), ("poll", false), ("select", false), ("epoll", true), ("epoll", false)] {
        let ((reader, mut writer), event) = (std::io::pipe().unwrap(), EventFd::new().unwrap());
        let mut expected = [object(ObjectKind::Pipe, &reader, ""), WaitObject::new(ObjectKind::EventFd, 0)];
        let is_swapped = reader.as_raw_fd() > event.as_raw_fd();
        expected.rotate_left(is_swapped.into());
        let wait = move || {
            let mut fds = [reader.as_fd(), event.as_fd()];
            fds.rotate_left(is_swapped.into());
            let timeout = if is_timed { PollTimeout::MAX } else { PollTimeout::NONE };
            let (epoll, mut set) = (Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC).unwrap(), FdSet::new());
            for fd in fds {
                set.insert(fd);
                epoll.add(fd, EpollEvent::new(EpollFlags::EPOLLIN, 0)).unwrap();
            }
            match kind {
                "poll" => drop(poll(&mut fds.map(|fd| PollFd::new(fd, PollFlags::POLLIN)), timeout)),
                "select" => drop(select(None, &mut set, None, None, None)),
                _ => drop(epoll.wait(&mut [EpollEvent::empty()], timeout)),
            }
        };
        assert_eq!(check(wait, &expected, || writer.write_all(b"x").unwrap()).is_timed, is_timed, "{kind}");
    }
}

#[test]
fn a_join_names_its_thread() {
    let (release, released) = mpsc::channel();
    let (tid, thread) = start(move || released.recv().unwrap());
    let expected = WaitObject::new(ObjectKind::Thread, tid.as_raw() as u64);
    check(move || thread.join().unwrap(), &[expected], || release.send(()).unwrap());
}

#[test]
fn a_file_lock_has_its_path_and_its_holder() {
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().lock().unwrap();
    let (expected, other) =
        (object(ObjectKind::FileLock, &file, file.path().to_str().unwrap()), file.reopen().unwrap());
    let blocked = check(move || other.lock().unwrap(), &[expected], || file.as_file().unlock().unwrap());
    assert_eq!(blocked.holder, Some(std::process::id()));
}
