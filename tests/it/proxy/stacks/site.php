<?php
// Every script of the test shops. Requests for a webhook handler are marked, and noted if tollhook sent them.

function handle_webhook(): void
{
    header('X-Reached: yes');
    if (isset($_SERVER['HTTP_X_FORWARDED_FOR'])) {
        $line = $_SERVER['REQUEST_URI'] . ' ' . strlen(file_get_contents('php://input')) . "\n";
        file_put_contents($_SERVER['DOCUMENT_ROOT'] . '/../reached', $line, FILE_APPEND);
    }
}

if (defined('ABSPATH')) {
    add_filter('pre_http_request', fn (): WP_Error => new WP_Error('offline'));
    add_filter('pre_wp_mail', '__return_false');
    add_action('rest_api_init', fn (): bool => register_rest_route('omise', '/webhooks', [
        'methods' => WP_REST_Server::EDITABLE,
        'callback' => 'handle_webhook',
        'permission_callback' => '__return_true',
    ]));
    // A stand-in for WooCommerce, which cleans the handler's name in these steps.
    add_action('init', fn () => add_rewrite_endpoint('wc-api', EP_ALL));
    add_action('parse_request', function (WP $wp): void {
        $name = empty($_GET['wc-api']) ? $wp->query_vars['wc-api'] ?? '' : sanitize_key(wp_unslash($_GET['wc-api']));
        if (strtolower(sanitize_text_field($name)) === 'wc_stripe') {
            handle_webhook();
            exit;
        }
    });
} elseif (($_GET['do'] ?? '') === 'return') {
    echo 'thank you';
} elseif (preg_match('#/(pay/hook|cb/index)\.php$#', __FILE__) || ($_REQUEST['pay_hook'] ?? '') === 'x') {
    handle_webhook();
} else {
    echo 'page ', json_encode($_POST), ' ', isset($_FILES['file']) ? md5_file($_FILES['file']['tmp_name']) : '';
}
