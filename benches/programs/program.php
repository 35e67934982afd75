<?php

// PHP's side of the loads that every language runs, in bare SQL. `Job` in benches/kit describes them.

declare(strict_types=1);

[, $way, $file] = $argv;
$insertOrder = 'INSERT INTO orders (total) VALUES (4200)';
$connect = fn (): PDO => new PDO("sqlite:$file", options: [PDO::ATTR_TIMEOUT => 30]);
$db = $connect();
$db->exec('PRAGMA synchronous = FULL');

$commit = function (PDO $db, int $n, int $bytes) use ($way, $insertOrder): void {
    $order = json_encode(['n' => $n, 'begun' => (int) (microtime(true) * 1e9), 'note' => str_repeat('x', $bytes - 48)]);
    $db->exec("BEGIN IMMEDIATE; $insertOrder");
    if ($way === 'bare') {
        $db->prepare('INSERT INTO payloads VALUES (?)')->execute([$order]);
    } else {
        $db->prepare(
            "INSERT INTO sealpost_outbox (type, aggregate_type, aggregate_id, payload)
             VALUES ('order.created', 'order', ?, ?)"
        )->execute([$db->lastInsertId(), $order]);
    }
    $db->exec('COMMIT');
};

$next = $done = null;
$consume = function (string $source) use ($db, $insertOrder, &$next, &$done): void {
    $next ??= $db->prepare("SELECT id, body FROM sealpost_inbox WHERE source = ? AND status = 'pending' LIMIT 1");
    $done ??= $db->prepare("UPDATE sealpost_inbox SET status = 'done' WHERE source = ? AND id = ?");
    $db->exec('BEGIN IMMEDIATE');
    $next->execute([$source]);
    [$message] = $next->fetchAll();
    json_decode($message['body'], flags: JSON_THROW_ON_ERROR);
    $db->exec($insertOrder);
    $done->execute([$source, $message['id']]);
    $db->exec('COMMIT');
};

echo "{}\n";
while (($line = fgets(STDIN)) !== false) {
    [$job, $started, $times] = [json_decode($line), microtime(true), []];
    for ($n = 0; $n < $job->count; $n++) {
        $begun = microtime(true);
        match ($job->job) {
            'emit' => $commit($db, $n, $job->bytes),
            'consume' => $consume($job->source),
            'connect' => $job->emits
                ? $commit($connect(), $n, 500)
                : $connect()->query('SELECT total FROM orders WHERE id = 1')->fetchAll(),
        };
        $times[] = (microtime(true) - $begun) * 1000;
    }
    echo json_encode(['seconds' => microtime(true) - $started, 'times_ms' => $times]), "\n";
}
