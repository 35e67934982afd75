-- The whole schema of today's format, for reading. To load one, use the output of `sealpost schema`, in which
-- canonical_id, canonical_text and is_inexact are written out (src/store/canonical.rs).
--
-- Generated from the numbered folders by: cargo test --test upgrade rewrite_current_schema -- --ignored

-- ==== state ====

-- Every time in these tables is in milliseconds since 1970. Programs use the views; the tables may change.

-- One row. It is made on first use, so that a file built from a dump of the schema works.
CREATE TABLE sealpost_state (
    one           INTEGER PRIMARY KEY CHECK (one = 1),
    -- The log is routed up to this position.
    routed        INTEGER NOT NULL DEFAULT 0,
    -- Raised by each change that a running relay must notice.
    revision      INTEGER NOT NULL DEFAULT 0,
    -- The latest time at which a delivery was scheduled. A clock that shows less has stepped back.
    clock_seen    INTEGER NOT NULL DEFAULT 0,
    -- JSON: how long finished things stay. Null for the defaults.
    retention     TEXT,
    -- The time of the newest event, and of the newest inbox row, that was pruned. Null until one is.
    events_pruned_until   INTEGER,
    messages_pruned_until INTEGER,
    -- Set only in a backup: when it was taken.
    backed_up_at  INTEGER,
    payload_limit INTEGER NOT NULL DEFAULT 1048576,
    -- In lower case, without '_', '-' or ' ', each between commas.
    denied_fields TEXT NOT NULL DEFAULT
        ',cardnumber,creditcardnumber,cvc,cvv,password,passwd,token,accesstoken,refreshtoken,apikey,',
    -- JSON: which file this was, and where, at the last start of a relay or a link. Null until there has been one.
    place TEXT,
    -- Set in a copy at its first start: the end of its log then. The original may have sent the events up to there.
    copied_until INTEGER,
    -- Why the file is retired. It then also has triggers, named sealpost_retired_*, that refuse new work.
    retired TEXT
);

-- The last row is the file's present origin; the first dates its installation.
CREATE TABLE sealpost_origin_ids (
    number     INTEGER PRIMARY KEY,
    id         TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    -- Set for an origin that was begun in the live file, which a running relay must not take for another file.
    is_renewal INTEGER NOT NULL DEFAULT 0
);

-- The application's own migrations that have run.
CREATE TABLE sealpost_migrations (
    number     INTEGER PRIMARY KEY,
    applied_at INTEGER NOT NULL
);

-- What must not happen twice: 'emit' for an event's key, 'id' for an id that a caller chose, 'once' for a message.
CREATE TABLE sealpost_keys (
    kind       TEXT NOT NULL,
    scope      TEXT NOT NULL,
    key        TEXT NOT NULL,
    event_id   TEXT,
    created_at INTEGER NOT NULL,
    -- The last row of sealpost_marks at that time.
    mark       INTEGER,
    -- Another key of the same event. A cancel by either frees both.
    twin TEXT,
    PRIMARY KEY (kind, scope, key)
) WITHOUT ROWID;

CREATE TABLE sealpost_audit (
    number  INTEGER PRIMARY KEY,
    at      INTEGER NOT NULL,
    actor   TEXT NOT NULL,
    action  TEXT NOT NULL,
    subject TEXT NOT NULL,
    reason  TEXT
);

-- ==== outbox ====

-- The log. It has no index, so that a business transaction pays for one append and no more.
CREATE TABLE sealpost_events (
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
    payload        BLOB,
    -- Set for an event with a target that takes a place in its aggregate's order there, though it gets no sequence. So a
    -- delivery's `sequence` now holds its rank in its lane: its event's position, or for a correction its original's rank.
    -- Format 1 wrote the event's sequence, which is never above its position, so those rows stay ahead of new ones.
    in_order INTEGER NOT NULL DEFAULT 0,
    -- The source of the message that it passes on. That message's id is its correlation id.
    source TEXT,
    -- Where in a forwarded payload its data lies: 'body', 'envelope' or 'form'.
    data_in TEXT
);

-- Where the next event goes. No position is used twice, even after the whole log was pruned.
CREATE VIEW sealpost_next AS
SELECT 1 + max(
    coalesce((SELECT max(position) FROM sealpost_events), 0),
    coalesce((SELECT routed FROM sealpost_state), 0)
) AS position;

-- A row here can never commit. It keeps a transaction whose emit was refused from saving anything later.
CREATE TABLE sealpost_refusals (
    never INTEGER REFERENCES sealpost_state (one) DEFERRABLE INITIALLY DEFERRED
);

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

-- A procedure: inserting a row emits an event whose values are in their canonical forms.
CREATE VIEW sealpost_emit (
    id, aggregate_id, correlation_id, key, type, aggregate_type, version, only_to, is_inexact, longest, payload,
    traceparent, delay, restart, send_at
) AS VALUES (0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0);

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

-- ==== relay ====

