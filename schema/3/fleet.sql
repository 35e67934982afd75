-- A fleet: groups of boxes, mirrored tables, and what boxes have in quarantine.

-- Each member's endpoint has a copy of the settings.
CREATE TABLE sealpost_groups (
    name     TEXT NOT NULL PRIMARY KEY,
    settings TEXT NOT NULL
) WITHOUT ROWID;

CREATE TABLE sealpost_group_codes (
    secret_id  BLOB PRIMARY KEY,
    secret     BLOB NOT NULL,
    group_name TEXT NOT NULL,
    uses_left  INTEGER NOT NULL,
    expires_at INTEGER NOT NULL,
    is_closed  INTEGER NOT NULL DEFAULT 0
) WITHOUT ROWID;

-- A box's group, and the group's code that it joined with.
CREATE TABLE sealpost_members (
    endpoint   INTEGER PRIMARY KEY,
    group_name TEXT,
    secret_id  BLOB
);

-- On a box.
CREATE TABLE sealpost_hubs (
    endpoint    INTEGER PRIMARY KEY,
    -- The code, or a reference to it, until the box has joined with it.
    code        TEXT,
    -- When the hub comes to accept a type, it is sent those after this position, and any that no endpoint took.
    sends_after INTEGER NOT NULL
);

-- What a box last said was in its quarantine.
CREATE TABLE sealpost_peer_quarantine (
    endpoint INTEGER NOT NULL,
    -- The box's number for the item in its present state.
    mark     INTEGER NOT NULL,
    -- JSON: the item, and the repair that the box has yet to answer.
    item     TEXT NOT NULL,
    repair   TEXT,
    -- Why it did not make the last repair.
    refusal  TEXT,
    PRIMARY KEY (endpoint, mark)
) WITHOUT ROWID;

-- Each table that a peer mirrors, and how far its snapshot has come.
CREATE TABLE sealpost_mirrors (
    endpoint   INTEGER NOT NULL,
    table_name TEXT NOT NULL COLLATE NOCASE,
    -- 'wanted', 'walking' or 'done'.
    stage      TEXT NOT NULL DEFAULT 'wanted',
    -- The position of its last `snapshot_started` or `snapshot_finished`. Nothing follows until that has arrived.
    marker     INTEGER,
    -- As for a backfill.
    walk       TEXT NOT NULL DEFAULT '',
    last_key   TEXT NOT NULL DEFAULT '[]',
    -- When it last had to wait, and for what problem.
    held_at    INTEGER,
    problem    TEXT,
    PRIMARY KEY (endpoint, table_name)
) WITHOUT ROWID;

-- The rows that a peer has, or has on their way to it.
CREATE TABLE sealpost_mirrored_rows (
    endpoint  INTEGER NOT NULL,
    aggregate INTEGER NOT NULL,
    PRIMARY KEY (endpoint, aggregate)
) WITHOUT ROWID;

-- Set if it goes as a 'marker' or a 'snapshot' of a mirror, or as the 'deleted' of a row that has left the filter.
ALTER TABLE sealpost_deliveries ADD COLUMN mirrored_as TEXT;

-- The routing cursor when it last got an event.
ALTER TABLE sealpost_flows ADD COLUMN last_routed INTEGER;
