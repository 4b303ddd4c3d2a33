//! Seeded histories of orders, through kills, outages, clock steps, a failing store and failing look-ups.

use std::sync::atomic::Ordering::Relaxed;

use fastrand::Rng;

use super::*;
use crate::delivery::simulation::seconds;
use crate::event::{MOST_ROUNDS, Outcome};

/// From the shop's last answer to the redelivery: a few trips to the store.
const GATE_TIME: Duration = Duration::from_millis(100);

struct SeededOrders {
    harness: Harness,
    shop: Arc<FakeShop>,
    rng: Rng,
    orders: Vec<PlacedOrder>,
}

struct PlacedOrder {
    id: String,
    /// With their keys.
    events: Vec<(EventId, String)>,
    reversed: Option<Instant>,
}

#[tokio::test(start_paused = true)]
async fn each_order_ends_paid_or_with_one_dead_letter() {
    let mut ends = Vec::new();
    for seed in 0..120 {
        let (harness, shop) = Harness::with_orders("retry: {schedule: [1s, 30s], after_unknown: 20s}", seed);
        let mut history = SeededOrders { harness, shop, rng: Rng::with_seed(seed), orders: Vec::new() };
        // Shorter than the default, so that the rounds fall among the faults.
        history.harness.set_route(&format!("{ROUTE}      within: 5s\n"), &history.shop);
        for _ in 0..24 {
            history.step().await;
        }
        history.end_faults().await;
        for order in &history.orders {
            ends.extend(history.check(order).await);
        }
        history.harness.stop().await;
    }
    assert!([PAID, NOT_PAID, ALSO_NOT_PAID, CLOSED].iter().all(|end| ends.contains(end)));
}

impl SeededOrders {
    async fn step(&mut self) {
        let Self { harness, shop, rng, orders } = self;
        let order = rng.choice(0..orders.len());
        match (rng.u8(0..32), order.map(|index| &mut orders[index])) {
            (0..4, Some(order)) => {
                let key = format!("{}-{}", order.id, order.events.len() + 1);
                let id = harness.accept_items(&key, &[paid(&order.id, &format!("pay_{}", order.id))]).await;
                order.events.push((id, key));
            }
            (4..6, Some(order)) if order.reversed.is_none() => {
                let dispute = json!({"type": "refunded", "payment": format!("pay_{}", order.id)});
                harness.accept_items(&format!("{}-refund", order.id), &[dispute]).await;
                order.reversed = Some(Instant::now());
            }
            (6..9, Some(order)) if shop.orders.lock()[&order.id].set.is_none() => {
                if shop.state_at(&order.id, Instant::now()) == Some("pending") {
                    shop.set(&order.id, rng.choice(["paid", "refunded", "cancelled"]).unwrap());
                }
            }
            (9..13, _) => {
                harness.kill().await;
                harness.start();
            }
            (13..16, _) => harness.app.set_outage(rng.bool().then_some(ReplyKind::NotSent)),
            (16..19, _) => {
                *shop.fault.lock() =
                    rng.choice([None, None, Some(LookupFault::Refuses), Some(LookupFault::Hangs)]).unwrap();
            }
            (19..21, _) => harness.store.failing.store(rng.bool(), Relaxed),
            (21..24, _) => _ = harness.store.failing_late.fetch_not(Relaxed),
            (24, _) => harness.wall.jump(rng.choice([-86_400, -30, 30, 86_400]).unwrap()),
            _ => {
                let id = orders.len().to_string();
                let event = harness.pay(shop, &id, rng.choice([0, 1, 2, NEVER, NEVER]).unwrap()).await;
                orders.push(PlacedOrder { events: vec![(event, format!("{id}-1"))], id, reversed: None });
            }
        }
        // Often short, so that things happen in the middle of a look or of a trip to the store.
        let longest = rng.choice([8, 70, 600, 6000, 6000]).unwrap();
        sleep(Duration::from_millis(rng.u64(..longest))).await;
    }

    async fn end_faults(&mut self) {
        self.harness.app.set_outage(None);
        *self.shop.fault.lock() = None;
        self.harness.store.failing.store(false, Relaxed);
        self.harness.store.failing_late.store(false, Relaxed);
        seconds(240).await;
    }

    /// Gives how each of the order's events ended.
    async fn check(&self, order: &PlacedOrder) -> Vec<Standing> {
        let state = self.shop.state_at(&order.id, Instant::now()).unwrap();
        let context = format!("seed {}, order {} ({state})", self.harness.seed, order.id);
        let mut ends = Vec::new();
        let mut most_rounds = 0;
        for (id, key) in &order.events {
            let delivery = self.harness.delivery(*id).await;
            let successes = Vec::from_iter(delivery.attempts.iter().filter(|it| it.outcome == Outcome::Success));
            assert!(successes.len() <= 1 + usize::from(MOST_ROUNDS), "{context}: too many rounds in {delivery:?}");
            let calls = self.harness.app.calls_for(key);
            for again in calls.iter().filter(|call| successes.first().is_some_and(|first| call.number > first.number)) {
                let asked = again.started - GATE_TIME;
                assert_eq!(self.shop.state_at(&order.id, asked), Some("pending"), "{context}: {again:?}");
                assert!(order.reversed.is_none_or(|at| at > asked), "{context}: {again:?} follows a reversal");
            }
            most_rounds = most_rounds.max(delivery.check.unwrap().round);
            ends.push(self.harness.standing(*id).await);
        }
        let count = |end| ends.iter().filter(|&&found| found == end).count();
        match state {
            "paid" => assert_eq!(count(PAID), ends.len(), "{context}: {ends:?}"),
            "refunded" => {
                let held = ends.len() - count(PAID);
                assert_eq!((count(CLOSED), count(ALSO_CLOSED)), (held.min(1), held.saturating_sub(1)), "{context}");
            }
            _ => assert_eq!((count(NOT_PAID), count(ALSO_NOT_PAID)), (1, ends.len() - 1), "{context}: {ends:?}"),
        }
        if state == "pending" && order.reversed.is_none() {
            assert_eq!(most_rounds, MOST_ROUNDS, "{context}: it was given up too soon");
        }
        ends
    }
}
