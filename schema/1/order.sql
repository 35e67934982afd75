-- The inbox's order and retries. They are triggers, so that handlers, SQL consumers and operators share them.
-- Each change is one UPDATE of a message's status, and the triggers do the rest:
--
--   'done', 'unhandled', 'quarantined', 'skipped'   ends it, and lets its lane move on if it can
--   'failed', with attempts and handled_at          becomes 'retrying', or 'quarantined' after the last wait
--   'pending', from any status but 'waiting'        retries it with no attempts spent, in its turn

-- A procedure: inserting a row gives the lane's turn to its next message, unless one has it.
CREATE VIEW IF NOT EXISTS sealpost_turn (lane, ordering, gap_wait, handled) AS SELECT NULL, NULL, NULL, NULL WHERE 0;

CREATE TRIGGER IF NOT EXISTS sealpost_turn_by_arrival INSTEAD OF INSERT ON sealpost_turn WHEN NEW.ordering <> 'strict'
BEGIN
    UPDATE sealpost_messages SET status = 'stale', reason = 'a newer message was handled first'
    WHERE NEW.ordering = 'latest' AND lane = NEW.lane AND status = 'waiting' AND sequence < NEW.handled AND NOT forced;

    UPDATE sealpost_messages SET status = 'pending'
    WHERE position = (SELECT min(position) FROM sealpost_messages WHERE queue = NEW.lane AND status = 'waiting')
        AND NOT EXISTS (SELECT 1 FROM sealpost_messages WHERE queue = NEW.lane AND status IN ('pending', 'retrying'))
        AND (NEW.ordering = 'latest'
            OR NOT EXISTS (SELECT 1 FROM sealpost_messages WHERE queue = NEW.lane AND status = 'quarantined'));
END;

CREATE TRIGGER IF NOT EXISTS sealpost_turn_by_sequence INSTEAD OF INSERT ON sealpost_turn WHEN NEW.ordering = 'strict'
BEGIN
    -- The same sequence again is a correction, and is handled.
    UPDATE sealpost_messages SET status = 'stale', reason = 'its aggregate is past this sequence'
    WHERE lane = NEW.lane AND status = 'waiting' AND sequence < NEW.handled AND NOT forced;

    -- The message behind a gap steps back for one that belongs before it.
    UPDATE sealpost_messages SET status = 'waiting', gap = 0, reason = NULL
    WHERE queue = NEW.lane AND status IN ('held', 'quarantined') AND gap
        AND sequence > (SELECT min(sequence) FROM sealpost_messages WHERE lane = NEW.lane AND status = 'waiting');

    -- A message that was skipped before its turn leaves no gap.
    UPDATE sealpost_messages SET (status, gap, due_at, reason) = (
        SELECT
            CASE WHEN behind_gap THEN 'held' ELSE 'pending' END,
            behind_gap,
            received_at + NEW.gap_wait,
            CASE
                WHEN NOT behind_gap THEN reason
                WHEN sequence = expected + 1 THEN printf('sequence %d is missing', expected)
                ELSE printf('sequences %d to %d are missing', expected, sequence - 1)
            END
        FROM (
            SELECT coalesce(NEW.handled, 0) + 1 AS expected, NOT forced AND coalesce(sequence, 0) > (
                SELECT coalesce(NEW.handled, 0) + 1 + count(DISTINCT passed.sequence) FROM sealpost_messages AS passed
                WHERE passed.lane = NEW.lane AND passed.status = 'skipped'
                    AND passed.sequence > coalesce(NEW.handled, 0) AND passed.sequence < sealpost_messages.sequence
            ) AS behind_gap
        )
    )
    WHERE position = (
        SELECT position FROM sealpost_messages WHERE lane = NEW.lane AND status = 'waiting'
        ORDER BY sequence, position LIMIT 1
    ) AND NOT EXISTS (
        SELECT 1 FROM sealpost_messages
        WHERE queue = NEW.lane AND status IN ('pending', 'retrying', 'held', 'quarantined')
    );
