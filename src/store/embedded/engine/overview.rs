//! The counts that status, metrics and alerts are made from.

use std::collections::HashMap;

use super::Engine;
use crate::store::embedded::fault::Result;
use crate::store::{LaneOverview, Overview};

impl Engine {
    pub fn overview(&mut self) -> Result<Overview> {
        let damage = self.damage()?.into_iter().map(|(_, damage)| damage).collect();
        let mut lanes: HashMap<_, _> = (self.index.lanes.all.iter())
            .map(|(&number, lane)| (number, LaneOverview { counts: lane.counts().collect(), oldest_waiting: None }))
            .filter(|(_, lane)| !lane.counts.is_empty())
            .collect();
        let mut unknown = lanes.values().filter(|lane| lane.waiting() > 0).count();
        let mut from = 0;
        while unknown > 0 {
            let Some(number) = self.index.pages.seek(from.., false, |_, summary| {
                let is_unknown = |lane| lanes.get(lane).is_some_and(|lane| lane.oldest_waiting.is_none());
                summary.states.iter().any(|(lane, state)| state.is_waiting() && is_unknown(lane))
            }) else {
                break;
            };
            for (_, row) in self.index.pages.page(number)?.rows() {
                for delivery in row.deliveries.iter().filter(|delivery| delivery.state.is_waiting()) {
                    if let Some(lane) = lanes.get_mut(&(row.route, delivery.destination))
                        && lane.oldest_waiting.is_none()
                    {
                        lane.oldest_waiting = Some(row.received);
                        unknown -= 1;
                    }
                }
            }
            from = number + 1;
        }
        Ok(Overview {
            lanes: lanes.into_iter().map(|(number, lane)| (self.index.head.lane(number), lane)).collect(),
            catalog: self.index.head.catalog.clone(),
            disk: Some(self.disk_space()?),
            damage,
        })
    }
}
