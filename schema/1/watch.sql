-- One row, once set: when alerts fire and where they go, as JSON. It is in the file so that all programs agree.
CREATE TABLE IF NOT EXISTS sealpost_alert_rules (
    one      INTEGER PRIMARY KEY CHECK (one = 1),
    settings TEXT NOT NULL
);

-- The open alerts, and the latest resolved ones.
CREATE TABLE IF NOT EXISTS sealpost_alerts (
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
CREATE UNIQUE INDEX IF NOT EXISTS sealpost_alerts_open ON sealpost_alerts (kind, subject) WHERE resolved_at IS NULL;

-- Old rows of sealpost_history move into these two: all flows by quarter of an hour, and all time by endpoint.
CREATE TABLE IF NOT EXISTS sealpost_history_quarters (
    minute INTEGER NOT NULL,
    bucket INTEGER NOT NULL,
    count  INTEGER NOT NULL,
    PRIMARY KEY (minute, bucket)
) WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS sealpost_history_totals (
    endpoint INTEGER NOT NULL,
    bucket   INTEGER NOT NULL,
    count    INTEGER NOT NULL,
    PRIMARY KEY (endpoint, bucket)
) WITHOUT ROWID;

-- The backlog's size. A row holds until the next, so a backlog that does not change costs no write.
CREATE TABLE IF NOT EXISTS sealpost_history_backlog (
    at    INTEGER PRIMARY KEY,
    count INTEGER NOT NULL
);
