-- The rest of what format 2 worked out anew, each time, for the rows of format 1.

-- Set for a correction whose envelope says that it is one. Format 1's did not, and a retry must send the same bytes.
ALTER TABLE sealpost_routed ADD COLUMN says_correction INTEGER NOT NULL DEFAULT 0;
UPDATE sealpost_routed INDEXED BY sealpost_routed_original SET says_correction = 1
WHERE original IS NOT NULL AND position > coalesce((SELECT last_position FROM sealpost_format_1), 0);

-- Format 1 sent a timer without releasing it, which would leave it within the reach of a cancel.
INSERT OR IGNORE INTO sealpost_timers (position, key)
SELECT e.position, e.key
FROM sealpost_format_1_keys AS k CROSS JOIN sealpost_routed AS r ON r.id = k.event_id
    CROSS JOIN sealpost_events AS e USING (position)
WHERE k.kind = 'emit' AND e.delay IS NOT NULL AND EXISTS (
    SELECT 1 FROM sealpost_deliveries
    WHERE event IN (SELECT e.position UNION ALL SELECT position FROM sealpost_routed WHERE original = e.position)
        AND attempts > 0
);

-- A WooCommerce message's id was a digest without its delivery id (src/inbox/source/extractor.rs). Where that id was
-- kept, the message gets a twin as Adyen's do.
WITH messages AS NOT MATERIALIZED (
    SELECT
        position, source, id, type, m.received_at, body, coalesce(origin, '') || char(10) || type AS head,
        CASE WHEN json_valid(headers) THEN headers ->> '$."x-wc-webhook-delivery-id"' END AS delivery
    FROM sealpost_format_1 CROSS JOIN sealpost_sources CROSS JOIN sealpost_messages AS m ON source = name
        CROSS JOIN sealpost_bodies USING (position)
    WHERE provider = 'woocommerce'
)
INSERT OR IGNORE INTO sealpost_messages (source, id, type, status, reason, received_at)
SELECT
    source, lower(hex(sealpost_digest(head || char(13) || delivery || char(10) || body))), type,
    'skipped', 'stands for ' || id || ', to recognise its repeats', received_at
FROM messages WHERE delivery <> '' AND id = lower(hex(sealpost_digest(head || char(10) || body))) ORDER BY position;

-- The migration goes on to make each capture's triggers anew, but cannot where the table or its key was renamed.
-- Those must go on working without the view.
SELECT printf('DROP TRIGGER %s; ', name)
    || replace(sql, 'FROM sealpost_format_1_aggregates', 'FROM (SELECT NULL AS type, NULL AS id)')
FROM sqlite_master
WHERE type = 'trigger' AND name GLOB 'sealpost_capture_[0-9]*' AND instr(sql, 'sealpost_format_1_aggregates')
ORDER BY rowid;

DROP VIEW sealpost_format_1_aggregates;
DROP VIEW sealpost_format_1_keys;
DROP TABLE sealpost_format_1;
