//! What a call waited on, and who ended the wait.
//!
//! Most calls that end a wait are far too short to be recorded. So each leaves a note in the link table, under the key
//! of the object, and a thread reads that note after a long wait. This file hands each action to the file of its kind.

mod access;
mod channels;
mod closing;
mod creation;
mod file_locks;
mod locks;
mod notes;
mod polls;
mod semaphores;
mod sockets;
mod tasks;
mod wait;

use forkline_wire::action::Action;
use forkline_wire::wait::ObjectKind;

pub use self::closing::{close, close_range};
pub use self::file_locks::is_waiting_lock_command;
pub use self::locks::note_futex_wake;
pub use self::tasks::note_signal;
use self::wait::Wait;
use super::call::Call;
use crate::runtime::{descriptors, identity};

/// False if [`before`] and [`after`] have nothing to do, as for I/O on a plain file.
#[inline(always)]
pub fn has_effects(call: &Call) -> bool {
    match call.action {
        Action::Read | Action::Write => descriptors::has_channel(call.int(0)),
        action => !matches!(action, Action::LockMutex | Action::LockRw | Action::Futex),
    }
}

#[inline(never)]
pub fn before(call: &mut Call) {
    use Action::*;
    match call.action {
        UnlockMutex | UnlockRw | WaitCondition | Notify | NotifyOld | Barrier => locks::before(call),
        PostSemaphore => semaphores::before_post(call),
        Read | ReceiveMessage | ReadStream(_) | Write | Transfer(..) => channels::note_transfer(call),
        SendTo | SendMessage | Connect => sockets::before_calling(call),
        Shutdown => closing::shut_down(call),
        Close | CloseStream | ReopenStream | Pclose | CloseDirectory | CloseRange | CloseFrom => closing::before(call),
        Select => polls::before_select(call),
        Join => tasks::before_join(call),
        SignalProcess => note_signal(call.int(0), call.int(1)),
        SignalThread => note_signal(identity::pid() as i32, call.int(1)),
        _ => {}
    }
}

#[inline(never)]
pub fn after(call: &mut Call) {
    use Action::*;
    match call.action {
        TakeSemaphore | InitSemaphore | OpenSemaphore | Semop | TimedSemop => semaphores::after(call),
        Read | ReadStream(_) | Write | Transfer(..) => channels::note_transfer(call),
        ReceiveMessage => sockets::after_receive(call),
        SendTo | SendMessage => sockets::after_send(call),
        Connect => sockets::after_connect(call),
        SetSocketOption => sockets::after_set_option(call),
        Fcntl if creation::is_dup_command(call.int(1)) => creation::after(call),
        Flock | Lockf | Fcntl => file_locks::after(call),
        EpollControl => polls::after_epoll_control(call),
        Open(_) | OpenStream | ReopenStream | Popen | Pipe | SocketPair | Bind | Accept | Dup | CreateEventFd
        | CreateSignalFd | CreateTimer | CreateEpoll => creation::after(call),
        _ => {}
    }
}

/// For a timed call that has returned.
pub fn describe(call: &Call) -> Wait {
    use Action::*;
    let mut wait = match call.action {
        LockMutex | LockRw | WaitCondition | Barrier | Futex => locks::describe(call),
        TakeSemaphore | Semop | TimedSemop => semaphores::describe(call),
        Read | ReceiveMessage | ReadStream(_) | Write | SendTo | SendMessage | Transfer(..) | Accept => {
            channels::describe(call)
        }
        Connect => sockets::describe_connect(call),
        Open(_) | OpenStream => creation::describe_open(call),
        Sync => wait::Wait::on_descriptor(call.int(0)),
        SyncMemory => wait::Wait::on(ObjectKind::File, 0),
        Flock | Lockf | Fcntl => file_locks::describe(call),
        Poll | Ppoll | Select | Pselect | EpollWait | EpollWait2 => polls::describe(call),
        _ => tasks::describe(call),
    };
    tasks::add_signal_sender(call, &mut wait);
    wait
}