CREATE TABLE sealpost_endpoints (
    number       INTEGER PRIMARY KEY,
    name         TEXT NOT NULL UNIQUE,
    -- JSON. Null once the endpoint is removed: its row stays for the deliveries that name it.
    settings     TEXT,
    created_at   INTEGER NOT NULL,
    paused_at    INTEGER,
    pause_reason TEXT,
    -- How many events it has accepted, and when the last.
    accepted     INTEGER NOT NULL DEFAULT 0,
    accepted_at  INTEGER,
    -- The last failure, until the next success.
    last_error   TEXT,
    away_since   INTEGER,
    probes       INTEGER NOT NULL DEFAULT 0,
    -- No request leaves earlier: the next probe, a Retry-After, or the rate limit.
    not_before   INTEGER NOT NULL DEFAULT 0,
    lease_token  TEXT,
    lease_beats  INTEGER NOT NULL DEFAULT 0,
    lease_at     INTEGER NOT NULL DEFAULT 0,
    -- The different events that have failed since the endpoint last accepted one: at their first try, and at a retry.
    failed_untried INTEGER NOT NULL DEFAULT 0,
    failed_retries INTEGER NOT NULL DEFAULT 0,
    -- Its last failure was no connection, or no answer in time.
    is_silent INTEGER NOT NULL DEFAULT 0,
    -- An untried event may leave this many milliseconds ahead of `not_before`, while only retries wait for a probe.
    untried_lead INTEGER NOT NULL DEFAULT 0,
    -- The config file that gave it its settings: its path, from the database's folder if it is inside that. Empty if the
    -- path is not known, since format 2 did not keep it.
    config TEXT,
    -- Set while it is paused for having left its config. 'resume' if putting it back ends the pause, and 'stay' if a
    -- person has paused it too.
    on_return TEXT,
    -- While it is set, a forwarded envelope is quarantined at this endpoint with this reason. A retry of one clears it.
    envelopes_held_for TEXT,
    -- JSON pairs, oldest first: the last position in the log for which it had another name, and that name.
    former_names TEXT NOT NULL DEFAULT '[]',
    -- Its `accepted` when its provider last refused its refresh token. Null after a refresh that worked.
    grant_refused_after INTEGER
);

-- Never pruned, so that a sequence never starts again. An aggregate's number is its first event's position.
CREATE TABLE sealpost_aggregates (
    type     TEXT NOT NULL,
    id       TEXT NOT NULL,
    number   INTEGER NOT NULL,
    sequence INTEGER NOT NULL,
    PRIMARY KEY (type, id)
) WITHOUT ROWID;

-- What routing adds to an event. The indexes are here so that the log needs none, and the row is narrow so that a
-- search reads no payloads.
CREATE TABLE sealpost_routed (
    position       INTEGER PRIMARY KEY,
    id             TEXT NOT NULL,
    type           TEXT NOT NULL,
    origin         INTEGER NOT NULL,
    aggregate      INTEGER,
    sequence       INTEGER,
    correlation_id TEXT,
    created_at     INTEGER NOT NULL,
    routed_at      INTEGER NOT NULL,
    -- For a correction, and a correction of that: the position of the event that was first amended.
    original       INTEGER,
    -- When a prune found that the row had finished at an impossible time. Its retention counts from here.
    kept_from INTEGER,
    -- Set for a correction whose envelope says that it is one. Format 1's did not, and a retry must send the same bytes.
    says_correction INTEGER NOT NULL DEFAULT 0
);

CREATE INDEX sealpost_routed_original ON sealpost_routed (original) WHERE original IS NOT NULL;

CREATE INDEX sealpost_routed_id ON sealpost_routed (id);

CREATE INDEX sealpost_routed_aggregate ON sealpost_routed (aggregate) WHERE aggregate IS NOT NULL;

CREATE INDEX sealpost_routed_correlation ON sealpost_routed (correlation_id)
    WHERE correlation_id IS NOT NULL;

-- One event on its way to one endpoint. `replay` is 0 for the original delivery.
CREATE TABLE sealpost_deliveries (
    event         INTEGER NOT NULL,
    endpoint      INTEGER NOT NULL,
    replay        INTEGER NOT NULL,
    -- Open: pending, quarantined. Finished: delivered, skipped, shadowed, amended, cancelled.
    state         TEXT NOT NULL,
    flow          INTEGER NOT NULL,
    format        TEXT NOT NULL,
    -- The open deliveries of one endpoint, replay and aggregate are a lane. Null: it neither holds nor is held.
    aggregate     INTEGER,
    sequence      INTEGER,
    -- Its age counts from here: the commit, or the end of a delay.
    since         INTEGER NOT NULL,
    is_delayed    INTEGER NOT NULL DEFAULT 0,
    -- Set only while it is pending and at the head of its lane. 0: untried and ready.
    due_at        INTEGER,
    -- The clock's reading when `due_at` was worked out.
    scheduled_at  INTEGER,
    -- Requests made, and how many of them used a step of the retry schedule.
    attempts      INTEGER NOT NULL DEFAULT 0,
    spent         INTEGER NOT NULL DEFAULT 0,
    -- Failures in a row that spent nothing.
    unspent       INTEGER NOT NULL DEFAULT 0,
    -- The endpoint's `accepted` at the last failure, and whether it has ever failed while others were accepted.
    accepted_mark INTEGER,
    suspect       INTEGER NOT NULL DEFAULT 0,
    -- For an endpoint with an idempotency window: the first request that may have been acted on.
    first_sent_at INTEGER,
    -- When it left `pending`; for a delivered one, the answer's status and time; for the others, why.
    finished_at   INTEGER,
    status        INTEGER,
    took          INTEGER,
    reason        TEXT,
    -- Null: the body is the event itself, in the delivery's format.
    template INTEGER,
    -- Why it was quarantined: 'unsendable', 'failed' or 'outcome-unknown'. A skipped delivery keeps it. `reason` says the
    -- same to a person.
    cause TEXT,
    -- Set in a row that stands for the deliveries of several endpoints, whose filters all turned the event down as it was
    -- routed: their numbers, as a JSON array. Its `endpoint` is then below 0, and its `flow` is that of one of them.
    endpoints TEXT,
    -- Its type goes ahead of others. While it is untried and ready, its `due_at` is then -1. A `due_at` below that is
    -- the turn of a superseded event: its position less 2^52, or less 2^53 for a type that goes first.
    is_first INTEGER NOT NULL DEFAULT 0,
    -- If it can expire: its endpoint's `counted` at the moment when it came due. Null counts as 0.
    waits_from INTEGER,
    -- It means nothing once that batch is gone. 0: it goes alone, since it may have arrived before its endpoint had batches.
    batch INTEGER,
    -- Set if it goes as a 'marker' or a 'snapshot' of a mirror, or as the 'deleted' of a row that has left the filter.
    mirrored_as TEXT,
    PRIMARY KEY (event, endpoint, replay)
) WITHOUT ROWID;

