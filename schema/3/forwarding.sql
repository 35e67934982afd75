-- The facts of a forwarded event.

-- The source of the message that it passes on. That message's id is its correlation id.
ALTER TABLE sealpost_events ADD COLUMN source TEXT;
-- Where in a forwarded payload its data lies: 'body', 'envelope' or 'form'.
ALTER TABLE sealpost_events ADD COLUMN data_in TEXT;

-- Older formats kept neither, nor the message's version. A webhook that came through a peer has the hub's labels, which
-- name neither its source nor its id here.
UPDATE sealpost_events AS e
SET source = old.source,
    data_in = CASE WHEN inside IS NOT NULL THEN 'envelope' WHEN is_form THEN 'form' ELSE 'body' END,
    version = max(1, coalesce(
        inside, (SELECT version FROM sealpost_messages WHERE source = old.source AND id = e.correlation_id), 1
    ))
FROM (
    SELECT position,
        coalesce((
            SELECT m.source FROM sealpost_sources AS s CROSS JOIN sealpost_messages AS m
            WHERE s.provider = 'peer' AND m.source = s.name AND m.id = f.correlation_id
                AND NOT instr(f.headers, json_array('sealpost-message-id', m.id))
        ), (
            SELECT value ->> 1 FROM json_each(iif(json_valid(f.headers), f.headers, NULL))
            WHERE value ->> 0 = 'sealpost-source'
        ), '') AS source,
        CASE WHEN NOT json_valid(body) THEN NULL
             WHEN body -> 'origin' IS NOT NULL AND body -> 'timestamp' IS NOT NULL AND body -> 'data' IS NOT NULL
                 AND json_type(body, '$.version') = 'integer' AND body ->> 'version' BETWEEN 0 AND 4294967295
             THEN body ->> 'version' END AS inside,
        content_type GLOB 'application/x-www-form-urlencoded*'
            AND ltrim(body, char(9, 10, 13, 32, 65279)) NOT GLOB '[{[]*' AS is_form
    FROM (SELECT *, CAST(payload AS TEXT) AS body FROM sealpost_events WHERE content_type IS NOT NULL) AS f
) AS old
WHERE e.position = old.position;

-- While it is set, a forwarded envelope is quarantined at this endpoint with this reason. A retry of one clears it.
ALTER TABLE sealpost_endpoints ADD COLUMN envelopes_held_for TEXT;

-- In older formats, `data` was a forwarded event's whole envelope to a filter, a template and a URL. Where the event
-- inside has a field of the same name, such as `id`, nothing else would show that they now read another value.
UPDATE sealpost_endpoints
SET envelopes_held_for = '`data` now means the payload inside a forwarded envelope; in the endpoint''s settings write '
    || 'data.x for data.data.x, correlation_id for data.id and type for data.type, then retry'
WHERE CASE WHEN json_valid(settings) THEN
    settings ->> 'when' GLOB '*data*' OR settings ->> 'url' GLOB '*{*data.*' OR settings ->> 'subject' GLOB '*{*data.*'
    OR settings ->> 'template' GLOB '*{[{%]*data*' OR settings ->> 'mail' GLOB '*{[{%]*data*'
END AND EXISTS (SELECT 1 FROM sealpost_sources WHERE provider NOT IN ('local', 'reply'));

UPDATE sealpost_deliveries AS d INDEXED BY sealpost_deliveries_open
SET state = 'quarantined', due_at = NULL, cause = 'unsendable',
    reason = (SELECT envelopes_held_for FROM sealpost_endpoints WHERE number = d.endpoint),
    finished_at = CAST(round((julianday('now') - 2440587.5) * 86400000) AS INTEGER)
WHERE state IN ('pending', 'quarantined') AND state = 'pending'
    AND endpoint IN (SELECT number FROM sealpost_endpoints WHERE envelopes_held_for IS NOT NULL)
    AND (SELECT data_in FROM sealpost_events WHERE position = d.event) = 'envelope';
