//! `tollhook demo`.

use std::net::SocketAddr;

use rustix::process::Signal;

use crate::support::*;

/// The rest of the line that starts with `label`.
fn after(output: &str, label: &str) -> Option<String> {
    Some(output.lines().find_map(|line| line.trim().strip_prefix(label))?.trim().into())
}

fn get(url: &str) -> (SocketAddr, Response) {
    let url: http::Uri = url.parse().unwrap();
    let address: SocketAddr = url.authority().unwrap().as_str().parse().unwrap();
    assert!(address.ip().is_loopback());
    (address, Request::get(url.path_and_query().unwrap().as_str()).with("Host", address).send(address).unwrap())
}

/// Waits until order 5012 has this status.
fn demo_event(demo: &Tollhook, config: &str, status: &str) -> serde_json::Value {
    wait_for(status, || demo.events(&["--config", config, "--search", "5012", "--order", status]).pop())
}

#[test]
fn the_demo_needs_no_config_and_ends_with_books_that_balance() {
    for signal in [Signal::INT, Signal::TERM] {
        let mut demo = Tollhook::new("", "");
        std::fs::remove_file(demo.path("tollhook.yaml")).unwrap();
        demo.spawn(demo.command(&["demo"]));
        let config = wait_for("the welcome", || after(&demo.log(), "Commands:  tollhook status --config"));

        let (console, login) = get(&after(&demo.log(), "Console:").unwrap());
        let cookie = login.header("set-cookie").unwrap().split(';').next().unwrap();
        let overview = Request::get("/").with("Host", console).with("Cookie", cookie).send(console).unwrap();
        assert!(overview.status == 200 && overview.text().contains("ppay"), "{}", overview.text());

        let shop = after(&demo.log(), "Shop:").unwrap();
        wait_until("a reordered pair at the shop", || get(&shop).1.text().matches("order 5015").count() == 2);
        assert_eq!(demo.events(&["--config", &config, "--search", "5012"]).len(), 1);
        let unpaid = demo_event(&demo, &config, "not_paid");
        assert!(unpaid["state"] == "dead" && unpaid["last_status"] == 200 && unpaid["attempts"] == 3, "{unpaid}");
        if signal == Signal::TERM {
            demo.run(&["events", "replay", "evt_5012_completed", "--reason", "fixed", "--yes", "--config", &config])
                .ok();
            assert_eq!(demo_event(&demo, &config, "paid")["state"], "delivered");
        }

        demo.signal(signal);
        assert_eq!(demo.wait_for_exit().code(), Some(0));
        let count = |label| after(&demo.log(), label).unwrap().split(' ').next().unwrap().parse::<u64>().unwrap();
        assert_eq!(count("sent"), count("refused") + count("absorbed") + count("accepted"));
        assert_eq!(count("accepted"), count("delivered") + count("waiting") + count("dead letters"));
        assert!(["refused", "absorbed", "delivered", "shop failures"].map(count).iter().all(|&count| count > 0));
        assert_eq!(count("handled twice"), 0);
        assert_eq!(count("orders not paid"), u64::from(signal == Signal::INT));
        assert!(!std::fs::exists(config).unwrap());
    }
}
