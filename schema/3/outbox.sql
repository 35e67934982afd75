-- Deliveries, and the view through which programs emit.

-- Why it was quarantined: 'unsendable', 'failed' or 'outcome-unknown'. A skipped delivery keeps it. `reason` says the
-- same to a person.
ALTER TABLE sealpost_deliveries ADD COLUMN cause TEXT;
-- Older formats have only the sentence. This reads the table once, and writes only the rows that a person can retry.
UPDATE sealpost_deliveries SET cause = CASE
    WHEN reason GLOB 'outcome unknown*' THEN 'outcome-unknown'
    WHEN reason GLOB 'refused: *' OR reason GLOB 'out of retries: *' THEN 'failed'
    ELSE 'unsendable'
END
WHERE state = 'quarantined' OR state = 'skipped' AND reason GLOB 'outcome unknown*';

-- How `status` is to be read: 'plain', 'exit-code', or for a success that was none 'said-no' or 'unclear'.
ALTER TABLE sealpost_attempts ADD COLUMN status_kind TEXT NOT NULL DEFAULT 'plain';
UPDATE sealpost_attempts SET status_kind = 'exit-code' WHERE status IS NOT NULL AND endpoint IN (
    SELECT number FROM sealpost_endpoints WHERE CASE WHEN json_valid(settings) THEN settings ->> 'command' IS NOT NULL END
);
UPDATE sealpost_attempts SET status_kind = iif(outcome = 'unknown', 'unclear', 'said-no')
WHERE status_kind = 'plain' AND status BETWEEN 200 AND 299 AND outcome IN ('unknown', 'likely-event');

CREATE VIEW sealpost_outbox AS
SELECT
    e.id, e.type, e.version, e.aggregate_type, e.aggregate_id, r.sequence, e.correlation_id, e.traceparent, e.key,
    e.delay / 1000.0 AS delay_seconds,
    e.payload,
    strftime('%Y-%m-%dT%H:%M:%fZ', e.created_at / 1000.0, 'unixepoch') AS created_at,
    strftime('%Y-%m-%dT%H:%M:%fZ', (
        SELECT CASE
            WHEN count(*) = 0 THEN r.routed_at
            WHEN total(d.state IN ('pending', 'quarantined')) = 0 THEN max(d.finished_at)
        END
        FROM sealpost_deliveries AS d WHERE d.event = e.position AND d.replay = 0
    ) / 1000.0, 'unixepoch') AS dispatched_at,
    e.target AS only_to,
    NULL AS restart
FROM sealpost_events AS e LEFT JOIN sealpost_routed AS r USING (position);

