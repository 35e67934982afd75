-- Handling a message, and what must be done only once.

DROP INDEX IF EXISTS sealpost_messages_queued;
ALTER TABLE sealpost_messages DROP COLUMN queue;
-- Its lane, for as long as it can matter to the others there. The list is in two halves, since for an IN with over
-- two values SQLite builds a temporary table, here several times at each write.
ALTER TABLE sealpost_messages ADD COLUMN queue TEXT
AS (iif(status IN ('done', 'stale') OR status IN ('unhandled', 'skipped'), NULL, lane));

CREATE INDEX sealpost_messages_queued ON sealpost_messages (queue, status)
WHERE queue IS NOT NULL;

CREATE TRIGGER sealpost_inbox_update INSTEAD OF UPDATE ON sealpost_inbox
BEGIN
    SELECT CASE
        WHEN (CAST(NEW.status AS TEXT) IN ('done', 'unhandled') OR CAST(NEW.status AS TEXT) IN ('failed', 'quarantined'))
            IS NOT TRUE THEN
            RAISE(ROLLBACK, 'sealpost: set a message''s status to done, failed, quarantined or unhandled')
        WHEN OLD.status <> 'pending' THEN
            RAISE(ROLLBACK, 'sealpost: the message is not pending, so nothing was saved; take the next pending one')
    END;

    UPDATE sealpost_messages SET
        status = CAST(NEW.status AS TEXT),
        reason = CASE WHEN CAST(NEW.status AS TEXT) <> 'done' THEN
            coalesce(substr(canonical_text(NEW.reason), 1, 256), 'the consumer gave no reason')
        END,
        attempts = attempts + 1,
        handled_at = round((julianday('now') - 2440587.5) * 86400000)
    WHERE position = OLD.position;

    INSERT INTO sealpost_message_counts (source, type, failures)
    SELECT OLD.source, coalesce((
        SELECT type FROM sealpost_message_counts WHERE source = OLD.source AND type = OLD.type
    ), '(other)'), 1
    WHERE CAST(NEW.status AS TEXT) IN ('failed', 'quarantined')
    ON CONFLICT (source, type) DO UPDATE SET failures = failures + 1;
END;

CREATE TRIGGER sealpost_message_ended AFTER UPDATE OF status ON sealpost_messages
WHEN NEW.lane IS NOT NULL AND (NEW.status IN ('done', 'unhandled') OR NEW.status IN ('skipped', 'quarantined'))
BEGIN
    -- Under 'latest' only an effect makes older messages stale. Elsewhere any ending in its turn counts.
    INSERT INTO sealpost_lanes (lane, handled)
    SELECT NEW.lane, NEW.sequence FROM sealpost_sources
    WHERE name = NEW.source AND NEW.sequence IS NOT NULL AND (
        NEW.status = 'done' OR (NEW.status <> 'quarantined' AND OLD.status <> 'waiting' AND ordering = 'strict')
    )
    ON CONFLICT (lane) DO UPDATE SET handled = max(handled, excluded.handled);

    INSERT INTO sealpost_advance VALUES (NEW.lane, NEW.source);
END;

CREATE TRIGGER sealpost_once_insert INSTEAD OF INSERT ON sealpost_once
BEGIN
    SELECT CASE
        WHEN coalesce(length(CAST(NEW.scope AS BLOB)), 0) NOT BETWEEN 1 AND 255
            OR coalesce(length(CAST(NEW.id AS BLOB)), 0) NOT BETWEEN 1 AND 255 THEN
            RAISE(ROLLBACK, 'sealpost: once needs a scope and an id, each of 1 to 255 bytes')
        WHEN is_inexact(NEW.scope) OR is_inexact(NEW.id) THEN
            RAISE(ROLLBACK, 'sealpost: a scope or id is a double too large to be exact; bind it as text or a BigInt')
    END;

    INSERT INTO sealpost_note_once VALUES (canonical_id(NEW.scope), canonical_id(NEW.id));
END;

-- A procedure: inserting a row notes a scope and an id that are in their canonical forms.
CREATE VIEW sealpost_note_once (scope, id) AS VALUES (0, 0);

CREATE TRIGGER sealpost_note_once_insert INSTEAD OF INSERT ON sealpost_note_once
BEGIN
    SELECT RAISE(ROLLBACK, 'sealpost: this scope and id were seen before, so nothing was saved')
    FROM sealpost_once WHERE scope = NEW.scope AND id = NEW.id;

    INSERT INTO sealpost_keys (kind, scope, key, created_at, mark)
    VALUES (
        'once', NEW.scope, NEW.id, round((julianday('now') - 2440587.5) * 86400000),
        (SELECT max(number) FROM sealpost_marks)
    );
END;
