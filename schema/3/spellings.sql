-- Format 1 spelt a double or a blob by a plain cast, so order 42 from JavaScript was '42.0', and format 2 looked for
-- that spelling in each emit. Nothing stored is renamed here. Each such key and aggregate gets a twin in today's
-- spelling, unless that spelling is taken. In a file that never had format 1, none of this finds a row.

-- The type that a program bound is not stored, so any text that a double or a blob could have given counts.
CREATE TEMP TABLE sealpost_spellings (old TEXT PRIMARY KEY, new TEXT NOT NULL);
WITH
    stored (old) AS (
        SELECT key FROM sealpost_format_1_keys WHERE kind IN ('emit', 'once')
        UNION ALL SELECT scope FROM sealpost_format_1_keys WHERE kind = 'once'
        UNION ALL SELECT id FROM sealpost_format_1_aggregates
    ),
    bound (old, value) AS MATERIALIZED (
        -- How many digits a cast gives depends on the program's SQLite.
        SELECT old, CAST(old AS REAL) FROM stored
        WHERE instr(old, '.') AND old IN (CAST(CAST(old AS REAL) AS TEXT), printf('%!.15g', CAST(old AS REAL)))
        UNION ALL
        SELECT old, +CAST(old AS BLOB) FROM stored WHERE old GLOB '*[^ -~]*' OR instr(CAST(old AS BLOB), x'00')
    )
INSERT OR IGNORE INTO temp.sealpost_spellings
SELECT old, new FROM (SELECT old, canonical_id(value) AS new FROM bound) WHERE new <> old;

-- A twin has its key's age, so the two are pruned together. A scope and an id may each have been text or not.
INSERT OR IGNORE INTO sealpost_keys (kind, scope, key, event_id, created_at, mark, twin)
SELECT
    kind, iif(new_scope, s.new, scope), iif(new_key, k.new, key), event_id, created_at, mark,
    iif(kind = 'emit', key, NULL)
FROM sealpost_format_1 CROSS JOIN sealpost_keys
    LEFT JOIN temp.sealpost_spellings AS s ON s.old = scope
    LEFT JOIN temp.sealpost_spellings AS k ON k.old = key
    CROSS JOIN (SELECT 0 AS new_scope, 1 AS new_key UNION ALL VALUES (1, 0), (1, 1))
WHERE kind IN ('emit', 'once') AND created_at <= last_key_at
    AND (s.new IS NOT NULL OR NOT new_scope) AND (k.new IS NOT NULL OR NOT new_key);

UPDATE sealpost_keys SET twin = (SELECT new FROM temp.sealpost_spellings WHERE old = key)
WHERE kind = 'emit' AND scope = '' AND key IN (SELECT old FROM temp.sealpost_spellings);

-- A capture wrote every blob in hex, and today writes a printable one as text. Only the table tells which ids were
-- blobs: 3432 may be an integer, or the bytes of '42'.
CREATE TEMP TABLE sealpost_blob_keys (type TEXT, value BLOB);
SELECT printf(
    'INSERT INTO temp.sealpost_blob_keys SELECT %Q, "%w" FROM main."%w" WHERE typeof("%w") = ''blob''',
    c.name, k.name, c.table_name, k.name
)
FROM sealpost_format_1, sealpost_captures AS c, pragma_table_xinfo(c.table_name) AS k
WHERE json_array_length(c.key) = 1 AND k.name = c.key ->> 0 AND NOT k.hidden;

CREATE TEMP TABLE sealpost_twins (type TEXT, old TEXT, new TEXT, PRIMARY KEY (type, new));
INSERT OR IGNORE INTO temp.sealpost_twins
SELECT * FROM (
    SELECT type, old, new FROM sealpost_format_1_aggregates CROSS JOIN temp.sealpost_spellings ON old = id
    UNION ALL
    SELECT type, id, canonical_id(value)
    FROM temp.sealpost_blob_keys JOIN sealpost_format_1_aggregates USING (type) WHERE id = lower(hex(value))
    UNION ALL
    -- The id of a row with several key columns is a JSON array, such as [42.0,"a"].
    SELECT a.type, a.id, (
        SELECT '[' || group_concat(
            iif(part.type = 'real', canonical_text(part.value), a.id -> part.fullkey), ',' ORDER BY part.key
        ) || ']'
        FROM json_each(a.id) AS part
    )
    FROM sealpost_format_1_aggregates AS a
    WHERE a.type IN (SELECT name FROM sealpost_captures WHERE json_array_length(key) > 1)
        AND a.id GLOB '[[]*.*]' AND json_valid(a.id)
) AS twin
WHERE NOT EXISTS (SELECT 1 FROM sealpost_aggregates WHERE type = twin.type AND id = twin.new);

-- The two share a number, and so their lanes, their history and their erasure. The twin's sequence goes on after the
-- events that are yet to be routed under the old id.
WITH unrouted AS MATERIALIZED (
    SELECT aggregate_type AS type, aggregate_id AS old, count(*) AS events FROM sealpost_events
    WHERE position > (SELECT routed FROM sealpost_state) AND coalesce(delay, target, corrects) IS NULL
    GROUP BY 1, 2
)
INSERT INTO sealpost_aggregates (type, id, number, sequence)
SELECT twin.type, new, number, sequence + coalesce(events, 0)
FROM temp.sealpost_twins AS twin LEFT JOIN unrouted USING (type, old)
    CROSS JOIN sealpost_aggregates AS a ON a.type = twin.type AND a.id = twin.old;

-- This file's own events come back as a local endpoint's messages, and as replies. The open ones move to the twin's
-- lane, unless more are on their way to the old one.
WITH
    unrouted AS MATERIALIZED (
        SELECT aggregate_type, aggregate_id FROM sealpost_events WHERE position > (SELECT routed FROM sealpost_state)
    ),
    moves AS MATERIALIZED (
        SELECT m.position, substr(lane, 1, length(lane) - length(old)) || new AS lane
        FROM temp.sealpost_twins AS twin
            CROSS JOIN sealpost_messages AS m ON aggregate_id = old AND aggregate_type = twin.type
            CROSS JOIN sealpost_endpoints AS e ON e.name = source
            CROSS JOIN sealpost_aggregates AS a ON a.type = twin.type AND a.id = old
        WHERE queue IS NOT NULL AND source IN (SELECT name FROM sealpost_sources WHERE provider IN ('local', 'reply'))
            AND (twin.type, old) NOT IN (SELECT * FROM unrouted WHERE aggregate_id IS NOT NULL)
            AND NOT EXISTS (
                SELECT 1 FROM sealpost_deliveries
                WHERE endpoint = e.number AND replay = 0 AND aggregate = a.number AND state IN ('pending', 'quarantined')
            )
    )
UPDATE sealpost_messages SET lane = moves.lane FROM moves WHERE sealpost_messages.position = moves.position;

DROP TABLE temp.sealpost_spellings;
DROP TABLE temp.sealpost_blob_keys;
DROP TABLE temp.sealpost_twins;
