-- The tables that scripts for Nsight Systems expect. Those for timed calls are in calls.rs, and CUDA's in cuda.sql.
-- SQLite keeps the comments inside each statement, so `.schema` shows them to users.

CREATE TABLE StringIds (
    id    INTEGER NOT NULL PRIMARY KEY,
    value TEXT NOT NULL UNIQUE
);

CREATE TABLE PROCESSES (
    globalPid INTEGER,
    pid       INTEGER,
    name      TEXT
);

CREATE TABLE ThreadNames (
    nameId    INTEGER NOT NULL, -- StringIds.id
    priority  INTEGER,          -- 1 if given through NVTX, 0 for Python's name or the kernel's
    globalTid INTEGER
);

CREATE TABLE ENUM_NSYS_EVENT_TYPE (
    id    INTEGER NOT NULL PRIMARY KEY,
    name  TEXT,
    label TEXT
);

CREATE TABLE NVTX_EVENTS (
    start        INTEGER NOT NULL,
    end          INTEGER,          -- null unless it is a range
    eventType    INTEGER NOT NULL, -- ENUM_NSYS_EVENT_TYPE.id
    rangeId      INTEGER,
    category     INTEGER,
    color        INTEGER,          -- ARGB
    text         TEXT,
    globalTid    INTEGER,
    endGlobalTid INTEGER,          -- the thread that ended a start/end range
    textId       INTEGER,          -- StringIds.id of text, if that was a registered string
    domainId     INTEGER,          -- 0 for the default domain, else the StringIds.id of its name
    uint64Value  INTEGER,
    int64Value   INTEGER,
    doubleValue  REAL,
    uint32Value  INTEGER,
    int32Value   INTEGER,
    floatValue   REAL,
    jsonTextId   INTEGER,
    jsonText     TEXT,             -- a structured payload
    binaryData   BLOB
);
