-- forkline's own tables. SQLite keeps the comments inside each statement, so `.schema` shows them to users.

CREATE TABLE FORKLINE_HOSTS (
    id   INTEGER NOT NULL PRIMARY KEY,
    name TEXT NOT NULL
);

-- Thousands of processes may have much the same long command line, so each part of one is stored once. The views
-- FORKLINE_PROCESSES and FORKLINE_EXECS have them whole.
CREATE TABLE FORKLINE_ARGV_PARTS (
    id    INTEGER NOT NULL PRIMARY KEY,
    words TEXT NOT NULL -- JSON strings, with commas between them
);

CREATE TABLE FORKLINE_ARGVS (
    id       INTEGER NOT NULL,
    position INTEGER NOT NULL,
    partId   INTEGER NOT NULL, -- FORKLINE_ARGV_PARTS.id
    PRIMARY KEY (id, position)
) WITHOUT ROWID;

CREATE VIEW FORKLINE_PROCESSES AS -- FORKLINE_PROCESS_ROWS, with the arguments of the last program as a JSON array
SELECT id, parentId, host, pid, ppid, globalPid, label,
       (SELECT '[' || ifnull(group_concat(words, ','), '') || ']' FROM (
            SELECT words FROM FORKLINE_ARGVS a JOIN FORKLINE_ARGV_PARTS p ON p.id = partId
            WHERE a.id = argvId ORDER BY position)) AS argv, executable, cwd, title, rank, start, end,
       exitCode, signal, events, lost, cpuTime, peakRss
FROM FORKLINE_PROCESS_ROWS;

CREATE VIEW FORKLINE_EXECS AS -- FORKLINE_EXEC_ROWS, with the arguments as a JSON array
SELECT processId, start,
       (SELECT '[' || ifnull(group_concat(words, ','), '') || ']' FROM (
            SELECT words FROM FORKLINE_ARGVS a JOIN FORKLINE_ARGV_PARTS p ON p.id = partId
            WHERE a.id = argvId ORDER BY position)) AS argv, executable, cwd, cpuTimeBefore
FROM FORKLINE_EXEC_ROWS;

CREATE TABLE FORKLINE_PROCESS_ROWS (
    id         INTEGER NOT NULL PRIMARY KEY,
    parentId   INTEGER,
    host       INTEGER NOT NULL, -- FORKLINE_HOSTS.id
    pid        INTEGER NOT NULL,
    ppid       INTEGER NOT NULL,
    globalPid  INTEGER NOT NULL,
    label      TEXT NOT NULL,
    argvId     INTEGER NOT NULL, -- FORKLINE_ARGVS.id
    executable TEXT,
    cwd        TEXT NOT NULL,
    title      TEXT,
    rank       INTEGER,
    start      INTEGER NOT NULL,
    end        INTEGER,          -- null if it outlived the recording
    exitCode   INTEGER,
    signal     INTEGER,
    events     INTEGER NOT NULL, -- in the whole recording
    lost       INTEGER NOT NULL,
    cpuTime    INTEGER,          -- user and system, without its children
    peakRss    INTEGER           -- in bytes
);

CREATE TABLE FORKLINE_EXEC_ROWS (
    processId     INTEGER NOT NULL, -- FORKLINE_PROCESSES.id
    start         INTEGER NOT NULL,
    argvId        INTEGER NOT NULL, -- FORKLINE_ARGVS.id
    executable    TEXT NOT NULL,
    cwd           TEXT NOT NULL,
    cpuTimeBefore INTEGER           -- what the process had used by then
);

CREATE TABLE FORKLINE_THREADS (
    processId   INTEGER NOT NULL, -- FORKLINE_PROCESSES.id
    tid         INTEGER NOT NULL,
    globalTid   INTEGER NOT NULL,
    name        TEXT NOT NULL,
    start       INTEGER NOT NULL,
    end         INTEGER,
    cpuTime     INTEGER,          -- on a CPU; the three times are null if they were not recorded
    queuedTime  INTEGER,          -- ready to run, and waiting for a CPU
    blockedTime INTEGER           -- the rest of its life
);

CREATE TABLE FORKLINE_COUNTERS (
    start     INTEGER NOT NULL,
    globalTid INTEGER NOT NULL,
    domainId  INTEGER NOT NULL,
    name      TEXT NOT NULL,
    value     NUMERIC,
    jsonText  TEXT              -- a structured sample
);

CREATE TABLE FORKLINE_USAGE ( -- each row has one of the three figures, which holds until the process's next
    start      INTEGER NOT NULL,
    globalPid  INTEGER NOT NULL,
    cpuPercent REAL,             -- of one core
    rss        INTEGER,          -- in bytes
    pss        INTEGER           -- in bytes, with each shared page divided among those that have it
);

CREATE TABLE FORKLINE_PYTHON_FRAMES ( -- a function, for as long as it was on the stack in one sample after another
    start      INTEGER NOT NULL,
    end        INTEGER NOT NULL,
    globalTid  INTEGER NOT NULL,
    nameId     INTEGER NOT NULL, -- StringIds.id of `function (file:line)`
    depth      INTEGER NOT NULL, -- 0 for the outermost
    running    INTEGER NOT NULL, -- for how much of that time the thread was running
    unfinished INTEGER NOT NULL  -- 1 if the recording was cut short while it was on the stack
);

CREATE TABLE FORKLINE_WALL_SAMPLES ( -- a stretch of a thread's life, with one state and one stack
    start     INTEGER NOT NULL,
    end       INTEGER NOT NULL,
    globalTid INTEGER NOT NULL,
    state     TEXT NOT NULL,    -- on CPU, queued, sleeping, uninterruptible, stopped or GIL wait
    stackId   INTEGER           -- FORKLINE_STACKS.id; null if it has no frames
);

CREATE TABLE FORKLINE_CPU_SAMPLES ( -- a running thread's native stack
    timestamp INTEGER NOT NULL,
    globalTid INTEGER NOT NULL,
    cpuTime   INTEGER NOT NULL, -- how much CPU time it stands for
    stackId   INTEGER           -- FORKLINE_STACKS.id; null if it has no frames
);

CREATE TABLE FORKLINE_STACKS (
    id       INTEGER NOT NULL PRIMARY KEY,
    parentId INTEGER,          -- the stack of its callers; null for an outermost frame
    frameId  INTEGER NOT NULL, -- FORKLINE_FRAMES.id of its innermost frame
    depth    INTEGER NOT NULL  -- 0 for an outermost frame
);

CREATE TABLE FORKLINE_FRAMES (
    id        INTEGER NOT NULL PRIMARY KEY,
    language  TEXT NOT NULL, -- native or python
    function  TEXT NOT NULL,
    module    TEXT,          -- the program or library of a native function
    file      TEXT,
    firstLine INTEGER,       -- where the function begins
    line      INTEGER        -- where the frame was
);

CREATE TABLE FORKLINE_STALLS ( -- a thread waited for room in its event buffer
    start     INTEGER NOT NULL,
    end       INTEGER NOT NULL,
    globalTid INTEGER NOT NULL
);

CREATE TABLE FORKLINE_UNFINISHED ( -- ranges that end where their thread, their program or the recording did
    eventRowid INTEGER NOT NULL PRIMARY KEY -- NVTX_EVENTS.rowid
);
