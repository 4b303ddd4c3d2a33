//! What `tollhook doctor` makes of real servers.

use super::*;
use crate::doctor::{Report, doctor};

fn examine(site: &Site, path: &str, more: &str) -> Report {
    doctor(&Tollhook::new(&site.url(), &format!("routes:\n{}", route("hook", path, more))), &[])
}

fn assert_static_page_is_found(site: &Site) {
    let report = examine(site, "/pay/hook.php", "");
    report.passes("app").passes("probe").passes("handler").passes("port").passes("clock");
    site.write("www/home.html", "Welcome");
    let health = "delivery: {health: /home.html}";
    examine(site, "/pay/hook.php", health).passes("app").has("probe", "fault", "a static file");
    examine(site, "/cb", "").has("handler", "fault", "301, a redirect to");
    // The probe's `If-Match` must not hide the app's own failure.
    site.write("www/busy.php", "<?php http_response_code(503);");
    examine(site, "/busy.php", "").has("handler", "fault", "answers 503");

    site.stop_fpm();
    examine(site, "/pay/hook.php", health).passes("app").has("handler", "fault", "answers 50");
    examine(site, "/pay/hook.php", "").has("app", "fault", "answers 50");
}

#[test]
#[ignore = "needs nginx and PHP-FPM"]
fn a_static_page_a_redirect_and_a_stopped_php_fpm_are_found_behind_nginx() {
    assert_static_page_is_found(&Site::php().on_nginx());
}

#[test]
#[ignore = "needs Apache and PHP-FPM"]
fn a_static_page_a_redirect_and_a_stopped_php_fpm_are_found_behind_apache() {
    assert_static_page_is_found(&Site::php().on_apache(""));
}

#[test]
#[ignore = "needs nginx and PHP-FPM"]
fn a_cache_of_nginx_is_a_fault_only_if_the_probe_cannot_pass_it() {
    let header = "add_header X-Cache-Status $upstream_cache_status;";
    for (key, header, level, words) in [
        ("$uri", header, "fault", "comes from a cache"),
        ("$request_uri", header, "ok", "no sign"),
        ("$uri", "", "warning", "nginx caches"),
    ] {
        let site = Site::php().on_nginx_with(&format!(
            "fastcgi_cache_path cache keys_zone=pages:1m; fastcgi_cache pages; fastcgi_cache_valid 1h;
            fastcgi_cache_key $host{key}; {header}"
        ));
        examine(&site, "/pay/hooks.php", "").has("probe", level, words).passes("handler");
        // A stored HEAD would have left an empty page.
        for path in ["/", "/pay/hooks.php"] {
            assert_ne!(site.send(&Request::get(path).with("Host", site.address())).text(), "", "{path}");
        }
    }
}
