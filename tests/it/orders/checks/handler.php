<?php
// A Stripe handler that can answer 200 and pay nothing, as real plugins do when the database refuses a write.
// An order's `swallow` says how many more of its events are taken in vain.

$body = file_get_contents('php://input');
if ($_SERVER['REQUEST_METHOD'] !== 'POST') {
    exit('a page');
}
parse_str(strtr($_SERVER['HTTP_STRIPE_SIGNATURE'] ?? '', ',', '&'), $signature);
if (!hash_equals(hash_hmac('sha256', "{$signature['t']}.$body", getenv('SECRET')), $signature['v1'])) {
    http_response_code(400);
    exit;
}

$event = json_decode($body, true);
$order = $event['data']['object']['metadata']['order_id'] ?? '';
$url = parse_url(getenv('SHOP_DB'));
$driver = $url['scheme'] === 'mysql' ? 'mysql' : 'pgsql';
$db = new PDO("$driver:host={$url['host']};port={$url['port']};dbname=shop", $url['user'], $url['pass']);
$db->prepare('INSERT INTO calls VALUES (?)')->execute([$event['id']]);
if ($event['type'] === 'payment_intent.succeeded' && ctype_digit($order)) {
    $db->prepare("UPDATE orders SET status = 'paid' WHERE id = ? AND swallow = 0")->execute([$order]);
    $db->prepare('UPDATE orders SET swallow = swallow - 1 WHERE id = ? AND swallow > 0')->execute([$order]);
}
