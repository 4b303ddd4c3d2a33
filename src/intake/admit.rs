//! Stores an event, unless the endpoint that it was sent to has had it.

use crate::event::{Command, Note, Origin, Scope, State, Verb};
use crate::route::{Difference, Route};
use crate::store::{Admission, Found, NewEvent, Result, Store};

/// The first request with a key has that key plain. A later one of another [variant](crate::route::Variant) is
/// offered again with the variant in its key. Only a duplicate pays for the comparison.
pub(super) async fn admit(store: &dyn Store, route: &Route, event: NewEvent) -> Result<Admission> {
    let spare = event.request.as_ref().is_some_and(|request| route.has_variant(request)).then(|| event.clone());
    let admission = store.admit(event).await?;
    let (Admission::Duplicate(first), Some(mut event)) = (admission, spare) else { return Ok(admission) };
    let Some(Found { event: first, request: Some(first_request) }) = store.get(first).await? else {
        return Ok(admission);
    };
    let Some(variant) = event.request.as_ref().map(|request| route.variant(request, &event.facts)) else {
        return Ok(admission);
    };
    let Some(difference) = variant.difference(&route.variant(&first_request, &first.facts)) else {
        return Ok(admission);
    };
    variant.qualify(&mut event.facts.keys);
    let at = event.facts.received;
    let admission = store.admit(event).await?;
    if difference == Difference::Value && first.facts.origin == Origin::Recovered {
        let scope = Scope { destination: None, states: vec![State::Pending, State::Dead] };
        let note = Note { at, verb: Verb::Discard, who: "tollhook".into(), reason: "its webhook has come".into() };
        store.apply(vec![first.id], Command::Discard { scope, note }).await?;
    }
    Ok(admission)
}
