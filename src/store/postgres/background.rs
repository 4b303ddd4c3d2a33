//! A replica's background work: it opens the store, listens for notifications and renews leases.

use std::convert::Infallible;
use std::future::poll_fn;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;
use tokio_postgres::{AsyncMessage, Client};

use super::ReplicaState;
use super::database::{SHORT_TIMEOUT, TxResult, unavailable, within};
use super::row::lanes_of;
use crate::store::{Result, StoreError};

const HEARTBEAT: Duration = Duration::from_secs(2);
const RETRY: Duration = Duration::from_millis(500);

/// The server's own timeout ends a transaction that is idle, but not one whose replica froze while
/// it was sending a statement or reading the rows. The replica itself has given up by now.
const END_STUCK_TRANSACTIONS: &str = "
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE (datname, usename, application_name) = (current_database(), current_user, 'tollhook')
      AND wait_event_type = 'Client' AND xact_start IS NOT NULL AND state_change < now() - interval '4 seconds'";

pub async fn run(shared: Arc<ReplicaState>) {
    let mut last = None;
    while let Err(error) = shared.open(None).await {
        // Whoever awaits `opened` reports the first error.
        if last.replace(error.clone()).is_some_and(|last| last != error) {
            tracing::error!(%error, "the store is still not usable");
        }
        shared.condition.send_modify(|condition| *condition = condition.clone().or(Err(error)));
        sleep(RETRY).await;
    }
    tokio::join!(keep_listening(&shared, last.is_some()), keep_renewing(&shared));
}

async fn keep_renewing(shared: &ReplicaState) {
    loop {
        sleep(HEARTBEAT).await;
        // If the database is away, the listener says so.
        let _ = within(SHORT_TIMEOUT, || shared.leases.renew(&shared.urgent)).await;
    }
}

async fn keep_listening(shared: &ReplicaState, mut is_away: bool) {
    loop {
        let Err(error) = listen(shared, &mut is_away).await;
        if !std::mem::replace(&mut is_away, true) {
            tracing::error!(%error, "lost the database; webhooks get 503 until it is back");
            shared.urgent.drop_idle_connections();
            shared.general.drop_idle_connections();
        }
        sleep(RETRY).await;
    }
}

async fn listen(shared: &ReplicaState, is_away: &mut bool) -> Result<Infallible> {
    let (client, mut connection) = within(SHORT_TIMEOUT, || async { Ok(shared.endpoint.connect().await?) }).await?;
    let receive = async {
        while let Some(Ok(message)) = poll_fn(|context| connection.poll_message(context)).await {
            if let AsyncMessage::Notification(notification) = message {
                match lanes_of(notification.payload(), &shared.general.last_catalog()) {
                    Some(lanes) => lanes.iter().for_each(|lane| shared.wakers.notify(lane)),
                    None => shared.wakers.notify_all(),
                }
            }
        }
        Err::<_, StoreError>(unavailable("the connection has ended"))
    };
    let heartbeat = async {
        within(SHORT_TIMEOUT, || execute(&client, "LISTEN tollhook")).await?;
        if std::mem::take(is_away) {
            tracing::info!("the database is back");
        }
        // For whatever happened while nobody listened.
        shared.wakers.notify_all();
        loop {
            // This also finds out a connection that has died in silence.
            within(SHORT_TIMEOUT, || execute(&client, END_STUCK_TRANSACTIONS)).await?;
            sleep(HEARTBEAT).await;
        }
    };
    tokio::select! {
        ended = receive => ended,
        failed = heartbeat => failed,
    }
}

async fn execute(client: &Client, sql: &str) -> TxResult<()> {
    Ok(client.batch_execute(sql).await?)
}
