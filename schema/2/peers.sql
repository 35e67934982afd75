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

-- For a message from a peer: what tells a repeat from another event with the same id.
ALTER TABLE sealpost_messages ADD COLUMN fingerprint BLOB;
