<?php

// A handler that checks signature and timestamp itself, and notes each event that it takes.

declare(strict_types=1);

$body = (string) file_get_contents('php://input');
$timestamp = (int) ($_SERVER['HTTP_X_PPAY_TIMESTAMP'] ?? 0);
$expected = hash_hmac('sha256', "$timestamp.$body", (string) getenv('SECRET'));

if (!hash_equals($expected, $_SERVER['HTTP_X_PPAY_SIGNATURE'] ?? '')) {
    http_response_code(401);
} elseif (abs(time() - $timestamp) > (int) getenv('TOLERANCE')) {
    http_response_code(400);
} else {
    file_put_contents('handled', json_decode($body)->id . "\n", FILE_APPEND);
}
