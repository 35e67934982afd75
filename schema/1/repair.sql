-- Events that are sent again. Its deliveries carry its number. No row is deleted, so no number is used twice.
CREATE TABLE IF NOT EXISTS sealpost_replays (
    number     INTEGER PRIMARY KEY,
    endpoint   INTEGER NOT NULL,
    -- JSON: which events.
    bound      TEXT NOT NULL,
    -- Whether it may go past the endpoint's idempotency window.
    forced     INTEGER NOT NULL,
    -- Makes a repeated request find this row.
    key        TEXT UNIQUE,
    actor      TEXT NOT NULL,
    reason     TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    -- 'queueing', 'queued', 'cancelling' or 'cancelled'.
    state      TEXT NOT NULL,
    -- While it is queueing, the positions after `reached` and up to `last` have no deliveries yet: keep those events.
    reached    INTEGER NOT NULL,
    last       INTEGER NOT NULL,
    -- How many events it was counted to send, and how many have their delivery.
    planned    INTEGER NOT NULL,
    queued     INTEGER NOT NULL DEFAULT 0,
    -- JSON: how many it leaves out, by cause.
    left_out   TEXT NOT NULL
);
CREATE INDEX IF NOT EXISTS sealpost_deliveries_replayed ON sealpost_deliveries (replay, state) WHERE replay > 0;

-- The last run of each reconciliation check.
CREATE TABLE IF NOT EXISTS sealpost_checks (
    name          TEXT PRIMARY KEY,
    -- What it looks for, in words.
    looks_for     TEXT NOT NULL,
    ran_at        INTEGER NOT NULL,
    -- It looked at nothing older.
    since         INTEGER,
    examined      INTEGER NOT NULL,
    found         INTEGER NOT NULL,
    -- The first ones, as a JSON array of [id, aggregate, time].
    findings      TEXT NOT NULL,
    -- Why it could not run.
    error         TEXT,
    -- The first of the runs in a row that found something or could not run.
    failing_since INTEGER
);
