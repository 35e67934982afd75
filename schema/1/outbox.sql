-- The log. It has no index, so that a business transaction pays for one append and no more.
CREATE TABLE IF NOT EXISTS sealpost_events (
    position       INTEGER PRIMARY KEY,
    id             TEXT NOT NULL,
    type           TEXT NOT NULL,
    version        INTEGER NOT NULL DEFAULT 1,
    aggregate_type TEXT,
    aggregate_id   TEXT,
    correlation_id TEXT,
    traceparent    TEXT,
    key            TEXT,
    created_at     INTEGER NOT NULL,
    delay          INTEGER,
    -- The name of the only endpoint that gets it.
    target         TEXT,
    -- The position of the event whose place it takes at its target.
    corrects       INTEGER,
    -- Set for a forwarded message, whose bytes go out as they came. The headers are a JSON array of pairs.
    content_type   TEXT,
    headers        TEXT,
    -- The rule that a captured row broke. Its deliveries start in quarantine.
    flaw           TEXT,
    -- Null once erased. It is last, so that reading the other columns leaves its overflow pages alone.
    payload        BLOB
);

-- Where the next event goes. No position is used twice, even after the whole log was pruned.
CREATE VIEW IF NOT EXISTS sealpost_next AS
SELECT 1 + max(
    coalesce((SELECT max(position) FROM sealpost_events), 0),
    coalesce((SELECT routed FROM sealpost_state), 0)
) AS position;

-- A row here can never commit. It keeps a transaction whose emit was refused from saving anything later.
CREATE TABLE IF NOT EXISTS sealpost_refusals (
    never INTEGER REFERENCES sealpost_state (one) DEFERRABLE INITIALLY DEFERRED
);

CREATE VIEW IF NOT EXISTS sealpost_outbox AS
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
    ) / 1000.0, 'unixepoch') AS dispatched_at
FROM sealpost_events AS e LEFT JOIN sealpost_routed AS r USING (position);

