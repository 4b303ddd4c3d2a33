//! The shop can be asked about an order, and its answer is about that order.

use futures_util::future::join_all;

use super::report::Finding;
use super::setup::{RouteSetup, Setup};
use crate::orders::{OrderLookup, Orders, ShopAnswer, ShopClient, StateClass};

/// Fits any column of ids, and is assumed to be no shop's order.
const UNUSED_ID: &str = "2147483646";

pub async fn check(setup: &Setup) -> Vec<Finding> {
    let shop = ShopClient::default();
    let asked = setup.routes.iter().filter_map(|own| Some(check_route(&shop, own, own.route.orders.as_ref()?)));
    let mut findings = join_all(asked).await;
    if setup.errors.iter().any(|error| error.key.split('.').any(|key| key == "orders")) {
        findings.push(Finding::skipped("`orders` has an error in the config"));
    } else if findings.is_empty() {
        let text = "the shop is never asked, so an order that stays unpaid after a 200 goes unnoticed";
        findings.push(Finding::warning(text, "Add `orders` to the config."));
    }
    findings
}

async fn check_route(shop: &ShopClient, own: &RouteSetup, orders: &Orders) -> Finding {
    let name = &own.route.name;
    match shop.look_up(orders, UNUSED_ID).await {
        ShopAnswer::NoSuchOrder => {}
        ShopAnswer::Failed(error) => return failed(name, &error),
        ShopAnswer::Found(state) if state.class != StateClass::Paid => {
            let text = format!("route {name}: the shop says that the made-up order {UNUSED_ID} is {}", state.name);
            let fix = "A query with EXISTS or COUNT may say so. Else let `orders` select one order by its id.";
            return Finding::warning(text, fix);
        }
        ShopAnswer::Found(_) | ShopAnswer::Several => {
            let text = format!(
                "route {name}: the shop finds the made-up order {UNUSED_ID}, so another order could confirm a payment"
            );
            return Finding::fault(text, "Let the query or URL in `orders` select one order by its id.");
        }
    }
    let Some(id) = own.latest.as_ref().and_then(|event| event.summary.order.id.as_ref()) else {
        return Finding::ok(format!("route {name}: the shop can be asked; `tollhook order ID` tries a real order"));
    };
    match shop.look_up(orders, id).await {
        ShopAnswer::Found(state) => {
            Finding::ok(format!("route {name}: order {id} is {} ({})", state.name, state.class))
        }
        ShopAnswer::Failed(error) => failed(name, &error),
        other => Finding::warning(
            format!("route {name}: for order {id} of the latest event, the shop finds {other}"),
            "Unless that was a test event, check `orders.id` and the query or URL.",
        ),
    }
}

fn failed(route: &str, error: &str) -> Finding {
    let text = format!("route {route}: the shop cannot be asked: {error}");
    Finding::fault(text, "Check the address, the credentials and the query in `orders`.")
}
