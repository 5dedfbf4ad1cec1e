CREATE TABLE CUPTI_ACTIVITY_KIND_RUNTIME ( -- driver calls too
    start         INTEGER NOT NULL,
    end           INTEGER NOT NULL,
    eventClass    INTEGER NOT NULL, -- ENUM_NSYS_EVENT_CLASS.id
    globalTid     INTEGER,
    correlationId INTEGER,
    nameId        INTEGER NOT NULL, -- StringIds.id
    returnValue   INTEGER
);

CREATE TABLE CUPTI_ACTIVITY_KIND_KERNEL (
    start               INTEGER NOT NULL,
    end                 INTEGER NOT NULL,
    deviceId            INTEGER,          -- FORKLINE_GPUS.deviceId, with globalPid
    contextId           INTEGER NOT NULL,
    streamId            INTEGER NOT NULL,
    correlationId       INTEGER,          -- that of its call, in the same process
    globalPid           INTEGER,
    demangledName       INTEGER NOT NULL, -- StringIds.id
    shortName           INTEGER NOT NULL, -- StringIds.id of the function's name alone
    mangledName         INTEGER,          -- StringIds.id
    registersPerThread  INTEGER NOT NULL,
    gridX               INTEGER NOT NULL,
    gridY               INTEGER NOT NULL,
    gridZ               INTEGER NOT NULL,
    blockX              INTEGER NOT NULL,
    blockY              INTEGER NOT NULL,
    blockZ              INTEGER NOT NULL,
    staticSharedMemory  INTEGER NOT NULL, -- in bytes
    dynamicSharedMemory INTEGER NOT NULL, -- in bytes
    graphNodeId         INTEGER,          -- null outside a graph
    gridId              INTEGER,
    launchType          INTEGER,          -- 1 regular, 2 cooperative, 3 cooperative on several devices
    localMemoryPerThread INTEGER          -- in bytes
);

CREATE TABLE CUPTI_ACTIVITY_KIND_MEMCPY (
    start         INTEGER NOT NULL,
    end           INTEGER NOT NULL,
    deviceId      INTEGER,          -- FORKLINE_GPUS.deviceId, with globalPid
    contextId     INTEGER NOT NULL,
    streamId      INTEGER NOT NULL,
    correlationId INTEGER,          -- that of its call, in the same process
    globalPid     INTEGER,
    bytes         INTEGER NOT NULL,
    copyKind      INTEGER NOT NULL, -- ENUM_CUDA_MEMCPY_OPER.id
    srcKind       INTEGER,          -- ENUM_CUDA_MEM_KIND.id
    dstKind       INTEGER,          -- ENUM_CUDA_MEM_KIND.id
    graphNodeId   INTEGER,          -- null outside a graph
    srcDeviceId   INTEGER,          -- FORKLINE_GPUS.cudaId; null unless it is a copy between two devices
    dstDeviceId   INTEGER
);

CREATE TABLE CUPTI_ACTIVITY_KIND_MEMSET (
    start         INTEGER NOT NULL,
    end           INTEGER NOT NULL,
    deviceId      INTEGER,          -- FORKLINE_GPUS.deviceId, with globalPid
    contextId     INTEGER NOT NULL,
    streamId      INTEGER NOT NULL,
    correlationId INTEGER,          -- that of its call, in the same process
    globalPid     INTEGER,
    value         INTEGER NOT NULL,
    bytes         INTEGER NOT NULL,
    graphNodeId   INTEGER,          -- null outside a graph
    memKind       INTEGER           -- ENUM_CUDA_MEM_KIND.id
);

CREATE TABLE CUPTI_ACTIVITY_KIND_SYNCHRONIZATION ( -- an id that does not apply is null
    start         INTEGER NOT NULL,
    end           INTEGER NOT NULL,
    deviceId      INTEGER,          -- FORKLINE_GPUS.deviceId, with globalPid
    contextId     INTEGER,
    streamId      INTEGER,
    correlationId INTEGER,          -- that of its call, in the same process
    globalPid     INTEGER,
    syncType      INTEGER NOT NULL, -- ENUM_CUPTI_SYNC_TYPE.id
    eventId       INTEGER
);

CREATE TABLE FORKLINE_GPUS (
    globalPid INTEGER NOT NULL,
    deviceId  INTEGER NOT NULL, -- cudaId, plus 1000 for each GPU that had it before an exec
    cudaId    INTEGER NOT NULL, -- what the process calls it
    uuid      TEXT,             -- the same in every process; null if CUPTI did not say
    name      TEXT,
    label     TEXT NOT NULL     -- as on the timelines
);

CREATE TABLE FORKLINE_GPU_COUNTERS ( -- each value holds until the next of its series
    start     INTEGER NOT NULL,
    globalPid INTEGER,          -- null for a reading of the whole device
    gpu       TEXT NOT NULL,    -- FORKLINE_GPUS.label
    name      TEXT NOT NULL,
    value     INTEGER NOT NULL
);

CREATE TABLE ENUM_NSYS_EVENT_CLASS (
    id    INTEGER NOT NULL PRIMARY KEY,
    name  TEXT,
    label TEXT
);

CREATE TABLE ENUM_CUDA_MEMCPY_OPER (
    id    INTEGER NOT NULL PRIMARY KEY,
    name  TEXT,
    label TEXT
);

CREATE TABLE ENUM_CUDA_MEM_KIND (
    id    INTEGER NOT NULL PRIMARY KEY,
    name  TEXT,
    label TEXT
);

CREATE TABLE ENUM_CUPTI_SYNC_TYPE (
    id    INTEGER NOT NULL PRIMARY KEY,
    name  TEXT,
    label TEXT
);
