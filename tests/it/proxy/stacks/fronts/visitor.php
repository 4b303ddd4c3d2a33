<?php
// Says which shop was asked, by whom and how. For a delivery, it leaves that line beside the document roots.

$line = implode(' ', [
    basename($_SERVER['DOCUMENT_ROOT']),
    $_SERVER['REMOTE_ADDR'],
    $_SERVER['HTTPS'] ?? 'off',
    $_SERVER['REQUEST_SCHEME'],
    $_SERVER['SERVER_PORT'],
]);
if (isset($_SERVER['HTTP_TOLLHOOK_EVENT_ID'])) {
    $file = dirname($_SERVER['DOCUMENT_ROOT']) . '/delivered';
    file_put_contents("$file.next", $line);
    rename("$file.next", $file);
}
echo $line;
