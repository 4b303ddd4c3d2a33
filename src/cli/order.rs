//! `tollhook order`.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::api::Api;
use super::{AlreadyReported, ConfigArg, events, output};
use crate::admin::events::{Selection, Summary};
use crate::config::Config;
use crate::orders::{OrderLookup, ShopAnswer, ShopClient};

#[derive(clap::Args)]
pub struct OrderArgs {
    /// The order's id, or an event's reference that holds it
    reference: String,
    /// Ask only as this route does, and list only its events
    #[arg(long)]
    route: Option<String>,
    /// Print one JSON object, with `answers` and `events`
    #[arg(long)]
    json: bool,
}

/// The answer that some routes get for one id.
struct RouteAnswer<'a> {
    routes: Vec<&'a str>,
    id: String,
    answer: ShopAnswer,
}

pub async fn run(args: OrderArgs, file: &ConfigArg) -> Result<()> {
    let config = file.read()?.load_requiring(|key| key.split('.').any(|step| step == "orders"))?;
    let answers = ask(&config, &args).await?;
    let api = Api::connect(file)?;
    let events = find_events(&api, &args, &answers).await;
    if args.json {
        let answers: Vec<_> = answers.iter().map(RouteAnswer::json).collect();
        output::json(&json!({"reference": args.reference, "answers": answers, "events": events.as_ref().ok()}))?;
    } else {
        output::table(&["ROUTES", "ORDER", "THE SHOP SAYS"], answers.iter().map(RouteAnswer::row))?;
    }
    match events {
        Err(error) => output::remark(format!("Its events are not shown: {error:#}")),
        Ok(_) if args.json => {}
        Ok(events) if events.is_empty() => output::remark("No event has this reference."),
        Ok(events) => {
            output::line("")?;
            events::print(&events, &api.zone)?;
            remark_on_other_orders(&events, &answers);
        }
    }
    let is_found = answers.iter().any(|it| matches!(it.answer, ShopAnswer::Found(_)));
    let has_failed = answers.iter().any(|it| matches!(it.answer, ShopAnswer::Failed(_)));
    if is_found && !has_failed { Ok(()) } else { Err(AlreadyReported.into()) }
}

async fn ask<'a>(config: &'a Config, args: &OrderArgs) -> Result<Vec<RouteAnswer<'a>>> {
    if let Some(name) = &args.route {
        ensure!(config.route(name).is_some(), "there is no route `{name}` in the config");
    }
    let shop = ShopClient::default();
    let mut answers = Vec::<RouteAnswer>::new();
    for route in config.routes.iter().filter(|route| args.route.as_deref().is_none_or(|name| *name == *route.name)) {
        let Some(orders) = &route.orders else { continue };
        let id = orders.id_in(&args.reference).unwrap_or_else(|| args.reference.clone());
        let answer = shop.look_up(orders, &id).await;
        match answers.iter_mut().find(|same| same.id == id && same.answer == answer) {
            Some(same) => same.routes.push(&route.name),
            None => answers.push(RouteAnswer { routes: vec![&route.name], id, answer }),
        }
    }
    ensure!(
        !answers.is_empty(),
        "no route to ask has `orders`; add `orders: {{platform: …, sql: {{url: {{env: …}}}}}}`"
    );
    Ok(answers)
}

/// By the reference as it was given, and by the ids in it.
async fn find_events(api: &Api, args: &OrderArgs, answers: &[RouteAnswer<'_>]) -> Result<Vec<Summary>> {
    let mut found = Vec::<Summary>::new();
    let texts: BTreeSet<_> = answers.iter().map(|answer| &answer.id).chain([&args.reference]).collect();
    for text in texts {
        let selection = Selection {
            route: args.route.clone(),
            search: Some(text.clone()),
            bodies: Some(false),
            ..Default::default()
        };
        let keep = |page: Vec<Summary>| {
            found.extend(page);
            Ok(())
        };
        events::read_pages(api, "/events", &selection, None, keep).await?;
    }
    found.sort_by_key(|event| event.id);
    found.dedup_by_key(|event| event.id);
    Ok(found)
}

/// A reference can be the number that shoppers see, which may be the id of another order.
fn remark_on_other_orders(events: &[Summary], answers: &[RouteAnswer]) {
    for event in events {
        if let Some(id) = event.order.id.as_ref().filter(|id| answers.iter().all(|answer| answer.id != **id)) {
            output::remark(format!("{} is for order {id}, which the shop was not asked about.", event.id));
        }
    }
}

impl RouteAnswer<'_> {
    fn row(&self) -> [String; 3] {
        let said = match &self.answer {
            ShopAnswer::Found(state) => {
                format!("{} ({}{})", state.name, state.class, if state.is_held { ", held" } else { "" })
            }
            other => other.to_string(),
        };
        [self.routes.join(","), self.id.clone(), said]
    }

    fn json(&self) -> Value {
        let mut shown = match &self.answer {
            ShopAnswer::Found(state) => {
                json!({"answer": "found", "state": state.name, "class": state.class, "held": state.is_held})
            }
            ShopAnswer::NoSuchOrder => json!({"answer": "no_such_order"}),
            ShopAnswer::Several => json!({"answer": "several"}),
            ShopAnswer::Failed(error) => json!({"answer": "failed", "error": error}),
        };
        shown["routes"] = json!(self.routes);
        shown["id"] = json!(self.id);
        shown
    }
}
