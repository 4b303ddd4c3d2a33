//! One connection to PostgreSQL. It keeps nothing from one transaction to the next, so a pooler may be in between.

use std::error::Error;
use std::pin::pin;

use bytes::BytesMut;
use futures_util::TryStreamExt;
use tokio_postgres::Client;
use tokio_postgres::types::{Format, IsNull, ToSql, Type, to_sql_checked};
use tokio_util::task::AbortOnDropHandle;

use super::{MAX_RESULT_BYTES, Rows, SqlError, SqlRequest, is_plain_integer};
use crate::store::postgres::{ConnectOptions, RESTORE_NAME, describe};

pub struct PostgresSession {
    client: Client,
    /// Ending it closes the connection, even where the server hangs.
    _driver: AbortOnDropHandle<()>,
}

/// A parameter in the text format, which the server reads as whatever type the query needs.
#[derive(Debug)]
struct TextParameter<'a>(&'a str);

impl PostgresSession {
    pub async fn connect(options: &ConnectOptions) -> Result<Self, SqlError> {
        let failed = |error| SqlError::Connect(describe(&error));
        let (client, connection) = options.connect().await.map_err(failed)?;
        // The statement that meets a broken connection reports it.
        let driver = AbortOnDropHandle::new(tokio::spawn(async { drop(connection.await) }));
        client.batch_execute(RESTORE_NAME).await.map_err(failed)?;
        Ok(Self { client, _driver: driver })
    }

    pub async fn read(&mut self, request: SqlRequest<'_>) -> Result<Rows, SqlError> {
        let begin = format!("BEGIN READ ONLY; SET LOCAL statement_timeout = {}", request.timeout.as_millis());
        self.client.batch_execute(&begin).await.map_err(|error| SqlError::Broken(describe(&error)))?;
        let result = self.select(request).await;
        self.client.batch_execute("ROLLBACK").await.map_err(|error| SqlError::Broken(describe(&error)))?;
        result
    }

    /// The statement is closed when this returns, and so within the transaction.
    async fn select(&self, request: SqlRequest<'_>) -> Result<Rows, SqlError> {
        // The driver reads results in binary, type by type. Through JSON, the server makes text of any type.
        let statement = format!(
            "SELECT ARRAY(SELECT key FROM json_each_text(to_json(tollhook_row))),
                    ARRAY(SELECT left(value, {MAX_RESULT_BYTES}) FROM json_each_text(to_json(tollhook_row)))
             FROM ({}) AS tollhook_row LIMIT {}",
            request.query.text(|number| format!("${number}")),
            request.max_rows,
        );
        let refused = |error| SqlError::Refused(describe(&error));
        let statement = self.client.prepare(&statement).await.map_err(refused)?;
        // NULL equals nothing, which is the right answer for an id that the column cannot hold.
        let values = statement.params().iter().map(|kind| request.id.filter(|id| fits(id, kind)).map(TextParameter));
        let mut found = pin!(self.client.query_raw(&statement, values.collect::<Vec<_>>()).await.map_err(refused)?);
        let mut rows = Rows::default();
        while let Some(row) = found.try_next().await.map_err(refused)? {
            rows.columns = row.try_get(0).map_err(refused)?;
            rows.push(row.try_get(1).map_err(refused)?)?;
        }
        Ok(rows)
    }
}

/// Whether a column of this type writes one of its values as `id`. The server would read `05012` as 5012, and would
/// fail the query for `5012abc`.
fn fits(id: &str, kind: &Type) -> bool {
    let is_uuid = || id.split('-').map(str::len).eq([8, 4, 4, 4, 12]) && hex::decode(id.replace('-', "")).is_ok();
    match *kind {
        Type::INT2 => is_plain_integer(id) && id.parse::<i16>().is_ok(),
        Type::INT4 => is_plain_integer(id) && id.parse::<i32>().is_ok(),
        Type::INT8 => is_plain_integer(id) && id.parse::<i64>().is_ok(),
        Type::NUMERIC | Type::FLOAT4 | Type::FLOAT8 => is_plain_integer(id),
        Type::UUID => is_uuid(),
        _ => true,
    }
}

impl ToSql for TextParameter<'_> {
    fn to_sql(&self, _: &Type, out: &mut BytesMut) -> Result<IsNull, Box<dyn Error + Sync + Send>> {
        out.extend_from_slice(self.0.as_bytes());
        Ok(IsNull::No)
    }

    fn accepts(_: &Type) -> bool {
        true
    }

    fn encode_format(&self, _: &Type) -> Format {
        Format::Text
    }

    to_sql_checked!();
}
