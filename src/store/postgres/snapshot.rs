//! Finds the rows of the queue that have been written since an earlier look, by their transactions' ids.

use tokio_postgres::Row;

use super::error::TxResult;
use super::step::{Step, step};

/// The transactions whose writes a look did not see, as ranges of ids with both ends included.
#[derive(Clone, Default)]
pub struct Unseen {
    pub from: Vec<String>,
    pub to: Vec<String>,
}

impl Unseen {
    /// Must run before the look that it stands for. It counts this transaction too, which may write more.
    pub fn step() -> Step<'static> {
        step!(
            "SELECT pg_snapshot_xmax(pg_current_snapshot())::text,
                    array_remove(ARRAY (SELECT pg_snapshot_xip(pg_current_snapshot())::text)
                                 || pg_current_xact_id_if_assigned()::text, NULL)"
        )
    }

    pub fn read(rows: &[Row]) -> TxResult<Self> {
        let (next, mut running): (String, Vec<String>) = (rows[0].try_get(0)?, rows[0].try_get(1)?);
        let to = [&running[..], &[i64::MAX.to_string()]].concat();
        running.push(next);
        Ok(Self { from: running, to })
    }
}

/// The rows of `$lane` that were written by the [`Unseen`] whose ranges are `$2` and `$3`.
macro_rules! written_since {
    ($lane:literal) => {
        concat!(
            "SELECT queue.* FROM unnest($2::xid8[], $3::xid8[]) AS unseen (low, high), LATERAL (
                 SELECT * FROM tollhook_queue WHERE lane = ",
            $lane,
            " AND written BETWEEN low AND high OFFSET 0) AS queue"
        )
    };
}
pub(super) use written_since;

/// Wakes those of the lanes in which something has been written.
pub fn changed_lanes(lanes: Vec<String>, since: Unseen) -> Step<'static> {
    let sql = concat!(
        "SELECT wanted.lane FROM unnest($1::text[]) AS wanted (lane), LATERAL (",
        written_since!("wanted.lane"),
        " LIMIT 1) AS changed"
    );
    step!(sql, lanes, since.from, since.to).waking()
}
