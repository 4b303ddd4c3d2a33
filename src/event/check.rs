//! The check that follows a delivery to the app: whether the orders that the event pays became paid.
//!
//! A check waits in the same queue as deliveries do, in its route's [`CHECK`] lane. So it is scheduled by the commit
//! that records the delivery, is leased to one replica at a time, and keeps its event from expiring.

use std::time::Duration;

use super::{
    Cause, Delivery, EventId, FindingKind, OrderFinding, OrderStatus, OrderStatuses, Payment, PaymentRole, State, Time,
};

/// The destination under which checks are queued. No copy can have this name.
pub const CHECK: &str = "#check";

/// From a delivery to the first look at its order.
pub const FIRST_LOOK: Duration = Duration::from_millis(500);

/// How often an event is delivered again because its order is unpaid.
pub const MOST_ROUNDS: u8 = 2;

/// How many of the shop's answers a check remembers. Look-ups that fail now and then add one each time.
const ANSWERS_KEPT: usize = 8;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Check {
    pub payments: Vec<Payment>,
    /// When the app last took the event.
    pub since: Time,
    /// The delivery's `attempts_made` at that time.
    pub attempts_made: u32,
    /// The order's last round of redelivery in which this event took part.
    pub round: u8,
    /// The delivery is waiting because a check asked for it.
    pub is_redelivery: bool,
    /// From when the next attempt has been waiting for a look-up that fails.
    pub deferred: Option<Time>,
    /// When another payment was found to have come before this one, for the same order.
    pub paid_twice: Option<Time>,
    /// Its place in the queue, once it has had one. It is skipped while there is nothing to ask.
    pub look: Option<Delivery>,
    /// A person has dealt with the second payment, and `paid_twice` is cleared.
    pub is_dismissed: bool,
    /// The latest answers that differed from the one before and did not confirm the order, oldest first.
    pub answers: Vec<OrderAnswer>,
}

/// What the shop first said at this time.
#[derive(Clone, Debug, PartialEq)]
pub struct OrderAnswer {
    pub at: Time,
    pub order: String,
    pub finding: OrderFinding,
}

/// What a check has learned. Making a change twice is the same as making it once, so replicas that race do no harm.
#[derive(Clone, Debug)]
pub enum CheckChange {
    /// The present config reads these from the request.
    Read(Vec<Payment>),
    /// A look-up that fails has held the next attempt back since this time.
    Defer(Time),
    /// The route has no `orders` any more.
    GiveUp,
    Found {
        verdicts: Vec<OrderVerdict>,
        /// For each event of which these are all the open orders.
        next_look: Time,
    },
}

/// What the shop has said about one order, and what follows for the events that pay it.
#[derive(Clone, Debug, PartialEq)]
pub struct OrderVerdict {
    pub order: String,
    pub finding: OrderFinding,
    pub conclusion: Conclusion,
    /// The events of every payment but the first.
    pub paid_twice: Vec<EventId>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Conclusion {
    Wait,
    Paid,
    Redeliver {
        round: u8,
    },
    NotPaid {
        /// None if the order has one already.
        dead_letter: Option<EventId>,
    },
}

impl Check {
    /// None for an event that neither pays nor reverses.
    pub fn of(payments: Vec<Payment>) -> Option<Box<Self>> {
        (!payments.is_empty()).then(|| Box::new(Self { payments, ..Self::default() }))
    }

    pub fn status(&self) -> Option<OrderStatus> {
        self.payments.iter().filter_map(|payment| payment.status).min()
    }

    pub fn statuses(&self) -> OrderStatuses {
        self.status().into_iter().chain(self.paid_twice.map(|_| OrderStatus::PaidTwice)).collect()
    }

    /// The ids of its orders and payments, by which the stores find the event. One may come twice.
    pub fn ids(&self) -> impl Iterator<Item = &String> {
        self.payments.iter().flat_map(|payment| payment.order.iter().chain(&payment.ids))
    }

    pub fn paying(&self) -> impl Iterator<Item = &Payment> {
        self.payments.iter().filter(|payment| payment.role == PaymentRole::Pays)
    }

    /// Whether these are its payments, apart from what has been found since.
    pub fn is_of(&self, payments: &[Payment]) -> bool {
        let same = |(a, b): (&Payment, &Payment)| a.role == b.role && a.order == b.order && a.ids == b.ids;
        self.payments.len() == payments.len() && self.payments.iter().zip(payments).all(same)
    }

