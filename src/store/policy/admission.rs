//! Whether an event is new, and what its arrival does to the events before it.

use crate::event::{Effect, Event, Metadata, Origin, Progress, Resend, Time};

/// The first and the last stored event that have one key or alias.
#[derive(Clone, Copy)]
pub struct KeyOwners<Id> {
    pub oldest: Id,
    pub newest: Id,
}

pub enum KeyDecision<Id> {
    /// The event is stored, after it has been offered to [`pair`] with this earlier one.
    New { first_with_alias: Option<Id> },
    /// The event is not stored, and this earlier one takes note of its [`resend`].
    Duplicate(Id),
}

/// An event whose keys are all known repeats the newest event under its first key. A recovered
/// event has keys that no webhook shares, so it is also a duplicate when its alias is known.
pub fn decide<Key, Id: Copy, E>(
    origin: Origin,
    keys: impl IntoIterator<Item = Key>,
    alias: impl IntoIterator<Item = Key>,
    mut look_up: impl FnMut(Key) -> Result<Option<KeyOwners<Id>>, E>,
) -> Result<KeyDecision<Id>, E> {
    let mut original = None;
    for key in keys {
        let Some(owners) = look_up(key)? else {
            original = None;
            break;
        };
        original.get_or_insert(owners.newest);
    }
    if let Some(original) = original {
        return Ok(KeyDecision::Duplicate(original));
    }
    Ok(match alias.into_iter().next().map_or(Ok(None), look_up)? {
        Some(owners) if origin == Origin::Recovered => KeyDecision::Duplicate(owners.newest),
        // A recovered event is stored only under an unknown alias, so only the oldest can be one.
        owners => KeyDecision::New { first_with_alias: owners.map(|owners| owners.oldest) },
    })
}

/// What the original records of a duplicate. Recovery and observe mode are not the provider resending.
pub fn resend(duplicate: &Metadata, label: String) -> Option<Resend> {
    matches!(duplicate.origin, Origin::Verified | Origin::Unsigned).then(|| Resend { at: duplicate.received, label })
}

/// A recovered event pairs with the first real event of its alias, and with no later one.
pub fn pair(first_with_alias: &mut Event, real: &mut Progress, now: Time) -> Effect {
    if first_with_alias.metadata.origin != Origin::Recovered || first_with_alias.progress.paired {
        return Effect::Unchanged;
    }
    first_with_alias.progress.pair_with(real, now);
    Effect::Changed
}
