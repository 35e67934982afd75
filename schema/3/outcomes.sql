-- Set in a row that stands for the deliveries of several endpoints, whose filters all turned the event down as it was
-- routed: their numbers, as a JSON array. Its `endpoint` is then below 0, and its `flow` is that of one of them.
ALTER TABLE sealpost_deliveries ADD COLUMN endpoints TEXT;

-- What became of each event at each endpoint, replays aside. The second half is the events that are not routed yet.
-- The aggregate comes from its own table, so that a search by it uses the indexes.
CREATE VIEW sealpost_outcomes AS
SELECT
    r.id AS event_id, r.type, a.type AS aggregate_type, a.id AS aggregate_id, p.name AS endpoint,
    coalesce(d.state, 'unwanted') AS state, d.reason, coalesce(d.attempts, 0) AS attempts,
    strftime('%Y-%m-%dT%H:%M:%fZ', d.finished_at / 1000.0, 'unixepoch') AS finished_at
FROM sealpost_routed AS r
JOIN sealpost_events AS e ON e.position = r.position
LEFT JOIN sealpost_aggregates AS a ON a.type = e.aggregate_type AND a.id = e.aggregate_id AND a.number = r.aggregate
LEFT JOIN sealpost_deliveries AS d ON d.event = r.position AND d.replay = 0
LEFT JOIN json_each(d.endpoints) AS listed
LEFT JOIN sealpost_endpoints AS p ON p.number = coalesce(listed.value, d.endpoint)
UNION ALL
SELECT
    e.id, e.type, e.aggregate_type, e.aggregate_id, e.target,
    iif(t.cancelled_at IS NULL, 'pending', 'cancelled'), iif(t.cancelled_at IS NULL, NULL, 'called off by its key'), 0,
    strftime('%Y-%m-%dT%H:%M:%fZ', t.cancelled_at / 1000.0, 'unixepoch')
FROM sealpost_events AS e LEFT JOIN sealpost_timers AS t ON t.position = e.position
WHERE e.position > (SELECT routed FROM sealpost_state);
