//! What a hooked libc function does, as far as waits are concerned.

/// Tells a hook how to read a function's arguments and result. Its object is its first argument, unless an index says
/// otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "most are named after their functions")]
pub enum Action {
    LockMutex,
    UnlockMutex,
    LockRw,
    UnlockRw,
    WaitCondition,
    Notify,
    /// For a condition variable with the layout from before glibc 2.3.2.
    NotifyOld,
    Barrier,
    Futex,

    TakeSemaphore,
    PostSemaphore,
    InitSemaphore,
    OpenSemaphore,
    Semop,
    TimedSemop,

    Read,
    ReceiveMessage,
    /// The index of the `FILE`.
    ReadStream(u8),
    Write,
    SendTo,
    SendMessage,
    /// The indices of the source and the destination.
    Transfer(u8, u8),
    Sync,
    SyncMemory,
    Accept,
    Connect,
    Shutdown,
    SetSocketOption,

    Flock,
    Lockf,
    Fcntl,

    Poll,
    Ppoll,
    Select,
    Pselect,
    EpollWait,
    /// Its timeout is a `timespec`.
    EpollWait2,
    EpollControl,

    /// It fails with `EINTR`.
    Sleep,
    /// It returns `EINTR`.
    ClockSleep,
    /// It returns -1 or the seconds that are left.
    PlainSleep,
    WaitSignal,
    SignalProcess,
    SignalThread,
    Wait,
    WaitPid,
    Wait3,
    WaitId,
    System,
    Pclose,
    Join,
    Lookup,

    /// The index of the path.
    Open(u8),
    OpenStream,
    ReopenStream,
    Popen,
    Pipe,
    SocketPair,
    Bind,
    Dup,
    CreateEventFd,
    CreateSignalFd,
    CreateTimer,
    CreateEpoll,
    Close,
    CloseStream,
    CloseDirectory,
    CloseRange,
    CloseFrom,
}