    /// A batch is delivered whole, so it must reverse nothing, and every order that it pays must be one that may be
    /// unpaid.
    pub fn allows_redelivery(&self) -> bool {
        self.payments.iter().all(|payment| {
            payment.status == Some(OrderStatus::Checking)
                && matches!(payment.finding_kind(), None | Some(FindingKind::Unpaid | FindingKind::Failed))
        })
    }

    /// Follows its delivery into a new state.
    pub(super) fn follow(&mut self, state: State, cause: Option<Cause>, attempts_made: u32, now: Time) {
        let was_redelivery = !state.is_waiting() && std::mem::take(&mut self.is_redelivery);
        match state {
            State::Delivered if attempts_made != self.attempts_made => {
                self.attempts_made = attempts_made;
                self.since = now;
                self.begin(|status| status != Some(OrderStatus::Paid));
            }
            // A redelivery that was called off before anything was sent spends no round.
            State::Delivered => self.round = self.round.saturating_sub(was_redelivery.into()),
            // A redelivery that fails for good is the order's dead letter.
            State::Dead if cause != Some(Cause::NotPaid) => self.end(OrderStatus::NotPaid),
            State::Discarded | State::Skipped => self.end(OrderStatus::Unchecked),
            State::Dead | State::Pending | State::Delivering => {}
        }
        self.schedule(state, now);
    }

    fn begin(&mut self, applies: impl Fn(Option<OrderStatus>) -> bool) {
        let paying = self.payments.iter_mut().filter(|payment| payment.role == PaymentRole::Pays);
        for payment in paying.filter(|payment| applies(payment.status)) {
            payment.status = Some(if payment.order.is_some() { OrderStatus::Checking } else { OrderStatus::Unchecked });
        }
    }

    /// Gives the orders that are being checked this status instead.
    pub(super) fn end(&mut self, status: OrderStatus) {
        for payment in self.payments.iter_mut().filter(|payment| payment.status == Some(OrderStatus::Checking)) {
            payment.status = Some(status);
        }
    }

    /// Queues a look if there is something to ask, and takes it out of the queue if not. One that is leased stays.
    pub(super) fn schedule(&mut self, state: State, now: Time) {
        let is_wanted = self.payments.iter().any(|payment| match payment.status {
            Some(OrderStatus::Checking) => matches!(state, State::Delivered | State::Dead),
            // A dead letter clears itself once its order is paid.
            Some(OrderStatus::NotPaid) => state == State::Dead,
            _ => false,
        });
        match &mut self.look {
            Some(look) if look.state == State::Pending && !is_wanted => look.enter(State::Skipped, None, now),
            Some(look) if look.state.is_waiting() => {}
            look if is_wanted => {
                let lease_generation = look.as_ref().map_or(0, |look| look.lease_generation);
                *look = Some(Delivery { lease_generation, ..Delivery::pending(CHECK.into(), now, now + FIRST_LOOK) });
            }
            _ => {}
        }
    }

    /// Keeps what is known of each order that the event still names. `state` is its delivery's.
    fn read(&mut self, payments: &[Payment], state: State) {
        let old = std::mem::replace(&mut self.payments, payments.to_vec());
        let was_not_paid = state == State::Dead && old.iter().any(|known| known.status == Some(OrderStatus::NotPaid));
        for payment in self.payments.iter_mut().filter(|payment| payment.role == PaymentRole::Pays) {
            let Some(order) = &payment.order else { continue };
            if let Some(known) = old.iter().find(|known| known.pays(order)) {
                payment.status = known.status;
                payment.finding.clone_from(&known.finding);
            } else if was_not_paid {
                payment.status = Some(OrderStatus::NotPaid);
            }
        }
        if state == State::Delivered || self.is_redelivery {
            self.begin(|status| status.is_none());
        }
    }

