<?php

// Like many old handlers, this checks no signature and notices no duplicate.
$event = json_decode(file_get_contents('php://input'), true);
error_log('paid: ' . json_encode($event['data']['reference'] ?? null));
echo 'OK';
