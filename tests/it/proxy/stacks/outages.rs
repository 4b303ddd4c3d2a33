//! Outages of real servers.

use super::*;

/// Each event is accepted in the outage, and must be delivered after `mend` with no step to spend.
fn assert_outlasted(mut site: Site, path: &str, status: u16, mend: impl FnOnce(&mut Site)) {
    let delivery = "delivery: {delay: 0s, retry: {schedule: [], after_unknown: 1s}}";
    let hook = before(&site, &format!("routes:\n{}", route("hook", path, delivery)));
    let keys = ["evt_1", "evt_2", "evt_3"];
    keys.iter().for_each(|key| hook.accept(&ppay(key).to(path)));
    assert_eq!(hook.wait_for_log("the destination is down")["cause"], format!("status {status}"));
    assert_eq!(hook.wait_for_log("page fails")["result"], format!("status {status}"));
    mend(&mut site);
    keys.iter().for_each(|key| _ = hook.wait_for_state(key, "delivered"));
    assert_eq!(site.reached().len(), keys.len());
}

#[test]
#[ignore = "needs nginx and PHP-FPM"]
fn payments_outlast_a_stopped_php_fpm_behind_nginx_and_its_cache() {
    let cache = "fastcgi_cache_path cache keys_zone=pages:1m; fastcgi_cache pages; fastcgi_cache_valid 1h;
        fastcgi_cache_key $host$request_uri;";
    let site = Site::php().on_nginx_with(cache);
    site.send(&Request::get("/"));
    site.stop_fpm();
    assert_eq!([Request::get("/"), Request::get("/cart")].map(|page| site.send(&page).status), [200, 502]);
    assert_outlasted(site, "/pay/hook.php", 502, |site| _ = site.start_fpm());
}

#[test]
#[ignore = "needs nginx and PHP-FPM"]
fn a_probe_leaves_no_empty_home_page_in_a_cache_of_nginx() {
    let cache = "fastcgi_cache_path cache keys_zone=pages:1m; fastcgi_cache pages; fastcgi_cache_valid 1h;
        fastcgi_cache_key $uri;";
    let site = Site::php().on_nginx_with(cache);
    site.write("www/busy.php", "<?php http_response_code(503);");
    let delivery = "delivery: {delay: 0s, retry: {schedule: []}}";
    let hook = before(&site, &format!("routes:\n{}", route("hook", "/busy.php", delivery)));
    hook.accept(&ppay("evt_1").to("/busy.php"));
    // Only a probe that finds the app up lets the 503 spend a step.
    hook.wait_for_state("evt_1", "dead");
    let home = site.send(&Request::get("/")).text();
    assert!(home.starts_with("page"), "{home:?}");
}

#[test]
#[ignore = "needs Apache and PHP-FPM"]
fn payments_outlast_a_stopped_php_fpm_behind_apache() {
    let site = Site::php().on_apache("");
    site.stop_fpm();
    assert_outlasted(site, "/pay/hook.php", 503, |site| _ = site.start_fpm());
}

#[test]
#[ignore = "needs WordPress, MariaDB, nginx and PHP-FPM"]
fn payments_outlast_the_maintenance_page_of_wordpress() {
    let site = Site::wordpress().on_nginx().install_wordpress();
    site.write("www/.maintenance", "<?php $upgrading = time();");
    assert_eq!(site.send(&Request::get("/")).header("Retry-After"), Some("600"));
    let end_maintenance = |site: &mut Site| std::fs::remove_file(site.path("www/.maintenance")).unwrap();
    assert_outlasted(site, "/wp-json/omise/webhooks", 503, end_maintenance);
}
