//! What a running tollhook takes from a config that it reads again.

use super::{Config, ConfigError, Source, rules};
use crate::setting::{Problem, Problems};
use crate::store::StoreError;

impl Source {
    /// Puts back in `new` what cannot change while tollhook runs, and names those keys.
    pub fn keep_fixed(&self, new: &mut Config, running: &Config) -> Result<Vec<&'static str>, ConfigError> {
        let postponed = restore_fixed(new, running);
        let mut problems = Problems::default();
        rules::check_listeners(new, &mut problems);
        self.verdict(&problems.into_vec()).map(|()| postponed)
    }

    /// `running`, which was loaded from this text, with its files read again. A route's secret or an
    /// admin token that is gone is out of use. HTTPS and alerts go on with what they had.
    pub fn refresh(&self, running: &Config) -> Result<Config, ConfigError> {
        let mut problems = Problems::default();
        let mut new = Config::build(self.parse()?, &mut problems);
        let faults = problems.into_vec();
        let is_faulty = |part: &str| faults.iter().any(|fault| fault.key.starts_with(part));
        if is_faulty("tls") {
            new.tls = running.tls.clone();
        }
        if is_faulty("upstream_ca") {
            (new.trust, new.app) = (running.trust.clone(), running.app.clone());
        }
        if is_faulty("alerts") {
            new.alerts = running.alerts.clone();
        }
        restore_fixed(&mut new, running);
        Ok(new)
    }

    /// Points at the setting that the store objects to.
    pub fn blame(&self, config: &Config, error: &StoreError) -> ConfigError {
        let key = match error {
            StoreError::PathTaken { route, .. } | StoreError::NameTaken { route, .. } => {
                format!("routes.{}", config.route_index.get(route).copied().unwrap_or_default())
            }
            _ => "store".into(),
        };
        ConfigError(self.findings(&[Problem { key, message: error.to_string() }]))
    }
}

fn restore_fixed(new: &mut Config, running: &Config) -> Vec<&'static str> {
    fn restore<T: Clone + PartialEq>(new: &mut T, running: &T) -> bool {
        std::mem::replace(new, running.clone()) != *running
    }
    let keys = [
        ("listen", restore(&mut new.listen, &running.listen)),
        ("admin.listen", restore(&mut new.admin.listen, &running.admin.listen)),
        ("store.path", restore(&mut new.store.path, &running.store.path)),
        ("store.postgres", restore(&mut new.store.postgres, &running.store.postgres)),
    ];
    keys.into_iter().filter_map(|(key, has_changed)| has_changed.then_some(key)).collect()
}