CREATE INDEX sealpost_deliveries_due ON sealpost_deliveries (endpoint, replay > 0, due_at)
    WHERE due_at IS NOT NULL;

CREATE INDEX sealpost_deliveries_retrying ON sealpost_deliveries (endpoint, due_at)
    WHERE due_at IS NOT NULL AND attempts > 0;

CREATE INDEX sealpost_deliveries_lane ON sealpost_deliveries (endpoint, replay, aggregate, sequence)
    WHERE state IN ('pending', 'quarantined') AND aggregate IS NOT NULL;

CREATE INDEX sealpost_deliveries_open ON sealpost_deliveries (flow, state, since, is_delayed)
    WHERE state IN ('pending', 'quarantined');

-- Attempts that did not finish their delivery. Like ones in a row share a record, named by the first one's number.
CREATE TABLE sealpost_attempts (
    event    INTEGER NOT NULL,
    endpoint INTEGER NOT NULL,
    replay   INTEGER NOT NULL,
    attempt  INTEGER NOT NULL,
    count    INTEGER NOT NULL,
    first_at INTEGER NOT NULL,
    last_at  INTEGER NOT NULL,
    took     INTEGER NOT NULL,
    -- Whose fault: endpoint, unknown, gone, event, likely-event. Or 'accepted', after the delivery was called off.
    outcome  TEXT NOT NULL,
    status   INTEGER,
    -- The error, or the start of the response.
    excerpt  TEXT,
    -- How `status` is to be read: 'plain', 'exit-code', 'retry-when', 'quarantine-when', or for a success that was none
    -- 'said-no' or 'unclear'.
    status_kind TEXT NOT NULL DEFAULT 'plain',
    PRIMARY KEY (event, endpoint, replay, attempt)
) WITHOUT ROWID;

-- Totals for one kind of event at one endpoint. Endpoint 0 counts the events that no endpoint wanted.
CREATE TABLE sealpost_flows (
    number         INTEGER PRIMARY KEY,
    endpoint       INTEGER NOT NULL,
    type           TEXT NOT NULL,
    aggregate_type TEXT NOT NULL,
    routed         INTEGER NOT NULL DEFAULT 0,
    delivered      INTEGER NOT NULL DEFAULT 0,
    failures       INTEGER NOT NULL DEFAULT 0,
    quarantines    INTEGER NOT NULL DEFAULT 0,
    -- The events that the endpoint's `when` turned down. Their deliveries are 'filtered'.
    filtered INTEGER NOT NULL DEFAULT 0,
    superseded INTEGER NOT NULL DEFAULT 0,
    expired INTEGER NOT NULL DEFAULT 0,
    -- The routing cursor when it last got an event.
    last_routed INTEGER,
    UNIQUE (endpoint, type, aggregate_type)
);

-- Original deliveries by minute and commit-to-delivery time, in the buckets of src/relay/tally.rs.
-- Bucket -1 counts failed attempts.
CREATE TABLE sealpost_history (
    minute INTEGER NOT NULL,
    flow   INTEGER NOT NULL,
    bucket INTEGER NOT NULL,
    count  INTEGER NOT NULL,
    PRIMARY KEY (minute, flow, bucket)
) WITHOUT ROWID;

-- ==== inbox ====

-- The inbox's tables, and the views that other programs use. The rules of order and retry are in order.sql.

-- What the triggers need to know of a source, or of an endpoint whose replies are kept. It holds no secret.
CREATE TABLE sealpost_sources (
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
    received_at  INTEGER,
    -- For a source that reads a NATS stream: the stream, its time of creation and the filter, as one text; and the
    -- sequence up to which every message is in this file.
    stream TEXT,
    stream_sequence INTEGER
) WITHOUT ROWID;

-- A row outlives its body, so that a late duplicate is still known.
CREATE TABLE sealpost_messages (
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
    kept_from INTEGER,
    -- For a message from a peer: what tells a repeat from another event with the same id.
    fingerprint BLOB,
    -- Its lane, for as long as it can matter to the others there. The list is in two halves, since for an IN with over
    -- two values SQLite builds a temporary table, here several times at each write.
    queue TEXT AS (iif(status IN ('done', 'stale') OR status IN ('unhandled', 'skipped'), NULL, lane)),
    UNIQUE (source, id)
);

-- To search by time alone, name every status and every source.
CREATE INDEX sealpost_messages_by_status ON sealpost_messages (status, source, received_at);

CREATE INDEX sealpost_messages_by_aggregate ON sealpost_messages (aggregate_id)
WHERE aggregate_id IS NOT NULL;

CREATE INDEX sealpost_messages_due ON sealpost_messages (source, status, due_at)
WHERE status = 'retrying' OR status = 'held';

CREATE INDEX sealpost_messages_by_sequence ON sealpost_messages (lane, status, sequence)
WHERE status = 'waiting' OR status = 'skipped';

