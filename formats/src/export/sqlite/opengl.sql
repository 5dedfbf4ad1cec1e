CREATE TABLE FORKLINE_GL_FRAMES ( -- a row for the CPU's side of each frame, and one for the GPU's
    start     INTEGER NOT NULL,
    end       INTEGER NOT NULL,
    globalTid INTEGER NOT NULL,
    contextId INTEGER,          -- null if none was current
    onGpu     INTEGER NOT NULL,
    frameId   INTEGER           -- the same for both sides; counts from 1 in each program
);

CREATE TABLE FORKLINE_GL_GROUPS ( -- the same for each debug group
    start      INTEGER NOT NULL,
    end        INTEGER NOT NULL,
    globalTid  INTEGER NOT NULL,
    contextId  INTEGER,
    onGpu      INTEGER NOT NULL,
    groupId    INTEGER,
    nameId     INTEGER NOT NULL, -- StringIds.id
    depth      INTEGER NOT NULL, -- how many groups of its context were open around it
    unfinished INTEGER NOT NULL  -- 1 if it was never popped
);
