-- What the clients' `testing.receive` runs. Each statement takes the message as a JSON object; the last takes its body too.

-- `serve` replaces this row with the source's own.
INSERT OR IGNORE INTO sealpost_sources (name, provider, ordering, retry, longest_wait, gap_wait)
VALUES (json_extract(?, '$.source'), 'token', 'arrival', '[60000]', 60000, 0);

INSERT OR IGNORE INTO sealpost_messages (source, id, type, status, received_at)
SELECT json_extract(message, '$.source'), json_extract(message, '$.id'), json_extract(message, '$.type'), 'pending',
    round((julianday('now') - 2440587.5) * 86400000)
FROM (SELECT ? AS message);

INSERT OR IGNORE INTO sealpost_bodies (position, content_type, headers, body)
SELECT position, coalesce(json_extract(message, '$.headers."content-type"'), 'application/json'),
    json_remove(json_extract(message, '$.headers'), '$."content-type"'), given
FROM (SELECT ? AS message, ? AS given), sealpost_messages
WHERE source = json_extract(message, '$.source') AND id = json_extract(message, '$.id') AND status = 'pending';