-- The rules are those of src/outbox/rules.rs. src/store/canonical.rs writes out the canonical forms.
CREATE TRIGGER sealpost_outbox_insert INSTEAD OF INSERT ON sealpost_outbox
BEGIN
    INSERT INTO sealpost_state (one) SELECT 1 WHERE NOT EXISTS (SELECT 1 FROM sealpost_state);

    SELECT CASE
        WHEN coalesce(trim(NEW.type), '') = '' THEN
            RAISE(ROLLBACK, 'sealpost: the event type is empty; give one such as ''order.created''')
        WHEN (NEW.aggregate_type IS NULL) <> (NEW.aggregate_id IS NULL)
            OR length(CAST(NEW.aggregate_type AS BLOB)) = 0 OR length(CAST(NEW.aggregate_id AS BLOB)) = 0 THEN
            RAISE(ROLLBACK, 'sealpost: an aggregate needs both aggregate_type and aggregate_id, neither empty')
        WHEN is_inexact(NEW.aggregate_id) OR is_inexact(NEW.correlation_id) OR is_inexact(NEW.key)
            OR is_inexact(NEW.id) OR is_inexact(NEW.type) OR is_inexact(NEW.aggregate_type) THEN
            RAISE(ROLLBACK, 'sealpost: an id or key is a double too large to be exact; bind it as text or a BigInt')
        WHEN length(CAST(NEW.key AS BLOB)) = 0 THEN
            RAISE(ROLLBACK, 'sealpost: the key is empty; give a value, or null for none')
        WHEN length(CAST(NEW.type AS BLOB)) > 255 OR length(CAST(correlation AS BLOB)) > 255
            OR length(CAST(NEW.aggregate_type AS BLOB)) > 255 OR length(CAST(aggregate AS BLOB)) > 255
            OR length(CAST(NEW.key AS BLOB)) > 255 THEN
            RAISE(ROLLBACK, 'sealpost: a type, aggregate, correlation id or key is over 255 bytes; shorten it')
        WHEN instr(CAST(names || coalesce(aggregate, '') || coalesce(correlation, '') AS BLOB), x'00')
            OR names || coalesce(aggregate, '') || coalesce(correlation, '')
                GLOB '*[' || char(1, 45, 31, 127, 45, 159) || ']*' THEN
            RAISE(ROLLBACK, 'sealpost: a type, aggregate or correlation id has a control character; remove it')
        WHEN NEW.only_to IS NOT NULL AND (
            length(CAST(NEW.only_to AS BLOB)) NOT BETWEEN 1 AND 64 OR instr(CAST(NEW.only_to AS BLOB), x'00')
            OR CAST(NEW.only_to AS TEXT) GLOB '*[^A-Za-z0-9_.-]*'
        ) THEN
            RAISE(ROLLBACK, 'sealpost: only_to is not the name of an endpoint; give one name, or null for all')
        WHEN CAST(NEW.restart AS TEXT) NOT IN ('', '0', '0.0', '1', '1.0')
            OR CAST(NEW.restart AS INTEGER) AND NEW.key IS NULL THEN
            RAISE(ROLLBACK, 'sealpost: restart is not 0 or 1, or has no key; give 1, with the key of the timer')
        WHEN NEW.version IS NOT NULL AND (
            canonical_text(NEW.version) GLOB '*[^0-9]*'
            OR CAST(NEW.version AS INTEGER) NOT BETWEEN 1 AND 4294967295
        ) THEN
            RAISE(ROLLBACK, 'sealpost: version is not a whole number from 1; correct it or leave it out')
        WHEN NEW.delay_seconds IS NOT NULL AND (
            -- Text equals a double only if all of it is a number, as '-1.0E-5' is.
            typeof(NEW.delay_seconds) IN ('text', 'blob') AND CAST(NEW.delay_seconds AS TEXT) GLOB '*[^0-9.]*'
                AND CAST(NEW.delay_seconds AS REAL) <> CAST(NEW.delay_seconds AS TEXT)
            OR CAST(NEW.delay_seconds AS REAL) > 315360000
        ) THEN
            RAISE(ROLLBACK, 'sealpost: delay_seconds is not a number, or is over ten years; give it in seconds')
        WHEN NEW.id IS NOT NULL AND (
            length(CAST(own_id AS BLOB)) NOT BETWEEN 1 AND 255 OR instr(CAST(own_id AS BLOB), x'00')
            OR own_id GLOB '*[^A-Za-z0-9_:-]*'
        ) THEN
            RAISE(ROLLBACK, 'sealpost: id is not 1 to 255 letters, digits, _, - or :; use a UUID or leave it out')
        WHEN length(CAST(NEW.payload AS BLOB)) > payload_limit THEN
            RAISE(ROLLBACK, 'sealpost: the payload is over the size limit; send a reference to the data instead')
        WHEN body IS NULL OR instr(CAST(body AS BLOB), x'00') OR NOT json_valid(body) OR (
            -- SQLite takes 1,000 levels since 3.42, and 2,000 before. There, 1,000 more are put around the payload.
            length(NEW.payload) > 2000 AND json_valid(printf('%.1001c%.1001c', '[', ']'))
            AND NOT json_valid(printf('%.1000c%s%.1000c', '[', body, ']'))
        ) THEN
            RAISE(ROLLBACK, 'sealpost: the payload is not JSON, or is nested deeper than 1000 levels; encode it, for example with json_object()')
        WHEN EXISTS (
            SELECT 1 FROM json_tree(body) AS node
            WHERE typeof(node.key) = 'text' AND instr(
                denied_fields, ',' || lower(replace(replace(replace(node.key, '_', ''), '-', ''), ' ', '')) || ','
            )
        ) THEN
            RAISE(ROLLBACK, 'sealpost: the payload has a field on the deny-list, such as password; leave it out. `sealpost emit --dry-run TYPE PAYLOAD` names the field')
        WHEN NEW.key IS NOT NULL AND CAST(NEW.restart AS INTEGER) IS NOT 1 AND EXISTS (
            SELECT 1 FROM sealpost_keys WHERE kind = 'emit' AND scope = '' AND key = canonical_id(NEW.key)
        ) THEN
            RAISE(IGNORE)
        WHEN NEW.id IS NOT NULL AND (
            EXISTS (SELECT 1 FROM sealpost_keys WHERE kind = 'id' AND scope = '' AND key = own_id)
            OR EXISTS (SELECT 1 FROM sealpost_routed WHERE id = own_id)
        ) THEN
            RAISE(ROLLBACK, 'sealpost: an event has this id already; to have a repeat ignored, give it a key')
    END
    FROM sealpost_state, (
        SELECT
            CAST(NEW.payload AS TEXT) AS body,
            NEW.type || coalesce(NEW.aggregate_type, '') AS names,
            canonical_id(NEW.aggregate_id) AS aggregate,
            canonical_id(NEW.correlation_id) AS correlation,
            canonical_id(NEW.id) AS own_id
    );

    -- With a SELECT and a WHERE, SQLite would build a temporary table at each emit.
    INSERT INTO sealpost_cancel (key) VALUES (iif(CAST(NEW.restart AS INTEGER), NEW.key, NULL));

    INSERT INTO sealpost_events (
        position, id, type, version, aggregate_type, aggregate_id, correlation_id, traceparent, key,
        created_at, delay, target, payload
    )
    VALUES (
        (SELECT position FROM sealpost_next),
        -- A UUIDv7.
        coalesce(canonical_id(NEW.id), (
            SELECT printf('%08x-%04x-7%03x-%04x-%s',
                now >> 16, now & 65535, random() & 4095, 32768 | (random() & 16383), lower(hex(randomblob(6))))
            FROM (SELECT CAST(round((julianday('now') - 2440587.5) * 86400000) AS INTEGER) AS now)
        )),
        canonical_text(NEW.type),
        coalesce(CAST(NEW.version AS INTEGER), 1),
        canonical_text(NEW.aggregate_type),
        canonical_id(NEW.aggregate_id),
        canonical_id(NEW.correlation_id),
        -- It often comes from a browser, and a malformed one must not fail a checkout.
        (
            SELECT trace FROM (SELECT CAST(NEW.traceparent AS TEXT) AS trace)
            WHERE length(CAST(trace AS BLOB)) = 55
                AND trace LIKE '00-________________________________-________________-__'
                AND length(replace(trace, '-', '')) = 52 AND trace NOT GLOB '*[^0-9a-f-]*'
                AND trim(substr(trace, 4, 32), '0') <> '' AND trim(substr(trace, 37, 16), '0') <> ''
        ),
        canonical_id(NEW.key),
        CAST(round((julianday('now') - 2440587.5) * 86400000) AS INTEGER),
        -- A time that has passed gives the shortest delay, so that the event is a timer all the same.
        max(CAST(round(nullif(CAST(NEW.delay_seconds AS REAL), 0) * 1000) AS INTEGER), 1),
        canonical_text(NEW.only_to),
        canonical_text(NEW.payload)
    );

    INSERT INTO sealpost_keys (kind, scope, key, event_id, created_at, mark)
    SELECT 'emit', '', key, id, created_at, (SELECT max(number) FROM sealpost_marks) FROM sealpost_events
    WHERE NEW.key IS NOT NULL AND position = last_insert_rowid()
    -- Only a restart finds the key taken, by an event that was too far on to be cancelled.
    ON CONFLICT (kind, scope, key) DO UPDATE
    SET event_id = excluded.event_id, created_at = excluded.created_at, mark = excluded.mark;

    INSERT INTO sealpost_keys (kind, scope, key, event_id, created_at, mark)
    SELECT 'id', '', id, id, created_at, (SELECT max(number) FROM sealpost_marks) FROM sealpost_events
    WHERE NEW.id IS NOT NULL AND position = last_insert_rowid();
END;
