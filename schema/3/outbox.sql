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

-- How `status` is to be read: 'plain', 'exit-code', 'retry-when', 'quarantine-when', or for a success that was none
-- 'said-no' or 'unclear'.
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
    NULL AS restart,
    strftime('%Y-%m-%dT%H:%M:%fZ', (e.created_at + e.delay) / 1000.0, 'unixepoch') AS send_at
FROM sealpost_events AS e LEFT JOIN sealpost_routed AS r USING (position);

-- A procedure: inserting a row emits an event whose values are in their canonical forms.
CREATE VIEW sealpost_emit (
    id, aggregate_id, correlation_id, key, type, aggregate_type, version, only_to, is_inexact, longest, payload,
    traceparent, delay, restart, send_at
) AS VALUES (0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0);

-- Each new connection parses every trigger, and a canonical form is long (src/store/canonical.rs). So the values go
-- through a single copy of it as rows, and are then turned back into columns.
CREATE TRIGGER sealpost_outbox_insert INSTEAD OF INSERT ON sealpost_outbox
BEGIN
    INSERT INTO sealpost_state (one) VALUES (1) ON CONFLICT DO NOTHING;

    INSERT INTO sealpost_emit
    SELECT
        max(iif(n = 1, text, NULL)), max(iif(n = 2, text, NULL)), max(iif(n = 3, text, NULL)),
        max(iif(n = 4, text, NULL)), max(iif(n = 5, text, NULL)), max(iif(n = 6, text, NULL)),
        max(iif(n = 7, text, NULL)), max(iif(n = 8, text, NULL)),
        -- Only in a condition does AND stop at its first half. Its second fails on the lowest integer.
        max(iif(n <= 6 AND is_inexact(given), 1, 0)),
        -- A key's limit is on its bytes as given, and not on their hex.
        max(iif(n BETWEEN 2 AND 6, length(CAST(iif(n = 4, given, text) AS BLOB)), 0)),
        canonical_text(NEW.payload), CAST(NEW.traceparent AS TEXT), NEW.delay_seconds, NEW.restart,
        CAST(NEW.send_at AS TEXT)
    FROM (
        -- Only the first four are ids, whose bytes may become hex. The limits keep SQLite from working `text` out anew
        -- for each of its uses.
        SELECT n, given, iif(n > 4 AND typeof(given) = 'blob', CAST(given AS TEXT), canonical_id(given)) AS text
        FROM (
            SELECT 1 AS n, NEW.id AS given UNION ALL SELECT 2, NEW.aggregate_id UNION ALL SELECT 3, NEW.correlation_id
            UNION ALL SELECT 4, NEW.key UNION ALL SELECT 5, NEW.type UNION ALL SELECT 6, NEW.aggregate_type
            UNION ALL SELECT 7, NEW.version UNION ALL SELECT 8, NEW.only_to LIMIT 8
        )
        WHERE given IS NOT NULL LIMIT 8
    );
END;