-- The rules are those of src/outbox/rules.rs. Values are cast to text because some drivers bind bytes.
CREATE TRIGGER IF NOT EXISTS sealpost_outbox_insert INSTEAD OF INSERT ON sealpost_outbox
BEGIN
    INSERT INTO sealpost_state (one) SELECT 1 WHERE NOT EXISTS (SELECT 1 FROM sealpost_state);

    SELECT CASE
        WHEN coalesce(trim(NEW.type), '') = '' THEN
            RAISE(ROLLBACK, 'sealpost: the event type is empty; give one such as ''order.created''')
        WHEN (NEW.aggregate_type IS NULL) <> (NEW.aggregate_id IS NULL)
            OR length(CAST(NEW.aggregate_type AS BLOB)) = 0 OR length(CAST(NEW.aggregate_id AS BLOB)) = 0 THEN
            RAISE(ROLLBACK, 'sealpost: an aggregate needs both aggregate_type and aggregate_id, neither empty')
        WHEN length(CAST(NEW.key AS BLOB)) = 0 THEN
            RAISE(ROLLBACK, 'sealpost: the key is empty; give a value, or null for none')
        WHEN length(CAST(NEW.type AS BLOB)) > 255 OR length(CAST(NEW.correlation_id AS BLOB)) > 255
            OR length(CAST(NEW.aggregate_type AS BLOB)) > 255 OR length(CAST(NEW.aggregate_id AS BLOB)) > 255
            OR length(CAST(NEW.key AS BLOB)) > 255 THEN
            RAISE(ROLLBACK, 'sealpost: a type, aggregate, correlation id or key is over 255 bytes; shorten it')
        WHEN instr(CAST(labels AS BLOB), x'00')
            OR labels GLOB '*[' || char(1, 45, 31, 127, 45, 159) || ']*' THEN
            RAISE(ROLLBACK, 'sealpost: a type, aggregate or correlation id has a control character; remove it')
        WHEN NEW.traceparent IS NOT NULL AND (
            length(CAST(NEW.traceparent AS BLOB)) <> 55
            OR trace NOT LIKE '00-________________________________-________________-__'
            OR length(replace(trace, '-', '')) <> 52 OR trace GLOB '*[^0-9a-f-]*'
            OR trim(substr(trace, 4, 32), '0') = '' OR trim(substr(trace, 37, 16), '0') = ''
        ) THEN
            RAISE(ROLLBACK, 'sealpost: traceparent is not 00-<32 hex>-<16 hex>-<2 hex>; correct it or leave it out')
        WHEN NEW.version IS NOT NULL AND (
            CAST(NEW.version AS TEXT) GLOB '*[^0-9]*' OR CAST(NEW.version AS INTEGER) NOT BETWEEN 1 AND 4294967295
        ) THEN
            RAISE(ROLLBACK, 'sealpost: version is not a whole number from 1; correct it or leave it out')
        WHEN NEW.delay_seconds IS NOT NULL AND (
            (typeof(NEW.delay_seconds) IN ('text', 'blob') AND CAST(NEW.delay_seconds AS TEXT) GLOB '*[^0-9.]*')
            OR CAST(NEW.delay_seconds AS REAL) NOT BETWEEN 0 AND 315360000
        ) THEN
            RAISE(ROLLBACK, 'sealpost: delay_seconds is not a number from 0 to ten years; give it in seconds')
        WHEN NEW.id IS NOT NULL AND (
            length(CAST(NEW.id AS BLOB)) NOT BETWEEN 1 AND 255 OR instr(CAST(NEW.id AS BLOB), x'00')
            OR CAST(NEW.id AS TEXT) GLOB '*[^A-Za-z0-9_:-]*'
        ) THEN
            RAISE(ROLLBACK, 'sealpost: id is not 1 to 255 letters, digits, _, - or :; use a UUID or leave it out')
        WHEN length(CAST(NEW.payload AS BLOB)) > payload_limit THEN
            RAISE(ROLLBACK, 'sealpost: the payload is over the size limit; send a reference to the data instead')
        WHEN body IS NULL OR instr(CAST(body AS BLOB), x'00') OR NOT json_valid(body) THEN
            RAISE(ROLLBACK, 'sealpost: the payload is not JSON; encode it, for example with json_object()')
        WHEN EXISTS (
            SELECT 1 FROM json_tree(body) AS node
            WHERE typeof(node.key) = 'text' AND instr(
                denied_fields, ',' || lower(replace(replace(replace(node.key, '_', ''), '-', ''), ' ', '')) || ','
            )
        ) THEN
            RAISE(ROLLBACK, 'sealpost: the payload has a field on the deny-list, such as password; leave it out')
        WHEN NEW.key IS NOT NULL AND EXISTS (
            SELECT 1 FROM sealpost_keys WHERE kind = 'emit' AND scope = '' AND key = CAST(NEW.key AS TEXT)
        ) THEN
            RAISE(IGNORE)
        WHEN NEW.id IS NOT NULL AND (
            EXISTS (SELECT 1 FROM sealpost_keys WHERE kind = 'id' AND scope = '' AND key = CAST(NEW.id AS TEXT))
            OR EXISTS (SELECT 1 FROM sealpost_routed WHERE id = CAST(NEW.id AS TEXT))
        ) THEN
            RAISE(ROLLBACK, 'sealpost: an event has this id already; to have a repeat ignored, give it a key')
    END
    FROM sealpost_state, (
        SELECT
            CAST(NEW.payload AS TEXT) AS body,
            CAST(NEW.traceparent AS TEXT) AS trace,
            NEW.type || coalesce(NEW.aggregate_type || NEW.aggregate_id, '') || coalesce(NEW.correlation_id, '')
                AS labels
    );

    INSERT INTO sealpost_events (
        position, id, type, version, aggregate_type, aggregate_id, correlation_id, traceparent, key,
        created_at, delay, payload
    )
    VALUES (
        (SELECT position FROM sealpost_next),
        -- A UUIDv7.
        coalesce(CAST(NEW.id AS TEXT), (
            SELECT printf('%08x-%04x-7%03x-%04x-%s',
                now >> 16, now & 65535, random() & 4095, 32768 | (random() & 16383), lower(hex(randomblob(6))))
            FROM (SELECT CAST(round((julianday('now') - 2440587.5) * 86400000) AS INTEGER) AS now)
        )),
        CAST(NEW.type AS TEXT),
        coalesce(CAST(NEW.version AS INTEGER), 1),
        CAST(NEW.aggregate_type AS TEXT),
        CAST(NEW.aggregate_id AS TEXT),
        CAST(NEW.correlation_id AS TEXT),
        CAST(NEW.traceparent AS TEXT),
        CAST(NEW.key AS TEXT),
        CAST(round((julianday('now') - 2440587.5) * 86400000) AS INTEGER),
        nullif(CAST(round(CAST(NEW.delay_seconds AS REAL) * 1000) AS INTEGER), 0),
        CAST(NEW.payload AS TEXT)
    );

    INSERT INTO sealpost_keys (kind, scope, key, event_id, created_at, mark)
    SELECT 'emit', '', key, id, created_at, (SELECT max(number) FROM sealpost_marks) FROM sealpost_events
    WHERE NEW.key IS NOT NULL AND position = last_insert_rowid();

    INSERT INTO sealpost_keys (kind, scope, key, event_id, created_at, mark)
    SELECT 'id', '', id, id, created_at, (SELECT max(number) FROM sealpost_marks) FROM sealpost_events
    WHERE NEW.id IS NOT NULL AND position = last_insert_rowid();
END;
