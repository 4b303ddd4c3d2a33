<?php
// Notes all that a script can learn of the request, and gives the reply that the request asks for.

$seen = [
    'input' => md5(file_get_contents('php://input')),
    '$_GET' => serialize($_GET),
    '$_POST' => md5(serialize($_POST)),
    '$_COOKIE' => serialize($_COOKIE),
    '$_FILES' => serialize(array_map(fn (array $file): array => [$file['name'], md5_file($file['tmp_name'])], $_FILES)),
];
// These tell of the connection from the proxy.
$hop = ['REMOTE_ADDR', 'REMOTE_PORT', 'REQUEST_TIME', 'REQUEST_TIME_FLOAT', 'HTTP_CONNECTION', 'argv', 'argc'];
$seen += array_diff_key($_SERVER, array_flip($hop));
file_put_contents($_SERVER['DOCUMENT_ROOT'] . '/../seen', json_encode(array_map('rawurlencode', $seen)));

[$size, $framing, $lines] = explode(' ', $_SERVER['HTTP_X_REPLY']);
foreach (explode("\n", base64_decode($lines)) as $line) {
    header($line, false);
}
$body = substr(str_repeat("<p>\xca\xd4\xb9\xa4\xe9\xd2</p>\r\n0\r\n\r\n", 20000), 0, (int) $size);
if ($framing === 'gzip') {
    header('Content-Encoding: gzip');
    $body = gzencode($body);
}
if ($framing !== 'pieces') {
    header('Content-Length: ' . strlen($body));
}
foreach (str_split($body, 9000) as $piece) {
    echo $piece;
    flush();
}