CREATE TABLE sealpost_bodies (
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
CREATE TABLE sealpost_lanes (
    lane    TEXT PRIMARY KEY,
    handled INTEGER NOT NULL
) WITHOUT ROWID;

CREATE VIEW sealpost_inbox_rows AS
SELECT
    source, id, type, version, origin, aggregate_type, aggregate_id, sequence, status, reason, attempts, duplicates,
    strftime('%Y-%m-%dT%H:%M:%fZ', received_at / 1000.0, 'unixepoch') AS received_at,
    strftime('%Y-%m-%dT%H:%M:%fZ', handled_at / 1000.0, 'unixepoch') AS handled_at,
    content_type, headers, http_status, body, position
FROM sealpost_messages LEFT JOIN sealpost_bodies USING (position);

-- A retry shows as pending once it is due, or is further off than any wait, which means that the clock stepped back.
-- Each part has one status and one range of an index, so that a poll reads none of the retries that are not due.
-- The plus keeps SQLite from turning a new reason into text before the trigger can spell it.
CREATE VIEW sealpost_inbox AS
SELECT
    source, id, type, version, origin, aggregate_type, aggregate_id, sequence, status, +reason AS reason, attempts,
    duplicates, received_at, handled_at, content_type, headers, http_status, body, position
FROM sealpost_inbox_rows WHERE status <> 'retrying'
UNION ALL
SELECT
    source, id, type, version, origin, aggregate_type, aggregate_id, sequence, CAST('pending' AS TEXT), +reason, attempts,
    m.duplicates,
    strftime('%Y-%m-%dT%H:%M:%fZ', m.received_at / 1000.0, 'unixepoch'),
    strftime('%Y-%m-%dT%H:%M:%fZ', handled_at / 1000.0, 'unixepoch'),
    content_type, headers, http_status, body, position
FROM sealpost_sources CROSS JOIN sealpost_messages AS m ON source = name LEFT JOIN sealpost_bodies USING (position)
WHERE status = 'retrying' AND due_at <= round((julianday('now') - 2440587.5) * 86400000)
UNION ALL
SELECT
    source, id, type, version, origin, aggregate_type, aggregate_id, sequence, CAST('pending' AS TEXT), +reason, attempts,
    m.duplicates,
    strftime('%Y-%m-%dT%H:%M:%fZ', m.received_at / 1000.0, 'unixepoch'),
    strftime('%Y-%m-%dT%H:%M:%fZ', handled_at / 1000.0, 'unixepoch'),
    content_type, headers, http_status, body, position
FROM sealpost_sources CROSS JOIN sealpost_messages AS m ON source = name LEFT JOIN sealpost_bodies USING (position)
WHERE status = 'retrying' AND due_at > round((julianday('now') - 2440587.5) * 86400000) + longest_wait
UNION ALL
SELECT
    source, id, type, version, origin, aggregate_type, aggregate_id, sequence, CAST('retrying' AS TEXT), +reason, attempts,
    m.duplicates,
    strftime('%Y-%m-%dT%H:%M:%fZ', m.received_at / 1000.0, 'unixepoch'),
    strftime('%Y-%m-%dT%H:%M:%fZ', handled_at / 1000.0, 'unixepoch'),
    content_type, headers, http_status, body, position
FROM sealpost_sources CROSS JOIN sealpost_messages AS m ON source = name LEFT JOIN sealpost_bodies USING (position)
WHERE status = 'retrying' AND due_at - round((julianday('now') - 2440587.5) * 86400000) BETWEEN 1 AND longest_wait;

-- An UPDATE of a view reports no changed rows whether it won or lost, so losing has to be an error.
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

CREATE VIEW sealpost_once AS
SELECT scope, key AS id, strftime('%Y-%m-%dT%H:%M:%fZ', created_at / 1000.0, 'unixepoch') AS created_at
FROM sealpost_keys WHERE kind = 'once';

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

-- Totals for the metrics. A source's first hundred types get a row each, and the rest share the type '(other)'.
CREATE TABLE sealpost_message_counts (
    source     TEXT NOT NULL,
    type       TEXT NOT NULL,
    received   INTEGER NOT NULL DEFAULT 0,
    duplicates INTEGER NOT NULL DEFAULT 0,
    failures   INTEGER NOT NULL DEFAULT 0,
    -- The time that handlers have run, in microseconds.
    micros     INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (source, type)
) WITHOUT ROWID;

-- The attempts of those handlers, by how long they took.
CREATE TABLE sealpost_handler_times (
    source TEXT NOT NULL,
    type   TEXT NOT NULL,
    bucket INTEGER NOT NULL,
    count  INTEGER NOT NULL,
    PRIMARY KEY (source, type, bucket)
) WITHOUT ROWID;

-- The highest sequence that has come in each lane of a sealpost sender, under 'latest' and 'strict'. Never pruned.
CREATE TABLE sealpost_lane_heads (
    source         TEXT NOT NULL,
    aggregate_type TEXT NOT NULL,
    aggregate_id   TEXT NOT NULL,
    origin         TEXT NOT NULL,
    sequence       INTEGER NOT NULL,
    -- That event's time, by the sender's clock.
    emitted_at     INTEGER,
    -- The sequence at which the lane began after its sender went back in time. Otherwise 1.
    start          INTEGER NOT NULL,
    PRIMARY KEY (source, aggregate_type, aggregate_id, origin)
) WITHOUT ROWID;

-- The origins that those lanes came from.
CREATE TABLE sealpost_senders (
    source     TEXT NOT NULL,
    origin     TEXT NOT NULL,
    -- When it last gave a sequence again. Null once a new origin has come from the source.
    rewound_at INTEGER,
    PRIMARY KEY (source, origin)
) WITHOUT ROWID;

CREATE INDEX sealpost_messages_queued ON sealpost_messages (queue, status)
WHERE queue IS NOT NULL;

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

-- ==== order ====

-- The inbox's order and retries. They are triggers, so that handlers, SQL consumers and operators share them.
-- Each change is one UPDATE of a message's status, and the triggers do the rest:
--
--   'done', 'unhandled', 'quarantined', 'skipped'   ends it, and lets its lane move on if it can
--   'failed', with attempts and handled_at          becomes 'retrying', or 'quarantined' after the last wait
--   'pending', from any status but 'waiting'        retries it with no attempts spent, in its turn

-- A procedure: inserting a row gives the lane's turn to its next message, unless one has it.
CREATE VIEW sealpost_turn (lane, ordering, gap_wait, handled) AS SELECT NULL, NULL, NULL, NULL WHERE 0;

CREATE TRIGGER sealpost_turn_by_arrival INSTEAD OF INSERT ON sealpost_turn WHEN NEW.ordering <> 'strict'
BEGIN
    UPDATE sealpost_messages SET status = 'stale', reason = 'a newer message was handled first'
    WHERE NEW.ordering = 'latest' AND lane = NEW.lane AND status = 'waiting' AND sequence < NEW.handled AND NOT forced;

    UPDATE sealpost_messages SET status = 'pending'
    WHERE position = (SELECT min(position) FROM sealpost_messages WHERE queue = NEW.lane AND status = 'waiting')
        AND NOT EXISTS (SELECT 1 FROM sealpost_messages WHERE queue = NEW.lane AND status IN ('pending', 'retrying'))
        AND (NEW.ordering = 'latest'
            OR NOT EXISTS (SELECT 1 FROM sealpost_messages WHERE queue = NEW.lane AND status = 'quarantined'));
END;

CREATE TRIGGER sealpost_turn_by_sequence INSTEAD OF INSERT ON sealpost_turn WHEN NEW.ordering = 'strict'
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
CREATE VIEW sealpost_advance (lane, source) AS SELECT NULL, NULL WHERE 0;

CREATE TRIGGER sealpost_advance_lane INSTEAD OF INSERT ON sealpost_advance
WHEN EXISTS (SELECT 1 FROM sealpost_messages WHERE queue = NEW.lane AND status = 'waiting')
BEGIN
    INSERT INTO sealpost_turn VALUES (
        NEW.lane,
        (SELECT ordering FROM sealpost_sources WHERE name = NEW.source),
        (SELECT gap_wait FROM sealpost_sources WHERE name = NEW.source),
        (SELECT handled FROM sealpost_lanes WHERE lane = NEW.lane)
    );
END;

CREATE TRIGGER sealpost_message_arrived AFTER INSERT ON sealpost_messages WHEN NEW.status = 'waiting'
BEGIN
    INSERT INTO sealpost_advance VALUES (NEW.lane, NEW.source);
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

CREATE TRIGGER sealpost_message_failed AFTER UPDATE OF status ON sealpost_messages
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
CREATE TRIGGER sealpost_message_retried AFTER UPDATE OF status ON sealpost_messages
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

CREATE TRIGGER sealpost_message_deleted AFTER DELETE ON sealpost_messages
BEGIN
    DELETE FROM sealpost_bodies WHERE position = OLD.position;
    INSERT INTO sealpost_advance VALUES (OLD.queue, OLD.source);
END;

CREATE TRIGGER sealpost_source_reordered AFTER UPDATE OF ordering ON sealpost_sources
WHEN NEW.ordering <> OLD.ordering
BEGIN
    UPDATE sealpost_messages SET status = 'waiting', gap = 0, reason = NULL
    WHERE status IN ('held', 'quarantined') AND source = NEW.name AND gap;

    INSERT INTO sealpost_advance
    SELECT DISTINCT lane, source FROM sealpost_messages WHERE status = 'waiting' AND source = NEW.name;
END;

-- ==== repair ====

-- Events that are sent again. Its deliveries carry its number. No row is deleted, so no number is used twice.
CREATE TABLE sealpost_replays (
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
    -- While it is queueing, the positions after `queued_until` and up to `last` have no deliveries yet: keep those events.
    queued_until INTEGER NOT NULL,
    last       INTEGER NOT NULL,
    -- How many events it was counted to send, and how many have their delivery.
    planned    INTEGER NOT NULL,
    queued     INTEGER NOT NULL DEFAULT 0,
    -- JSON: how many it leaves out, by cause.
    left_out   TEXT NOT NULL
);

CREATE INDEX sealpost_deliveries_replayed ON sealpost_deliveries (replay, state) WHERE replay > 0;

-- The last run of each reconciliation check.
CREATE TABLE sealpost_checks (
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

-- ==== keep ====

-- Points in the file's life. Retention counts a row's age by them, and takes no row's own time on trust.
-- A mark's stretch is the time since the mark before it.
CREATE TABLE sealpost_marks (
    number      INTEGER PRIMARY KEY,
    at          INTEGER NOT NULL,
    -- The boot of the system that made it, and the time since that boot, where the system tells.
    boot        TEXT,
    uptime      INTEGER,
    -- The time that is known to have passed since the first mark.
    lived       INTEGER NOT NULL,
    -- The last positions then in the log and the inbox.
    events      INTEGER NOT NULL,
    messages    INTEGER NOT NULL,
    -- A row of its stretch that is stamped between these two was then at least `dated_until` minus that stamp old.
    dated_from  INTEGER NOT NULL,
    dated_until INTEGER NOT NULL
);

-- The application's tables whose changes become events. A migration may drop the triggers; this stays.
CREATE TABLE sealpost_captures (
    number       INTEGER PRIMARY KEY,
    table_name   TEXT NOT NULL UNIQUE COLLATE NOCASE,
    -- The aggregate type, and the start of the event types.
    name         TEXT NOT NULL,
    -- JSON arrays of column names.
    key          TEXT NOT NULL,
    columns      TEXT NOT NULL,
    suspended_at INTEGER,
    -- When its triggers last had to be put back.
    mended_at    INTEGER
);

-- ==== watch ====

-- One row, once set: when alerts fire and where they go, as JSON. It is in the file so that all programs agree.
CREATE TABLE sealpost_alert_rules (
    one      INTEGER PRIMARY KEY CHECK (one = 1),
    settings TEXT NOT NULL
);

-- The open alerts, and the latest resolved ones.
CREATE TABLE sealpost_alerts (
    number      INTEGER PRIMARY KEY,
    kind        TEXT NOT NULL,
    subject     TEXT NOT NULL,
    message     TEXT NOT NULL,
    next        TEXT NOT NULL,
    fired_at    INTEGER NOT NULL,
    resolved_at INTEGER,
    -- What a callback has been told: 0 nothing, 1 that it fired, 2 that it is resolved.
    called      INTEGER NOT NULL DEFAULT 0
);

CREATE UNIQUE INDEX sealpost_alerts_open ON sealpost_alerts (kind, subject) WHERE resolved_at IS NULL;

-- Old rows of sealpost_history move into these two: all flows by quarter of an hour, and all time by endpoint.
CREATE TABLE sealpost_history_quarters (
    minute INTEGER NOT NULL,
    bucket INTEGER NOT NULL,
    count  INTEGER NOT NULL,
    PRIMARY KEY (minute, bucket)
) WITHOUT ROWID;

CREATE TABLE sealpost_history_totals (
    endpoint INTEGER NOT NULL,
    bucket   INTEGER NOT NULL,
    count    INTEGER NOT NULL,
    PRIMARY KEY (endpoint, bucket)
) WITHOUT ROWID;

-- The backlog's size. A row holds until the next, so a backlog that does not change costs no write.
CREATE TABLE sealpost_history_backlog (
    at    INTEGER PRIMARY KEY,
    count INTEGER NOT NULL
);

-- ==== version ====

-- A view and not a row, so that a dump of the schema alone carries it. It comes last: a file that has it is complete.
CREATE VIEW sealpost_version AS SELECT 3 AS format;

-- ==== timers ====

-- Cancelling a delayed event by its key.

-- The decision on a delayed event that has a key: a relay released it for sending, or a cancel came first. Both write
-- this one row, so only one of them can win. An event that still waits has no row. Its corrections share its row.
CREATE TABLE sealpost_timers (
    position     INTEGER PRIMARY KEY,
    key          TEXT NOT NULL,
    -- Null if it was released.
    cancelled_at INTEGER
);

CREATE INDEX sealpost_timers_cancelled ON sealpost_timers (key) WHERE cancelled_at IS NOT NULL;

-- A procedure: inserting a row cancels the event that has the key, if it still waits.
CREATE VIEW sealpost_cancel_at (key, at) AS SELECT NULL, NULL WHERE 0;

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

-- A delayed event is in no lane, so nothing waits behind these deliveries.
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

CREATE VIEW sealpost_cancel AS
SELECT t.key, e.id AS event_id, strftime('%Y-%m-%dT%H:%M:%fZ', t.cancelled_at / 1000.0, 'unixepoch') AS cancelled_at
FROM sealpost_timers AS t JOIN sealpost_events AS e USING (position) WHERE t.cancelled_at IS NOT NULL;

CREATE TRIGGER sealpost_cancel_insert INSTEAD OF INSERT ON sealpost_cancel WHEN NEW.key IS NOT NULL
BEGIN
    SELECT RAISE(ROLLBACK, 'sealpost: the key is a double too large to be exact; bind it as text or a BigInt')
    WHERE is_inexact(NEW.key);

    INSERT INTO sealpost_cancel_at
    VALUES (canonical_id(NEW.key), round((julianday('now') - 2440587.5) * 86400000));
END;

-- ==== outcomes ====

-- What became of each event at each endpoint, replays aside. The second half is the events that are not routed yet.
-- The aggregate comes from its own table, so that a search by it uses the indexes.
CREATE VIEW sealpost_outcomes AS
SELECT
    r.id AS event_id, r.type, a.type AS aggregate_type, a.id AS aggregate_id, p.name AS endpoint,
    coalesce(d.state, 'unwanted') AS state, d.reason, coalesce(d.attempts, 0) AS attempts,
    strftime('%Y-%m-%dT%H:%M:%fZ', d.finished_at / 1000.0, 'unixepoch') AS finished_at
FROM sealpost_routed AS r
JOIN sealpost_events AS e ON e.position = r.position
LEFT JOIN sealpost_aggregates AS a ON a.type = e.aggregate_type AND a.id = e.aggregate_id AND a.number = r.aggregate
LEFT JOIN sealpost_deliveries AS d ON d.event = r.position AND d.replay = 0
LEFT JOIN json_each(d.endpoints) AS listed
LEFT JOIN sealpost_endpoints AS p ON p.number = coalesce(listed.value, d.endpoint)
UNION ALL
SELECT
    e.id, e.type, e.aggregate_type, e.aggregate_id, e.target,
    iif(t.cancelled_at IS NULL, 'pending', 'cancelled'), iif(t.cancelled_at IS NULL, NULL, 'called off by its key'), 0,
    strftime('%Y-%m-%dT%H:%M:%fZ', t.cancelled_at / 1000.0, 'unixepoch')
FROM sealpost_events AS e LEFT JOIN sealpost_timers AS t ON t.position = e.position
WHERE e.position > (SELECT routed FROM sealpost_state);

-- The event that has each key, and that a repeat of the key stands for.
CREATE VIEW sealpost_event_keys AS SELECT key, event_id FROM sealpost_keys WHERE kind = 'emit' AND scope = '';

-- ==== templates ====

-- Filters and templates.

-- Every template that a delivery has been routed with, so that its attempts keep their bytes when the endpoint changes.
CREATE TABLE sealpost_templates (
    number     INTEGER PRIMARY KEY,
    -- JSON.
    definition TEXT NOT NULL UNIQUE
);

-- ==== operations ====

-- Repairs, replays, alerts, retention and captures.

-- One row while all sending is paused.
CREATE TABLE sealpost_pause (
    one    INTEGER PRIMARY KEY CHECK (one = 1),
    since  INTEGER NOT NULL,
    actor  TEXT NOT NULL,
    reason TEXT
);

-- How far the last backfill of a capture has come, for one endpoint or, with an empty target, for all.
CREATE TABLE sealpost_backfills (
    capture     INTEGER NOT NULL,
    target      TEXT NOT NULL,
    -- Names the order in which the rows are walked.
    walk        TEXT NOT NULL,
    -- A JSON array: the last row's values in that order.
    last_key    TEXT NOT NULL,
    emitted     INTEGER NOT NULL,
    is_finished INTEGER NOT NULL,
    PRIMARY KEY (capture, target)
) WITHOUT ROWID;

-- Old rows of sealpost_history are added up here too: all time by type.
CREATE TABLE sealpost_history_types (
    type   TEXT NOT NULL,
    bucket INTEGER NOT NULL,
    count  INTEGER NOT NULL,
    PRIMARY KEY (type, bucket)
) WITHOUT ROWID;

-- Rows of a captured table that the statement under way may push out, as a REPLACE does. No trigger runs for those.
CREATE TABLE sealpost_capture_conflicts (
    capture INTEGER NOT NULL,
    -- 'insert' or 'update'.
    action  TEXT NOT NULL,
    key     TEXT,
    body    TEXT,
    -- The first three of the key's columns, as the table has them, so that an index can find the row again.
    key_1,
    key_2,
    key_3
);

CREATE UNIQUE INDEX sealpost_capture_conflicts_key ON sealpost_capture_conflicts (capture, key);

CREATE INDEX sealpost_capture_conflicts_action ON sealpost_capture_conflicts (capture, action);

-- ==== peers ====

-- Peers. Each is also a row of sealpost_endpoints and of sealpost_sources.
-- docs/development/peer-protocol.md describes the exchange.

CREATE TABLE sealpost_peers (
    endpoint       INTEGER PRIMARY KEY,
    -- Set if the peer is a hub: where to call it, its certificate's pin, and this box's name there.
    hub_url        TEXT,
    hub_pin        BLOB,
    known_as       TEXT,
    -- Null while a box has yet to use its code.
    key            BLOB,
    key_id         BLOB UNIQUE,
    -- The endpoint that its messages are passed on to.
    forward        TEXT,
    -- The last entry of sealpost_peer_log that it has acknowledged.
    acked_run      INTEGER NOT NULL DEFAULT 0,
    acked          INTEGER NOT NULL DEFAULT 0,
    -- From here on, what the exchanges have shown. An idle link refreshes it only now and then.
    contact_at     INTEGER,
    release        TEXT,
    clock_error    INTEGER,
    -- JSON: a box's own figures.
    report         TEXT,
    -- Each changes when that side finds that it has gone back in time.
    own_rewind     INTEGER NOT NULL DEFAULT 0,
    peer_rewind    INTEGER NOT NULL DEFAULT 0,
    rewound_at     INTEGER,
    -- How far the dedup keys had been pruned by then.
    doubtful_until INTEGER,
    -- JSON: the machines that have called with its key, the latest first; and when one last came back after another.
    machines       TEXT NOT NULL DEFAULT '[]',
    cloned_at      INTEGER
);

-- The deliveries to a peer, in the order in which they were sent. An entry is pruned with its event.
CREATE TABLE sealpost_peer_log (
    endpoint INTEGER NOT NULL,
    number   INTEGER NOT NULL,
    run      INTEGER NOT NULL,
    event    INTEGER NOT NULL,
    replay   INTEGER NOT NULL,
    PRIMARY KEY (endpoint, number)
) WITHOUT ROWID;

CREATE INDEX sealpost_peer_log_event ON sealpost_peer_log (event);

-- How far each run has come: in this file's log to the peer, or in what has arrived of the peer's.
CREATE TABLE sealpost_peer_runs (
    endpoint INTEGER NOT NULL,
    -- 'sent' or 'received'.
    side     TEXT NOT NULL,
    run      INTEGER NOT NULL,
    number   INTEGER NOT NULL,
    -- Highest for the run that moved last.
    recency  INTEGER NOT NULL,
    PRIMARY KEY (endpoint, side, run)
) WITHOUT ROWID;

CREATE INDEX sealpost_peer_runs_recent ON sealpost_peer_runs (endpoint, side, recency);

-- A hub's latest code for each box.
CREATE TABLE sealpost_invitations (
    endpoint   INTEGER PRIMARY KEY,
    secret     BLOB NOT NULL,
    secret_id  BLOB NOT NULL UNIQUE,
    expires_at INTEGER NOT NULL
);

-- A box's joins that have had no answer. The same nonce again gets the same key, though the code is used up.
CREATE TABLE sealpost_joins (
    secret_id BLOB PRIMARY KEY,
    nonce     BLOB NOT NULL
) WITHOUT ROWID;

-- ==== tls ====

-- HTTPS on our own ports.

-- The self-signed key, ACME's account key, and each key and chain that ACME gave. They are here so that a backup has them.
CREATE TABLE sealpost_tls_keys (
    name TEXT NOT NULL PRIMARY KEY,
    key  BLOB NOT NULL
) WITHOUT ROWID;

-- What each port serves, as its server last reported it.
CREATE TABLE sealpost_certificates (
    listen        TEXT NOT NULL PRIMARY KEY,
    kind          TEXT NOT NULL,
    pin           TEXT,
    valid_from    INTEGER,
    expires_at    INTEGER,
    problem       TEXT,
    failing_since INTEGER,
    reported_at   INTEGER NOT NULL
) WITHOUT ROWID;

-- ==== contracts ====

-- Contracts, and the events that broke them.

CREATE TABLE sealpost_contracts (
    type      TEXT PRIMARY KEY,
    owner     TEXT NOT NULL,
    on_breach TEXT NOT NULL,
    -- A JSON list of paths.
    personal  TEXT NOT NULL,
    -- A JSON object of schemas by version, with their references written out.
    schemas   TEXT NOT NULL
);

-- A row goes with its event. A rule names a field, and never holds a value.
CREATE TABLE sealpost_breaches (
    event INTEGER PRIMARY KEY,
    rule  TEXT NOT NULL
);

-- Running totals, which outlast pruning.
CREATE TABLE sealpost_breach_totals (
    type      TEXT NOT NULL,
    version   INTEGER NOT NULL,
    count     INTEGER NOT NULL,
    last_at   INTEGER NOT NULL,
    last_rule TEXT NOT NULL,
    PRIMARY KEY (type, version)
) WITHOUT ROWID;

-- ==== place ====

-- Copies, moves, renames and restores.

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

-- ==== grants ====

-- OAuth2 refresh tokens.

-- The latest token of each grant whose provider has rotated it.
CREATE TABLE sealpost_grants (
    -- The SHA-256 of the first token, in hex.
    id        TEXT PRIMARY KEY,
    token     TEXT NOT NULL,
    -- Tells a restore which of two tokens is the newer.
    rotations INTEGER NOT NULL
) WITHOUT ROWID;

-- ==== schedules ====

-- Schedules.

CREATE TABLE sealpost_schedules (
    name      TEXT PRIMARY KEY,
    -- Goes into the ids of its events, so that they are the same after a restore, and unlike those of another file.
    salt      TEXT NOT NULL,
    -- Its cron expression and zone, and when they were set. No earlier time counts as missed.
    timing    TEXT NOT NULL,
    set_at    INTEGER NOT NULL,
    -- JSON pairs: the first and last time of each unbroken run of times that are done with, the latest to grow last.
    runs      TEXT NOT NULL,
    -- The `due_at` of its latest event.
    fired_for INTEGER,
    -- Why its event cannot be emitted, while that lasts.
    error     TEXT
) WITHOUT ROWID;

-- ==== backlog ====

-- A backlog's rules. They add two finished states of a delivery: 'superseded' and 'expired'.

-- For each endpoint that has `expire_after`: the time in which it could have been sent to.
CREATE TABLE sealpost_wait_clocks (
    endpoint     INTEGER PRIMARY KEY,
    counted      INTEGER NOT NULL,
    -- The boot, uptime and wall time at which `counted` was read. With no boot, the time since then does not count.
    boot         TEXT,
    uptime       INTEGER NOT NULL,
    at           INTEGER NOT NULL,
    -- From this wall time on, the clock has kept step with the uptime, and there was no pause.
    steady_since INTEGER NOT NULL
);

-- ==== batches ====

-- Batches: several deliveries in one request.

-- A request that must go again as it was. It is saved before it leaves.
CREATE TABLE sealpost_batches (
    -- Random, so that none is used again.
    number    INTEGER PRIMARY KEY,
    -- JSON: the positions of its events, in order, and the endpoint's `batch` as it was then.
    events    TEXT NOT NULL,
    settings  TEXT NOT NULL,
    -- The receiver may have acted on it.
    is_unsure INTEGER NOT NULL,
    -- It is half of one that was refused.
    is_half   INTEGER NOT NULL
);

-- ==== fleet ====

-- A fleet: groups of boxes, mirrored tables, and what boxes have in quarantine.

-- Each member's endpoint has a copy of the settings.
CREATE TABLE sealpost_groups (
    name     TEXT NOT NULL PRIMARY KEY,
    settings TEXT NOT NULL
) WITHOUT ROWID;

CREATE TABLE sealpost_group_codes (
    secret_id  BLOB PRIMARY KEY,
    secret     BLOB NOT NULL,
    group_name TEXT NOT NULL,
    uses_left  INTEGER NOT NULL,
    expires_at INTEGER NOT NULL,
    is_closed  INTEGER NOT NULL DEFAULT 0
) WITHOUT ROWID;

-- A box's group, and the group's code that it joined with.
CREATE TABLE sealpost_members (
    endpoint   INTEGER PRIMARY KEY,
    group_name TEXT,
    secret_id  BLOB
);

-- On a box.
CREATE TABLE sealpost_hubs (
    endpoint    INTEGER PRIMARY KEY,
    -- The code, or a reference to it, until the box has joined with it.
    code        TEXT,
    -- When the hub comes to accept a type, it is sent those after this position, and any that no endpoint took.
    sends_after INTEGER NOT NULL
);

-- What a box last said was in its quarantine.
CREATE TABLE sealpost_peer_quarantine (
    endpoint INTEGER NOT NULL,
    -- The box's number for the item in its present state.
    mark     INTEGER NOT NULL,
    -- JSON: the item, and the repair that the box has yet to answer.
    item     TEXT NOT NULL,
    repair   TEXT,
    -- Why it did not make the last repair.
    refusal  TEXT,
    PRIMARY KEY (endpoint, mark)
) WITHOUT ROWID;

-- Each table that a peer mirrors, and how far its snapshot has come.
CREATE TABLE sealpost_mirrors (
    endpoint   INTEGER NOT NULL,
    table_name TEXT NOT NULL COLLATE NOCASE,
    -- 'wanted', 'walking' or 'done'.
    stage      TEXT NOT NULL DEFAULT 'wanted',
    -- The position of its last `snapshot_started` or `snapshot_finished`. Nothing follows until that has arrived.
    marker     INTEGER,
    -- As for a backfill.
    walk       TEXT NOT NULL DEFAULT '',
    last_key   TEXT NOT NULL DEFAULT '[]',
    -- When it last had to wait, and for what problem.
    held_at    INTEGER,
    problem    TEXT,
    PRIMARY KEY (endpoint, table_name)
) WITHOUT ROWID;

-- The rows that a peer has, or has on their way to it.
CREATE TABLE sealpost_mirrored_rows (
    endpoint  INTEGER NOT NULL,
    aggregate INTEGER NOT NULL,
    PRIMARY KEY (endpoint, aggregate)
) WITHOUT ROWID;

-- The digest of a new file's schema (src/store/drift.rs): fcd02f5ab1a1b8df5628bfb4d1de267ac032704496544849b64dff82fc0930bf
