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
