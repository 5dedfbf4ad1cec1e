CREATE TABLE FORKLINE_FAILED_EXECS ( -- programs that could not be started; a search along PATH is one
    processId INTEGER NOT NULL, -- FORKLINE_PROCESSES.id
    start     INTEGER NOT NULL, -- when it last failed
    path      TEXT NOT NULL,    -- as the process named it
    errno     INTEGER NOT NULL,
    cause     TEXT NOT NULL,    -- such as not-on-path, crlf or unknown
    reason    TEXT NOT NULL,    -- the cause in words
    file      TEXT,             -- where a search led
    detail    TEXT,             -- the interpreter, loader, link target, architecture or format that the cause is about
    count     INTEGER NOT NULL, -- how many times the process failed in this way
    omitted   INTEGER NOT NULL  -- in a process's last row, how many of its failures are in no row
);
