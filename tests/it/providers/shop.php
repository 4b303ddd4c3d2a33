<?php

// A shop whose handler takes 2C2P's form from the provider and from the shopper alike, as the plugins do.

declare(strict_types=1);

session_save_path((string) getenv('SHOP_DIRECTORY'));
session_start();
$payments = getenv('SHOP_DIRECTORY') . '/payments';

if (($_GET['wc-api'] ?? '') === '2c2p') {
    $signed = implode('', array_diff_key($_POST, ['hash_value' => true]));
    if (strcasecmp(hash_hmac('sha1', $signed, (string) getenv('SHOP_SECRET')), $_POST['hash_value'] ?? '') !== 0) {
        http_response_code(403);
        exit;
    }
    $sender = isset($_SERVER['HTTP_TOLLHOOK_EVENT_ID']) ? 'notice' : 'shopper';
    file_put_contents($payments, "$sender {$_POST['order_id']}\n", FILE_APPEND);
    $_SESSION['paid'] = $_POST['order_id'];
    header('Location: /thanks', true, 302);
} elseif ($_SERVER['REQUEST_URI'] === '/thanks') {
    echo "Thank you, {$_SESSION['name']}, for order {$_SESSION['paid']}";
} else {
    $_SESSION['name'] = 'Nok';
}
