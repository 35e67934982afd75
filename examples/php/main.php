<?php

/**
 * A shop in PHP with PDO, beside `sealpost serve`.
 *
 *     php main.php checkout 4200    takes an order, and emits order.created
 *     php main.php consume          applies Stripe's payments, and emits order.paid
 */

declare(strict_types=1);

require __DIR__ . '/Shop.php';

$shop = new Example\Shop('shop.db');
$total = filter_var($argv[2] ?? '', FILTER_VALIDATE_INT);

if (($argv[1] ?? '') === 'checkout' && $total !== false) {
    echo $shop->checkout($total), "\n";
} elseif (($argv[1] ?? '') === 'consume') {
    $shop->consume();
} else {
    fwrite(STDERR, "usage: php main.php checkout TOTAL | consume\n");
    exit(2);
}
