//! The routes that a store knows. Events name their route by number, so a rename moves nothing.

use super::{Result, StoreError};
use crate::event::Name;

pub type RouteNumber = u32;

/// A route of the config, as far as the store cares.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeclaredRoute {
    pub name: Name,
    /// Its host, path and query: two routes with the same address take the same requests.
    pub address: String,
    pub renamed_from: Option<Name>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Catalog {
    pub(super) routes: Vec<KnownRoute>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KnownRoute {
    pub name: Name,
    pub address: Option<String>,
    pub paused: bool,
    /// Requests and replicas that still run on the config from before a rename use these.
    pub former_names: Vec<Name>,
}

impl Catalog {
    /// In the order of their numbers.
    pub fn routes(&self) -> &[KnownRoute] {
        &self.routes
    }

    pub fn route(&self, number: RouteNumber) -> Option<&KnownRoute> {
        self.routes.get(number as usize)
    }

    pub fn number(&self, name: &str) -> Option<RouteNumber> {
        let former = |route: &KnownRoute| route.former_names.iter().any(|former| **former == *name);
        let index = self.named(name).or_else(|| self.routes.iter().position(former))?;
        RouteNumber::try_from(index).ok()
    }

    pub fn is_paused(&self, name: &str) -> bool {
        self.number(name).and_then(|number| self.route(number)).is_some_and(|route| route.paused)
    }

    /// The route's number, which it is given now if it has none.
    pub fn enrol(&mut self, name: &str) -> RouteNumber {
        self.number(name).unwrap_or_else(|| self.add(name.into()) as RouteNumber)
    }

    pub fn set_paused(&mut self, name: &str, paused: bool) {
        let number = self.enrol(name);
        self.routes[number as usize].paused = paused;
    }

    /// The catalog after these routes take effect. `in_use` tells whether a route has any event:
    /// one that has none leaves nothing behind.
    pub fn declare(&self, declared: &[DeclaredRoute], in_use: impl Fn(RouteNumber) -> bool) -> Result<Self> {
        let mut next = self.clone();
        let is_declared = |name: &Name| declared.iter().any(|route| route.name == *name);
        for route in declared {
            let Some(stored) = &route.renamed_from else { continue };
            let Some(old) = next.named(stored) else { continue };
            match next.named(&route.name) {
                None => {
                    let known = &mut next.routes[old];
                    known.former_names.push(std::mem::replace(&mut known.name, route.name.clone()));
                }
                Some(_) if is_declared(stored) || !in_use(old as RouteNumber) => {}
                Some(new) if !in_use(new as RouteNumber) => {
                    next.routes[new].name = stored.clone();
                    next.routes[old].name = route.name.clone();
                }
                Some(_) => return Err(StoreError::NameTaken { route: route.name.clone(), stored: stored.clone() }),
            }
        }
        for route in declared {
            let left_behind = next.routes.iter().zip(0..).find(|(known, number)| {
                known.address.as_ref() == Some(&route.address) && !is_declared(&known.name) && in_use(*number)
            });
            if let Some((known, _)) = left_behind {
                return Err(StoreError::PathTaken { route: route.name.clone(), stored: known.name.clone() });
            }
            let index = next.named(&route.name).unwrap_or_else(|| next.add(route.name.clone()));
            next.routes[index].address = Some(route.address.clone());
        }
        Ok(next)
    }

    fn named(&self, name: &str) -> Option<usize> {
        self.routes.iter().position(|route| *route.name == *name)
    }

    fn add(&mut self, name: Name) -> usize {
        self.routes.push(KnownRoute { name, address: None, paused: false, former_names: Vec::new() });
        self.routes.len() - 1
    }
}