-- The rules are those of src/outbox/rules.rs. An INSERT with a SELECT, or an IN with over two values, would have SQLite
-- build another temporary table at each emit.
CREATE TRIGGER sealpost_emit_insert INSTEAD OF INSERT ON sealpost_emit
BEGIN
    SELECT CASE
        WHEN coalesce(trim(NEW.type), '') = '' THEN
            RAISE(ROLLBACK, 'sealpost: the event type is empty; give one such as ''order.created''')
        WHEN (NEW.aggregate_type IS NULL) <> (NEW.aggregate_id IS NULL) OR '' IN (NEW.aggregate_type, NEW.aggregate_id) THEN
            RAISE(ROLLBACK, 'sealpost: an aggregate needs both aggregate_type and aggregate_id, neither empty')
        WHEN NEW.is_inexact THEN
            RAISE(ROLLBACK, 'sealpost: an id or key is a double too large to be exact; bind it as text or a BigInt')
        WHEN NEW.key = '' THEN
            RAISE(ROLLBACK, 'sealpost: the key is empty; give a value, or null for none')
        WHEN NEW.longest > 255 THEN
            RAISE(ROLLBACK, 'sealpost: a type, aggregate, correlation id or key is over 255 bytes; shorten it')
        WHEN instr(names, char(0)) OR names GLOB '*[' || char(1, 45, 31, 127, 45, 159) || ']*' THEN
            RAISE(ROLLBACK, 'sealpost: a type, aggregate or correlation id has a control character; remove it')
        WHEN length(NEW.only_to) NOT BETWEEN 1 AND 64 OR instr(NEW.only_to, char(0))
            OR NEW.only_to GLOB '*[^A-Za-z0-9_.-]*' THEN
            RAISE(ROLLBACK, 'sealpost: only_to is not the name of an endpoint; give one name, or null for all')
        WHEN NEW.restart IS NOT NULL AND (
            CAST(NEW.restart AS TEXT) NOT IN ('', '0', '0.0', '1', '1.0') OR NEW.restart AND NEW.key IS NULL
        ) THEN
            RAISE(ROLLBACK, 'sealpost: restart is not 0 or 1, or has no key; give 1, with the key of the timer')
        WHEN NEW.version GLOB '*[^0-9]*' OR NEW.version + 0 NOT BETWEEN 1 AND 4294967295 THEN
            RAISE(ROLLBACK, 'sealpost: version is not a whole number from 1; correct it or leave it out')
        -- Text equals a double only if all of it is a number, as '-1.0E-5' is.
        WHEN typeof(NEW.delay) IN ('text', 'blob') AND CAST(NEW.delay AS TEXT) GLOB '*[^0-9.]*'
                AND CAST(NEW.delay AS REAL) <> CAST(NEW.delay AS TEXT)
            OR NEW.delay + 0 > 315360000 THEN
            RAISE(ROLLBACK, 'sealpost: delay_seconds is not a number, or is over ten years; give it in seconds')
        -- With no offset it must be as datetime() writes it, which is UTC. SQLite would take 30 February for 2 March.
        WHEN NEW.send_at IS NOT NULL AND (
            (NEW.send_at GLOB '????-??-?? ??:??*' OR NEW.send_at GLOB '????-??-??T??:??*[Zz+-]*')
            AND date(substr(NEW.send_at, 1, 10), '+0 days') = substr(NEW.send_at, 1, 10)
            AND julianday(NEW.send_at) - julianday('now') <= 3650 AND coalesce(NEW.delay + 0, 0) = 0
        ) IS NOT TRUE THEN
            RAISE(ROLLBACK, 'sealpost: send_at is no time with an offset, is over ten years ahead, or has a delay beside it; give one such as ''2027-04-01T09:00:00+01:00''')
        WHEN length(NEW.id) NOT BETWEEN 1 AND 255 OR instr(NEW.id, char(0)) OR NEW.id GLOB '*[^A-Za-z0-9_:-]*' THEN
            RAISE(ROLLBACK, 'sealpost: id is not 1 to 255 letters, digits, _, - or :; use a UUID or leave it out')
        WHEN bytes > payload_limit THEN
            RAISE(ROLLBACK, 'sealpost: the payload is over the size limit; send a reference to the data instead')
        WHEN NEW.payload IS NULL OR instr(CAST(NEW.payload AS BLOB), x'00') OR NOT json_valid(NEW.payload) OR (
            -- SQLite takes 1,000 levels since 3.42, and 2,000 before. There, 1,000 more are put around the payload.
            bytes > 2000 AND json_valid(printf('%.1001c%.1001c', '[', ']'))
            AND NOT json_valid(printf('%.1000c%s%.1000c', '[', NEW.payload, ']'))
        ) THEN
            RAISE(ROLLBACK, 'sealpost: the payload is not JSON, or is nested deeper than 1000 levels; encode it, for example with json_object()')
        WHEN EXISTS (
            SELECT 1 FROM json_tree(NEW.payload) AS node
            WHERE typeof(node.key) = 'text' AND instr(
                denied_fields, ',' || lower(replace(replace(replace(node.key, '_', ''), '-', ''), ' ', '')) || ','
            )
        ) THEN
            RAISE(ROLLBACK, 'sealpost: the payload has a field on the deny-list, such as password; leave it out. `sealpost emit --dry-run TYPE PAYLOAD` names the field')
        WHEN NEW.restart IS NOT TRUE AND EXISTS (SELECT 1 FROM sealpost_event_keys WHERE key = NEW.key) THEN
            RAISE(IGNORE)
        WHEN EXISTS (SELECT 1 FROM sealpost_keys WHERE kind = 'id' AND scope = '' AND key = NEW.id)
            OR EXISTS (SELECT 1 FROM sealpost_routed WHERE id = NEW.id) THEN
            RAISE(ROLLBACK, 'sealpost: an event has this id already; to have a repeat ignored, give it a key')
    END
    FROM sealpost_state, (
        SELECT
            NEW.type || coalesce(NEW.aggregate_type || NEW.aggregate_id, '') || coalesce(NEW.correlation_id, '') AS names,
            length(CAST(NEW.payload AS BLOB)) AS bytes
    );

    INSERT INTO sealpost_cancel_at
    VALUES (iif(NEW.restart, NEW.key, NULL), round((julianday('now') - 2440587.5) * 86400000));

    INSERT INTO sealpost_events (
        position, id, type, version, aggregate_type, aggregate_id, correlation_id, traceparent, key,
        created_at, delay, target, payload
    )
    VALUES (
        (SELECT position FROM sealpost_next),
        -- A UUIDv7.
        coalesce(NEW.id, (
            SELECT printf('%08x-%04x-7%03x-%04x-%s',
                now >> 16, now & 65535, random() & 4095, 32768 | (random() & 16383), lower(hex(randomblob(6))))
            FROM (SELECT round((julianday('now') - 2440587.5) * 86400000) AS now)
        )),
        NEW.type, coalesce(NEW.version, 1), NEW.aggregate_type, NEW.aggregate_id, NEW.correlation_id,
        -- It often comes from a browser, and a malformed one must not fail a checkout.
        (
            SELECT trace FROM (SELECT NEW.traceparent AS trace)
            WHERE length(CAST(trace AS BLOB)) = 55
                AND trace LIKE '00-________________________________-________________-__'
                AND length(replace(trace, '-', '')) = 52 AND trace NOT GLOB '*[^0-9a-f-]*'
                AND trace NOT LIKE '00-00000000000000000000000000000000-%' AND trace NOT LIKE '%-0000000000000000-__'
        ),
        NEW.key,
        round((julianday('now') - 2440587.5) * 86400000),
        -- A time that has passed gives the shortest delay, so that the event is a timer all the same.
        max(round(coalesce((julianday(NEW.send_at) - julianday('now')) * 86400, nullif(NEW.delay + 0, 0)) * 1000), 1),
        NEW.only_to, NEW.payload
    );

    INSERT INTO sealpost_take_key VALUES ('emit', NEW.key);
    INSERT INTO sealpost_take_key VALUES ('id', NEW.id);
END;

-- A procedure: inserting a row gives a key to the event that was just added.
CREATE VIEW sealpost_take_key (kind, key) AS VALUES (0, 0);

CREATE TRIGGER sealpost_take_key_insert INSTEAD OF INSERT ON sealpost_take_key WHEN NEW.key IS NOT NULL
BEGIN
    INSERT INTO sealpost_keys (kind, scope, key, event_id, created_at, mark)
    SELECT NEW.kind, '', NEW.key, id, created_at, (SELECT max(number) FROM sealpost_marks) FROM sealpost_events
    WHERE position = last_insert_rowid()
    -- Only a restart finds the key taken, by an event that was too far on to be cancelled.
    ON CONFLICT DO UPDATE SET event_id = excluded.event_id, created_at = excluded.created_at, mark = excluded.mark;
END;
