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

-- It means nothing once that batch is gone. 0: it goes alone, since it may have arrived before its endpoint had batches.
ALTER TABLE sealpost_deliveries ADD COLUMN batch INTEGER;
