-- The inbox's tables, and the views that other programs use. The rules of order and retry are in order.sql.

-- What the triggers need to know of a source, or of an endpoint whose replies are kept. It holds no secret.
CREATE TABLE IF NOT EXISTS sealpost_sources (
    name         TEXT PRIMARY KEY,
    provider     TEXT NOT NULL,
    -- 'arrival', 'latest' or 'strict'.
    ordering     TEXT NOT NULL,
    -- A JSON array of the waits after each failure, and the longest of them.
    retry        TEXT NOT NULL,
    longest_wait INTEGER NOT NULL,
    gap_wait     INTEGER NOT NULL,
    duplicates   INTEGER NOT NULL DEFAULT 0,
    filtered     INTEGER NOT NULL DEFAULT 0,
    -- When the last verified request came.
    received_at  INTEGER
) WITHOUT ROWID;

-- A row outlives its body, so that a late duplicate is still known.
CREATE TABLE IF NOT EXISTS sealpost_messages (
    position       INTEGER PRIMARY KEY,
    source         TEXT NOT NULL,
    id             TEXT NOT NULL,
    type           TEXT NOT NULL,
    version        INTEGER NOT NULL DEFAULT 1,
    origin         TEXT,
    aggregate_type TEXT,
    aggregate_id   TEXT,
    sequence       INTEGER,
    -- Source, origin and aggregate as one text. Null for a message that neither holds nor is held.
    lane           TEXT,
    -- pending      may be handled now
    -- retrying     has failed, and may be handled from due_at
    -- waiting      stands behind another message of its lane
    -- held         stands behind a gap, until due_at
    -- quarantined  needs a person, or the messages that fill its gap
    -- done, stale, unhandled and skipped are final, unless a person retries it
    status         TEXT NOT NULL,
    reason         TEXT,
    attempts       INTEGER NOT NULL DEFAULT 0,
    duplicates     INTEGER NOT NULL DEFAULT 0,
    -- Set while a gap is why it is held or quarantined.
    gap            INTEGER NOT NULL DEFAULT 0,
    -- Set by a retry that overrules its sequence.
    forced         INTEGER NOT NULL DEFAULT 0,
    received_at    INTEGER NOT NULL,
    due_at         INTEGER,
    -- When its last attempt ended.
    handled_at     INTEGER,
    -- Its lane, for as long as it can matter to the others there.
    queue          TEXT AS (CASE WHEN status NOT IN ('done', 'stale', 'unhandled', 'skipped') THEN lane END),
    UNIQUE (source, id)
);

-- To search by time alone, name every status and every source.
CREATE INDEX IF NOT EXISTS sealpost_messages_by_status ON sealpost_messages (status, source, received_at);
CREATE INDEX IF NOT EXISTS sealpost_messages_by_aggregate ON sealpost_messages (aggregate_id)
WHERE aggregate_id IS NOT NULL;
CREATE INDEX IF NOT EXISTS sealpost_messages_due ON sealpost_messages (source, status, due_at)
WHERE status = 'retrying' OR status = 'held';
CREATE INDEX IF NOT EXISTS sealpost_messages_queued ON sealpost_messages (queue, status)
WHERE queue IS NOT NULL;
CREATE INDEX IF NOT EXISTS sealpost_messages_by_sequence ON sealpost_messages (lane, status, sequence)
WHERE status = 'waiting' OR status = 'skipped';

CREATE TABLE IF NOT EXISTS sealpost_bodies (
    position     INTEGER PRIMARY KEY,
    content_type TEXT,
    -- A JSON object of the headers that the source keeps.
    headers      TEXT,
    -- Of a reply.
    http_status  INTEGER,
    -- Text if it is UTF-8, so that SQL's JSON functions and every driver can read it.
    body         BLOB NOT NULL
);

-- The highest sequence that each lane has dealt with. Never pruned.
CREATE TABLE IF NOT EXISTS sealpost_lanes (
    lane    TEXT PRIMARY KEY,
    handled INTEGER NOT NULL
) WITHOUT ROWID;

