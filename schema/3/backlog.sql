-- A backlog's rules. They add two finished states of a delivery: 'superseded' and 'expired'.

-- Its type goes ahead of others. While it is untried and ready, its `due_at` is then -1. A `due_at` below that is
-- the turn of a superseded event: its position less 2^52, or less 2^53 for a type that goes first.
ALTER TABLE sealpost_deliveries ADD COLUMN is_first INTEGER NOT NULL DEFAULT 0;
-- If it can expire: its endpoint's `counted` at the moment when it came due. Null counts as 0.
ALTER TABLE sealpost_deliveries ADD COLUMN waits_from INTEGER;

ALTER TABLE sealpost_flows ADD COLUMN superseded INTEGER NOT NULL DEFAULT 0;
ALTER TABLE sealpost_flows ADD COLUMN expired INTEGER NOT NULL DEFAULT 0;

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