    fn record(&mut self, verdict: &OrderVerdict, id: EventId, now: Time) {
        if verdict.paid_twice.contains(&id) && !self.is_dismissed {
            self.paid_twice.get_or_insert(now);
        }
        let mut is_news = false;
        let paying = self.payments.iter_mut().filter(|payment| payment.pays(&verdict.order));
        for payment in paying.filter(|payment| payment.status != Some(OrderStatus::Paid)) {
            let says_less = match verdict.finding.kind {
                FindingKind::Failed => payment.status == Some(OrderStatus::NotPaid),
                FindingKind::Unpaid => payment.finding_kind() == Some(FindingKind::Reversed),
                _ => false,
            };
            if !says_less {
                is_news |= payment.is_open() && payment.finding.as_ref() != Some(&verdict.finding);
                payment.finding = Some(verdict.finding.clone());
            }
            match verdict.conclusion {
                Conclusion::Paid if payment.is_open() => payment.status = Some(OrderStatus::Paid),
                Conclusion::NotPaid { .. } if payment.is_open() => payment.status = Some(OrderStatus::NotPaid),
                _ => {}
            }
        }
        if is_news && verdict.conclusion != Conclusion::Paid {
            self.answers.drain(..self.answers.len().saturating_sub(ANSWERS_KEPT - 1));
            self.answers.push(OrderAnswer { at: now, order: verdict.order.clone(), finding: verdict.finding.clone() });
        }
    }

    /// Records the verdicts, and moves its `delivery`, out of which it has been taken, as they say.
    fn conclude(&mut self, verdicts: &[OrderVerdict], delivery: &mut Delivery, id: EventId, now: Time) {
        let was_not_paid = self.status() == Some(OrderStatus::NotPaid);
        verdicts.iter().for_each(|verdict| self.record(verdict, id, now));
        let is_not_paid = self.status() == Some(OrderStatus::NotPaid);
        let own = verdicts.iter().filter(|verdict| self.paying().any(|payment| payment.pays(&verdict.order)));
        let mut conclusions = own.map(|verdict| verdict.conclusion);
        let is_dead_letter = conclusions.clone().any(|it| it == Conclusion::NotPaid { dead_letter: Some(id) });
        let round = conclusions.find_map(|conclusion| match conclusion {
            Conclusion::Redeliver { round } if round > self.round => Some(round),
            _ => None,
        });
        match (delivery.state, round) {
            (State::Delivered, _) if is_dead_letter && is_not_paid => {
                delivery.enter(State::Dead, Some(Cause::NotPaid), now);
            }
            (State::Delivered, Some(round)) if self.allows_redelivery() => {
                self.round = round;
                self.is_redelivery = true;
                delivery.requeue(now);
                delivery.replayed = false;
            }
            (State::Dead, _) if was_not_paid && !is_not_paid => delivery.enter(State::Delivered, None, now),
            (State::Pending, _) if self.is_redelivery && !self.allows_redelivery() => {
                delivery.enter(State::Delivered, None, now);
                self.follow(State::Delivered, None, delivery.attempts_made, now);
            }
            _ => {}
        }
    }

    /// Another event's look has asked about these orders, so this one need not.
    fn postpone_look(&mut self, verdicts: &[OrderVerdict], due: Time, now: Time) {
        let is_covered = |payment: &Payment| verdicts.iter().any(|verdict| payment.pays(&verdict.order));
        if self.payments.iter().filter(|payment| payment.is_open()).all(is_covered)
            && let Some(look) = self.look.as_mut().filter(|look| look.state == State::Pending)
        {
            look.queue_look(due, now);
        }
    }
}

impl Delivery {
    /// Queues a check's look that is not its first.
    pub(super) fn queue_look(&mut self, due: Time, now: Time) {
        self.enter(State::Pending, None, now);
        self.due = due;
        self.attempts_made = 1;
    }
}

impl CheckChange {
    /// Changes the delivery to the app of the event with this id.
    pub(super) fn apply(&self, id: EventId, delivery: &mut Delivery, now: Time) {
        let mut check = delivery.check.take().unwrap_or_default();
        // A later time comes from a clock that has since stepped back.
        check.since = check.since.min(now);
        match self {
            Self::Read(payments) => check.read(payments, delivery.state),
            Self::Defer(since) => check.deferred = Some(*since),
            Self::GiveUp => check.end(OrderStatus::Unchecked),
            Self::Found { verdicts, next_look } => {
                check.conclude(verdicts, delivery, id, now);
                check.postpone_look(verdicts, *next_look, now);
            }
        }
        check.schedule(delivery.state, now);
        delivery.check = Some(check);
    }
}