CREATE VIEW IF NOT EXISTS sealpost_inbox_rows AS
SELECT
    source, id, type, version, origin, aggregate_type, aggregate_id, sequence, status, reason, attempts, duplicates,
    strftime('%Y-%m-%dT%H:%M:%fZ', received_at / 1000.0, 'unixepoch') AS received_at,
    strftime('%Y-%m-%dT%H:%M:%fZ', handled_at / 1000.0, 'unixepoch') AS handled_at,
    content_type, headers, http_status, body, position
FROM sealpost_messages LEFT JOIN sealpost_bodies USING (position);

-- A retry shows as pending once it is due, or is further off than any wait, which means that the clock stepped back.
-- The two halves let a search by status use the index.
CREATE VIEW IF NOT EXISTS sealpost_inbox AS
SELECT * FROM sealpost_inbox_rows WHERE status <> 'retrying'
UNION ALL
SELECT
    source, id, type, version, origin, aggregate_type, aggregate_id, sequence,
    (
        SELECT CASE
            WHEN m.due_at - round((julianday('now') - 2440587.5) * 86400000) BETWEEN 1 AND s.longest_wait
            THEN 'retrying' ELSE 'pending'
        END
        FROM sealpost_messages AS m JOIN sealpost_sources AS s ON s.name = m.source WHERE m.position = r.position
    ),
    reason, attempts, duplicates, received_at, handled_at, content_type, headers, http_status, body, position
FROM sealpost_inbox_rows AS r WHERE r.status = 'retrying';

-- An UPDATE of a view reports no changed rows whether it won or lost, so losing has to be an error.
CREATE TRIGGER IF NOT EXISTS sealpost_inbox_update INSTEAD OF UPDATE ON sealpost_inbox
BEGIN
    SELECT CASE
        WHEN coalesce(CAST(NEW.status AS TEXT), '') NOT IN ('done', 'failed', 'quarantined', 'unhandled') THEN
            RAISE(ROLLBACK, 'sealpost: set a message''s status to done, failed, quarantined or unhandled')
        WHEN OLD.status <> 'pending' THEN
            RAISE(ROLLBACK, 'sealpost: the message is not pending, so nothing was saved; take the next pending one')
    END;

    UPDATE sealpost_messages SET
        status = CAST(NEW.status AS TEXT),
        reason = CASE WHEN CAST(NEW.status AS TEXT) <> 'done' THEN
            coalesce(substr(CAST(NEW.reason AS TEXT), 1, 256), 'the consumer gave no reason')
        END,
        attempts = attempts + 1,
        handled_at = round((julianday('now') - 2440587.5) * 86400000)
    WHERE position = OLD.position;
END;

CREATE VIEW IF NOT EXISTS sealpost_once AS
SELECT scope, key AS id, strftime('%Y-%m-%dT%H:%M:%fZ', created_at / 1000.0, 'unixepoch') AS created_at
FROM sealpost_keys WHERE kind = 'once';

CREATE TRIGGER IF NOT EXISTS sealpost_once_insert INSTEAD OF INSERT ON sealpost_once
BEGIN
    SELECT CASE
        WHEN coalesce(length(CAST(NEW.scope AS BLOB)), 0) NOT BETWEEN 1 AND 255
            OR coalesce(length(CAST(NEW.id AS BLOB)), 0) NOT BETWEEN 1 AND 255 THEN
            RAISE(ROLLBACK, 'sealpost: once needs a scope and an id, each of 1 to 255 bytes')
        WHEN EXISTS (
            SELECT 1 FROM sealpost_keys
            WHERE kind = 'once' AND scope = CAST(NEW.scope AS TEXT) AND key = CAST(NEW.id AS TEXT)
        ) THEN
            RAISE(ROLLBACK, 'sealpost: this scope and id were seen before, so nothing was saved')
    END;

    INSERT INTO sealpost_keys (kind, scope, key, created_at, mark)
    VALUES (
        'once', CAST(NEW.scope AS TEXT), CAST(NEW.id AS TEXT), round((julianday('now') - 2440587.5) * 86400000),
        (SELECT max(number) FROM sealpost_marks)
    );
END;
