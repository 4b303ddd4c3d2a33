//! The app, its handler and its port. Those that need a real web server are in `proxy::stacks::doctor`.

use std::net::TcpListener;

use super::*;

#[test]
fn an_app_that_is_down_or_failing_is_found() {
    let shop = Shop::down();
    let hook = Tollhook::new(&shop.url(), &ppay_route(""));
    doctor(&hook, &[]).has("app", "fault", "does not answer").has("probe", "skipped", "");
    shop.answer(|_| 500);
    shop.resume();
    doctor(&hook, &[]).has("app", "fault", "answers 500");
}

#[test]
fn the_marks_of_a_cache_are_read() {
    let shop = Shop::start();
    let hook = Tollhook::new(&shop.url(), &ppay_route(""));
    for (name, value, level) in [("Age", "7", "fault"), ("Age", "0", "ok"), ("CF-Cache-Status", "HIT", "fault")] {
        shop.answer(move |_| Response::new(200).with(name, value));
        doctor(&hook, &[]).has("probe", level, "a cache");
    }
}

#[test]
fn a_handler_is_judged_by_its_answer_to_an_empty_post() {
    let shop = Shop::start();
    for (head, post, location, more, level) in [
        (302, 302, "https://shop.example/webhooks/ppay", "", "fault"),
        (301, 301, "/elsewhere", "", "fault"),
        (302, 302, "/cart", "", "warning"),
        (302, 302, "/cart", "delivery: {success: {status: [200, 302]}}", "ok"),
        (301, 400, "/webhooks/ppay/", "", "ok"),
        (404, 404, "", "", "warning"),
        (404, 400, "", "", "ok"),
    ] {
        shop.answer(move |request| {
            let status = if request.method == "POST" { post } else { head };
            Response::new(if request.target == PPAY_PATH { status } else { 200 }).with("Location", location)
        });
        doctor(&Tollhook::new(&shop.url(), &ppay_route(more)), &[]).has("handler", level, &format!("answers {post}"));
    }
    assert!(shop.requests().iter().all(|request| request.body.is_empty()));
}

#[test]
fn the_site_is_named_as_in_the_latest_event_or_by_the_public_url() {
    let shop = Shop::answering(|request| match (request.header("Host"), request.header("X-Forwarded-Proto")) {
        (Some("shop.example"), Some("https")) => Response::new(200),
        _ => Response::new(301).with("Location", format!("https://shop.example{}", request.target)),
    });
    let hook = Tollhook::start(&shop, &ppay_route(""));
    doctor(&hook, &[]).has("handler", "fault", "redirect").has("probe", "warning", "answers 301");
    hook.accept(&ppay("evt_1").with("X-Forwarded-Proto", "https"));
    doctor(&hook, &[]).passes("handler").passes("probe");
    // Only the two skipped checks would connect to that name.
    let unused = Tollhook::new(&shop.url(), &ppay_route("public_url: 'https://shop.example/webhooks/ppay'"));
    doctor(&unused, &["--skip", "public,clock"]).passes("handler").passes("probe");
}

#[test]
#[ignore = "needs root and iproute2"]
fn a_port_that_is_open_on_another_address_is_found() {
    isolated(|| {
        run("ip address add 198.51.100.7/32 dev lo");
        let shop = Shop::start();
        let port = shop.address().port();
        let mut hook = Tollhook::new(&shop.url(), &ppay_route(""));
        doctor(&hook, &[]).passes("port");

        let other = TcpListener::bind(("198.51.100.7", port)).unwrap();
        doctor(&hook, &[]).has("port", "fault", &format!("open at 198.51.100.7:{port},"));
        drop(other);

        hook.configure(&format!("listen: 198.51.100.7:{port}\n{}", ppay_route("")));
        hook.serve();
        doctor(&hook, &[]).passes("port").passes("running");

        let elsewhere = Tollhook::new("http://198.51.100.8:8080", &ppay_route(""));
        doctor(&elsewhere, &[]).has("port", "skipped", "not on this host");
    });
}

#[test]
fn a_handler_that_hangs_up_is_found() {
    let shop = Shop::answering(|it| if it.target == PPAY_PATH { Reply::Raw(Vec::new()) } else { 200.into() });
    let report = doctor(&Tollhook::new(&shop.url(), &ppay_route("")), &[]);
    report.passes("app").has("handler", "fault", "route ppay does not answer");
}
