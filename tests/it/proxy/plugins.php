<?php

// A shop whose plugins read requests as some real ones do. It answers with what it did.

declare(strict_types=1);

$json = json_decode(trim((string) file_get_contents('php://input')), true);
$event = is_array($json) ? $json : $_POST;

if (($_GET['wc-api'] ?? '') === 'midtrans') {
    $is_shopper = !empty($_POST['response']) || !empty($_POST['id']) || !empty($_GET['order_id']);
    echo isset($json['transaction_status']) ? 'changed an order' : ($is_shopper ? 'thank you' : 'a page');
} elseif (isset($event['referenceNo'], $event['resultCode']) && $event['resultCode'] == '00') {
    echo 'changed an order';
} elseif (isset($_REQUEST['order_id'], $_REQUEST['merchant_id'])) {
    echo 'changed an order';
} else {
    echo 'a page';
}
