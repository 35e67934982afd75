CREATE TABLE IF NOT EXISTS sealpost_endpoints (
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
    lease_at     INTEGER NOT NULL DEFAULT 0
);

-- Never pruned, so that a sequence never starts again. An aggregate's number is its first event's position.
CREATE TABLE IF NOT EXISTS sealpost_aggregates (
    type     TEXT NOT NULL,
    id       TEXT NOT NULL,
    number   INTEGER NOT NULL,
    sequence INTEGER NOT NULL,
    PRIMARY KEY (type, id)
) WITHOUT ROWID;

-- What routing adds to an event. The indexes are here so that the log needs none, and the row is narrow so that a
-- search reads no payloads.
CREATE TABLE IF NOT EXISTS sealpost_routed (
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
    original       INTEGER
);
CREATE INDEX IF NOT EXISTS sealpost_routed_original ON sealpost_routed (original) WHERE original IS NOT NULL;
CREATE INDEX IF NOT EXISTS sealpost_routed_id ON sealpost_routed (id);
CREATE INDEX IF NOT EXISTS sealpost_routed_aggregate ON sealpost_routed (aggregate) WHERE aggregate IS NOT NULL;
CREATE INDEX IF NOT EXISTS sealpost_routed_correlation ON sealpost_routed (correlation_id)
    WHERE correlation_id IS NOT NULL;

-- One event on its way to one endpoint. `replay` is 0 for the original delivery.
CREATE TABLE IF NOT EXISTS sealpost_deliveries (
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
    PRIMARY KEY (event, endpoint, replay)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS sealpost_deliveries_due ON sealpost_deliveries (endpoint, replay > 0, due_at)
    WHERE due_at IS NOT NULL;
CREATE INDEX IF NOT EXISTS sealpost_deliveries_retrying ON sealpost_deliveries (endpoint, due_at)
    WHERE due_at IS NOT NULL AND attempts > 0;
CREATE INDEX IF NOT EXISTS sealpost_deliveries_lane ON sealpost_deliveries (endpoint, replay, aggregate, sequence)
    WHERE state IN ('pending', 'quarantined') AND aggregate IS NOT NULL;
CREATE INDEX IF NOT EXISTS sealpost_deliveries_open ON sealpost_deliveries (flow, state, since, is_delayed)
    WHERE state IN ('pending', 'quarantined');

-- Attempts that did not finish their delivery. Like ones in a row share a record, named by the first one's number.
CREATE TABLE IF NOT EXISTS sealpost_attempts (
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
    PRIMARY KEY (event, endpoint, replay, attempt)
) WITHOUT ROWID;

-- Totals for one kind of event at one endpoint. Endpoint 0 counts the events that no endpoint wanted.
CREATE TABLE IF NOT EXISTS sealpost_flows (
    number         INTEGER PRIMARY KEY,
    endpoint       INTEGER NOT NULL,
    type           TEXT NOT NULL,
    aggregate_type TEXT NOT NULL,
    routed         INTEGER NOT NULL DEFAULT 0,
    delivered      INTEGER NOT NULL DEFAULT 0,
    failures       INTEGER NOT NULL DEFAULT 0,
    quarantines    INTEGER NOT NULL DEFAULT 0,
    UNIQUE (endpoint, type, aggregate_type)
);

-- Original deliveries by minute and commit-to-delivery time, in the buckets of src/relay/tally.rs.
-- Bucket -1 counts failed attempts.
CREATE TABLE IF NOT EXISTS sealpost_history (
    minute INTEGER NOT NULL,
    flow   INTEGER NOT NULL,
    bucket INTEGER NOT NULL,
    count  INTEGER NOT NULL,
    PRIMARY KEY (minute, flow, bucket)
) WITHOUT ROWID;
