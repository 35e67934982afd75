-- Points in the file's life. Retention counts a row's age by them, and takes no row's own time on trust.
-- A mark's stretch is the time since the mark before it.
CREATE TABLE IF NOT EXISTS sealpost_marks (
    number      INTEGER PRIMARY KEY,
    at          INTEGER NOT NULL,
    -- The boot of the system that made it, and the time since that boot, where the system tells.
    boot        TEXT,
    uptime      INTEGER,
    -- The time that is known to have passed since the first mark.
    lived       INTEGER NOT NULL,
    -- The last positions then in the log and the inbox.
    events      INTEGER NOT NULL,
    messages    INTEGER NOT NULL,
    -- A row of its stretch that is stamped between these two was then at least `dated_until` minus that stamp old.
    dated_from  INTEGER NOT NULL,
    dated_until INTEGER NOT NULL
);

-- The application's tables whose changes become events. A migration may drop the triggers; this stays.
CREATE TABLE IF NOT EXISTS sealpost_captures (
    number       INTEGER PRIMARY KEY,
    table_name   TEXT NOT NULL UNIQUE COLLATE NOCASE,
    -- The aggregate type, and the start of the event types.
    name         TEXT NOT NULL,
    -- JSON arrays of column names.
    key          TEXT NOT NULL,
    columns      TEXT NOT NULL,
    suspended_at INTEGER,
    -- When its triggers last had to be put back.
    mended_at    INTEGER
);
