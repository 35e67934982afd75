-- Copies, moves, renames and restores.

-- JSON: which file this was, and where, at the last start of a relay or a link. Null until there has been one.
ALTER TABLE sealpost_state ADD COLUMN place TEXT;
-- Set in a copy at its first start: the end of its log then. The original may have sent the events up to there.
ALTER TABLE sealpost_state ADD COLUMN copied_until INTEGER;
-- Why the file is retired. It then also has triggers, named sealpost_retired_*, that refuse new work.
ALTER TABLE sealpost_state ADD COLUMN retired TEXT;

-- JSON pairs, oldest first: the last position in the log for which it had another name, and that name.
ALTER TABLE sealpost_endpoints ADD COLUMN former_names TEXT NOT NULL DEFAULT '[]';

-- For a source that reads a NATS stream: the stream, its time of creation and the filter, as one text; and the
-- sequence up to which every message is in this file.
ALTER TABLE sealpost_sources ADD COLUMN stream TEXT;
ALTER TABLE sealpost_sources ADD COLUMN stream_sequence INTEGER;

-- Skips and cancels of events that a restore took out of the file. A later restore of a newer backup applies them.
CREATE TABLE sealpost_lost_endings (
    event        TEXT NOT NULL,
    -- Of a delivery.
    endpoint     TEXT,
    replay       INTEGER,
    state        TEXT,
    reason       TEXT,
    -- Of a timer.
    key          TEXT,
    cancelled_at INTEGER
);
