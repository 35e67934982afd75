-- Every time in these tables is in milliseconds since 1970. Programs use the views; the tables may change.

-- One row. It is made on first use, so that a file built from a dump of the schema works.
CREATE TABLE IF NOT EXISTS sealpost_state (
    one           INTEGER PRIMARY KEY CHECK (one = 1),
    -- The log is routed up to this position.
    routed        INTEGER NOT NULL DEFAULT 0,
    -- Raised by each change that a running relay must notice.
    revision      INTEGER NOT NULL DEFAULT 0,
    -- The latest time at which a delivery was scheduled. A clock that shows less has stepped back.
    clock_seen    INTEGER NOT NULL DEFAULT 0,
    -- JSON: how long finished things stay. Null for the defaults.
    retention     TEXT,
    -- The time of the newest event, and of the newest inbox row, that was pruned. Null until one is.
    events_pruned_until   INTEGER,
    messages_pruned_until INTEGER,
    -- Set only in a backup: when it was taken.
    backed_up_at  INTEGER,
    payload_limit INTEGER NOT NULL DEFAULT 1048576,
    -- In lower case, without '_', '-' or ' ', each between commas.
    denied_fields TEXT NOT NULL DEFAULT
        ',cardnumber,creditcardnumber,cvc,cvv,password,passwd,token,accesstoken,refreshtoken,apikey,'
);

-- The last row is the file's present origin; the first dates its installation.
CREATE TABLE IF NOT EXISTS sealpost_origins (
    number     INTEGER PRIMARY KEY,
    id         TEXT NOT NULL,
    created_at INTEGER NOT NULL
);

-- The application's own migrations that have run.
CREATE TABLE IF NOT EXISTS sealpost_migrations (
    number     INTEGER PRIMARY KEY,
    applied_at INTEGER NOT NULL
);

-- What must not happen twice: 'emit' for an event's key, 'id' for an id that a caller chose, 'once' for a message.
CREATE TABLE IF NOT EXISTS sealpost_keys (
    kind       TEXT NOT NULL,
    scope      TEXT NOT NULL,
    key        TEXT NOT NULL,
    event_id   TEXT,
    created_at INTEGER NOT NULL,
    -- The last row of sealpost_marks at that time.
    mark       INTEGER,
    PRIMARY KEY (kind, scope, key)
) WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS sealpost_audit (
    number  INTEGER PRIMARY KEY,
    at      INTEGER NOT NULL,
    actor   TEXT NOT NULL,
    action  TEXT NOT NULL,
    subject TEXT NOT NULL,
    reason  TEXT
);
