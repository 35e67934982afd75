-- What must be done only once.

CREATE TRIGGER sealpost_once_insert INSTEAD OF INSERT ON sealpost_once
BEGIN
    SELECT CASE
        WHEN coalesce(length(CAST(NEW.scope AS BLOB)), 0) NOT BETWEEN 1 AND 255
            OR coalesce(length(CAST(NEW.id AS BLOB)), 0) NOT BETWEEN 1 AND 255 THEN
            RAISE(ROLLBACK, 'sealpost: once needs a scope and an id, each of 1 to 255 bytes')
        WHEN is_inexact(NEW.scope) OR is_inexact(NEW.id) THEN
            RAISE(ROLLBACK, 'sealpost: a scope or id is a double too large to be exact; bind it as text or a BigInt')
        WHEN EXISTS (
            SELECT 1 FROM sealpost_keys
            WHERE kind = 'once' AND scope = canonical_id(NEW.scope) AND key = canonical_id(NEW.id)
        ) THEN
            RAISE(ROLLBACK, 'sealpost: this scope and id were seen before, so nothing was saved')
    END;

    INSERT INTO sealpost_keys (kind, scope, key, created_at, mark)
    VALUES (
        'once', canonical_id(NEW.scope), canonical_id(NEW.id), round((julianday('now') - 2440587.5) * 86400000),
        (SELECT max(number) FROM sealpost_marks)
    );
END;
