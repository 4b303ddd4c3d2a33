//! `repair` on a store that this process has open, and that serves meanwhile if it can.

use tokio::sync::oneshot;

use super::Repaired;
use crate::event::Time;
use crate::store::embedded::engine::Engine;
use crate::store::embedded::writer::Message;
use crate::store::embedded::{Embedded, Runner};
use crate::store::{Result, StoreError, waiting};

impl<R: Runner> Embedded<R> {
    pub(in crate::store::embedded) async fn check_and_repair(&self) -> Result<Repaired> {
        let _compacting = self.compacting.lock().await;
        let mut repaired = match self.check_segments().await {
            Err(StoreError::Damaged { .. }) => self.salvage().await?,
            checked => checked.map(|()| Repaired::default())?,
        };
        self.call(Engine::mark_damaged_for_deletion).await?;
        self.compact(None).await?;
        self.call(Engine::close_damage_reports).await?.into_iter().for_each(|damage| repaired.add_set_aside(damage));
        Ok(repaired)
    }

    /// Checks each segment in a job of its own, so that acknowledgements pass between them.
    async fn check_segments(&self) -> Result<()> {
        waiting::opened(&self.shared.condition).await?;
        for number in self.call(|engine| Ok(Vec::from_iter(engine.journal().segments().keys().copied()))).await? {
            self.call(move |engine| engine.set_aside(number)).await?;
        }
        Ok(())
    }

    async fn salvage(&self) -> Result<Repaired> {
        let (reply, answer) = oneshot::channel();
        self.runner.send(Message::Control(Box::new(|supervisor| drop(reply.send(supervisor.repair(Time::now()))))));
        answer.await.unwrap_or(Err(StoreError::Closed))
    }
}
