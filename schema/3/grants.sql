-- OAuth2 refresh tokens.

-- The latest token of each grant whose provider has rotated it.
CREATE TABLE sealpost_grants (
    -- The SHA-256 of the first token, in hex.
    id        TEXT PRIMARY KEY,
    token     TEXT NOT NULL,
    -- Tells a restore which of two tokens is the newer.
    rotations INTEGER NOT NULL
) WITHOUT ROWID;

-- Its `accepted` when its provider last refused its refresh token. Null after a refresh that worked.
ALTER TABLE sealpost_endpoints ADD COLUMN grant_refused_after INTEGER;
