-- Cancelling a delayed event by its key.

-- Another key of the same event. A cancel by either frees both.
ALTER TABLE sealpost_keys ADD COLUMN twin TEXT;

CREATE TRIGGER sealpost_cancel_if_waiting INSTEAD OF INSERT ON sealpost_cancel_at WHEN NEW.key IS NOT NULL
BEGIN
    -- The log has no index, so an event that is not routed yet is looked for from the end.
    INSERT INTO sealpost_timers (position, key, cancelled_at)
    SELECT e.position, k.key, NEW.at
    FROM sealpost_keys AS k CROSS JOIN sealpost_events AS e
    WHERE k.kind = 'emit' AND k.scope = '' AND k.key = NEW.key
        AND e.position = coalesce(
            (SELECT position FROM sealpost_routed WHERE id = k.event_id),
            (
                SELECT position FROM sealpost_events
                WHERE position > (SELECT routed FROM sealpost_state) AND id = k.event_id
                ORDER BY position DESC LIMIT 1
            )
        )
        AND e.delay IS NOT NULL
        AND NOT EXISTS (SELECT 1 FROM sealpost_timers WHERE position = e.position);
END;

CREATE TRIGGER sealpost_timer_cancelled AFTER INSERT ON sealpost_timers WHEN NEW.cancelled_at IS NOT NULL
BEGIN
    UPDATE sealpost_deliveries
    SET state = 'cancelled', due_at = NULL, finished_at = NEW.cancelled_at, reason = 'called off by its key'
    WHERE event IN (SELECT NEW.position UNION ALL SELECT position FROM sealpost_routed WHERE original = NEW.position)
        AND state IN ('pending', 'quarantined', 'skipped');

    DELETE FROM sealpost_keys
    WHERE kind = 'emit' AND scope = '' AND event_id = (SELECT id FROM sealpost_events WHERE position = NEW.position)
        AND key IN (NEW.key, (SELECT twin FROM sealpost_keys WHERE kind = 'emit' AND scope = '' AND key = NEW.key));
END;

CREATE TRIGGER sealpost_cancel_insert INSTEAD OF INSERT ON sealpost_cancel WHEN NEW.key IS NOT NULL
BEGIN
    SELECT RAISE(ROLLBACK, 'sealpost: the key is a double too large to be exact; bind it as text or a BigInt')
    WHERE is_inexact(NEW.key);

    INSERT INTO sealpost_cancel_at
    VALUES (canonical_id(NEW.key), round((julianday('now') - 2440587.5) * 86400000));
END;
