-- Configs and captures.

-- The config file that gave it its settings: its path, from the database's folder if it is inside that. Empty if the
-- path is not known, since format 2 did not keep it.
ALTER TABLE sealpost_endpoints ADD COLUMN config TEXT;
UPDATE sealpost_endpoints SET config = ''
WHERE is_configured AND settings IS NOT NULL AND number NOT IN (SELECT endpoint FROM sealpost_peers);
ALTER TABLE sealpost_endpoints DROP COLUMN is_configured;
-- Set while it is paused for having left its config. 'resume' if putting it back ends the pause, and 'stay' if a
-- person has paused it too.
ALTER TABLE sealpost_endpoints ADD COLUMN on_return TEXT;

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
