CREATE TABLE ANALYSIS_DETAILS (
    globalVid INTEGER NOT NULL, -- always 0
    duration  INTEGER NOT NULL,
    startTime INTEGER NOT NULL, -- on the axis of all other times
    stopTime  INTEGER NOT NULL
);

CREATE TABLE TARGET_INFO_SESSION_START_TIME ( -- time 0
    utcEpochNs    INTEGER,
    utcTime       TEXT,
    localTime     TEXT,   -- always null: a recording has no time zone
    systemClockNs INTEGER -- on CLOCK_MONOTONIC; null in a merged recording
);

CREATE TABLE TARGET_INFO_SYSTEM_ENV ( -- each host's Hostname and CpuCores, and nothing from the environment
    globalVid INTEGER NOT NULL, -- FORKLINE_HOSTS.id
    name      TEXT NOT NULL,
    value     TEXT NOT NULL
);

CREATE TABLE TARGET_INFO_GPU ( -- a column is null where processes give one id to GPUs that differ in it
    id              INTEGER NOT NULL PRIMARY KEY, -- the deviceId of the CUPTI tables
    name            TEXT,
    uuid            TEXT,    -- without the GPU- at its start
    totalMemory     INTEGER, -- in bytes
    memoryBandwidth INTEGER, -- in bytes a second
    l2CacheSize     INTEGER, -- in bytes
    clockRate       INTEGER, -- in Hz
    smCount         INTEGER,
    computeMajor    INTEGER,
    computeMinor    INTEGER
);