END;

-- A procedure: inserting a row looks up what a turn needs, if the lane has a message that waits.
CREATE VIEW IF NOT EXISTS sealpost_advance (lane, source) AS SELECT NULL, NULL WHERE 0;

CREATE TRIGGER IF NOT EXISTS sealpost_advance_lane INSTEAD OF INSERT ON sealpost_advance
WHEN EXISTS (SELECT 1 FROM sealpost_messages WHERE queue = NEW.lane AND status = 'waiting')
BEGIN
    INSERT INTO sealpost_turn VALUES (
        NEW.lane,
        (SELECT ordering FROM sealpost_sources WHERE name = NEW.source),
        (SELECT gap_wait FROM sealpost_sources WHERE name = NEW.source),
        (SELECT handled FROM sealpost_lanes WHERE lane = NEW.lane)
    );
END;

CREATE TRIGGER IF NOT EXISTS sealpost_message_arrived AFTER INSERT ON sealpost_messages WHEN NEW.status = 'waiting'
BEGIN
    INSERT INTO sealpost_advance VALUES (NEW.lane, NEW.source);
END;

CREATE TRIGGER IF NOT EXISTS sealpost_message_ended AFTER UPDATE OF status ON sealpost_messages
WHEN NEW.lane IS NOT NULL AND NEW.status IN ('done', 'unhandled', 'skipped', 'quarantined')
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

CREATE TRIGGER IF NOT EXISTS sealpost_message_failed AFTER UPDATE OF status ON sealpost_messages
WHEN NEW.status = 'failed'
BEGIN
    UPDATE sealpost_messages SET (status, due_at) = (
        SELECT CASE WHEN wait IS NULL THEN 'quarantined' ELSE 'retrying' END, NEW.handled_at + wait
        FROM (
            SELECT json_extract(retry, printf('$[%d]', NEW.attempts - 1)) AS wait
            FROM sealpost_sources WHERE name = NEW.source
        )
    )
    WHERE position = NEW.position;
END;

-- Under 'latest', a retry still yields to a newer message that is done, unless it is the stale one that is retried.
CREATE TRIGGER IF NOT EXISTS sealpost_message_retried AFTER UPDATE OF status ON sealpost_messages
WHEN NEW.status = 'pending' AND OLD.status NOT IN ('pending', 'waiting')
BEGIN
    SELECT RAISE(ABORT, 'sealpost: the message''s body was pruned or erased, so it cannot be retried')
    WHERE NOT EXISTS (SELECT 1 FROM sealpost_bodies WHERE position = NEW.position);

    UPDATE sealpost_messages SET
        status = CASE WHEN lane IS NULL THEN 'pending' ELSE 'waiting' END,
        forced = OLD.status = 'stale' OR (SELECT ordering = 'strict' FROM sealpost_sources WHERE name = NEW.source),
        attempts = 0, gap = 0, reason = NULL
    WHERE position = NEW.position;

    INSERT INTO sealpost_advance VALUES (NEW.lane, NEW.source);
END;

CREATE TRIGGER IF NOT EXISTS sealpost_message_deleted AFTER DELETE ON sealpost_messages
BEGIN
    DELETE FROM sealpost_bodies WHERE position = OLD.position;
    INSERT INTO sealpost_advance VALUES (OLD.queue, OLD.source);
END;

CREATE TRIGGER IF NOT EXISTS sealpost_source_reordered AFTER UPDATE OF ordering ON sealpost_sources
WHEN NEW.ordering <> OLD.ordering
BEGIN
    UPDATE sealpost_messages SET status = 'waiting', gap = 0, reason = NULL
    WHERE status IN ('held', 'quarantined') AND source = NEW.name AND gap;

    INSERT INTO sealpost_advance
    SELECT DISTINCT lane, source FROM sealpost_messages WHERE status = 'waiting' AND source = NEW.name;
END;
