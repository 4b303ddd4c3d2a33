//! One connection to MySQL or MariaDB.

use mysql_async::consts::ColumnType;
use mysql_async::prelude::Queryable;
use mysql_async::{Conn, DriverError, Error, Opts, OptsBuilder, Row, Value};

use super::mysql_url::MySqlOptions;
use super::{Rows, SqlError, SqlRequest, SqlRow, is_plain_integer};
use crate::client::resolve;

/// Compares bytes, and can use any index. It misses the right row where the column does not hold the id as UTF-8 text.
const SAME_BYTES: &str = "CAST(? AS BINARY)";
/// Compares characters. A column in another character set is then read without its index.
const SAME_CHARACTERS: &str = "(CONVERT(? USING utf8mb4) COLLATE utf8mb4_bin)";
/// No order has this id, as text or as a number.
const NOBODYS_ID: &str = " -2147483647";

pub struct MySqlSession(Conn);

/// Looks the host up for the driver, which would ask the system's resolver.
async fn open(options: &Opts) -> Result<Conn, Error> {
    let addresses = if options.socket().is_some() { None } else { Some(resolve(options.ip_or_hostname()).await?) };
    Conn::new(OptsBuilder::from_opts(options.clone()).resolved_ips(addresses)).await
}

impl MySqlSession {
    pub async fn connect(options: &MySqlOptions) -> Result<Self, SqlError> {
        let connected = match (open(&options.first_choice).await, &options.without_tls) {
            (Err(Error::Driver(DriverError::NoClientSslFlagFromServer)), Some(plain)) => open(plain).await,
            (connected, _) => connected,
        };
        connected.map(Self).map_err(|error| SqlError::Connect(describe(&error)))
    }

    pub async fn read(&mut self, request: SqlRequest<'_>) -> Result<Rows, SqlError> {
        let millis = request.timeout.as_millis();
        // Each server takes the other's setting for a comment.
        let limits = format!(
            "SET SESSION lock_wait_timeout = {} /*M!100102 , max_statement_time = {} */ /*!50708 , max_execution_time = {millis} */",
            millis.div_ceil(1000),
            request.timeout.as_secs_f64(),
        );
        self.0.query_drop(limits).await?;
        self.0.query_drop("START TRANSACTION READ ONLY").await?;
        let result = match request.id {
            Some(id) => self.find(request, id).await,
            None => self.select(request, "?", "").await,
        };
        if !matches!(result, Err(SqlError::Broken(_))) {
            self.0.query_drop("ROLLBACK").await?;
        }
        result
    }

    /// MySQL compares text without regard to case or accents, and takes `5012abc` for 5012 where the column is a
    /// number. It does not tell which column the query compares, so further queries show how a row was matched.
    async fn find(&mut self, request: SqlRequest<'_>, id: &str) -> Result<Rows, SqlError> {
        let loose = self.select(request, "?", id).await?;
        if loose.rows.is_empty() || is_plain_integer(id) {
            return Ok(loose);
        }
        let mut exact = self.select(request, SAME_BYTES, id).await?;
        if exact.rows.is_empty() {
            exact = self.select(request, SAME_CHARACTERS, id).await?;
        }
        let mut matched_as_number = self.select(request, "?", &same_number(id)).await?.rows;
        if !matched_as_number.is_empty() {
            // A query such as `SELECT COUNT(*)` gives a row whatever it is asked.
            subtract(&mut matched_as_number, &self.select(request, "?", NOBODYS_ID).await?.rows);
        }
        subtract(&mut exact.rows, &matched_as_number);
        Ok(exact)
    }

    /// Runs the query with `mark` in place of each `?`, and `value` bound to it.
    async fn select(&mut self, request: SqlRequest<'_>, mark: &str, value: &str) -> Result<Rows, SqlError> {
        let values = vec![value; request.query.parameters()];
        let mut result = self.0.exec_iter(request.query.text(|_| mark.into()), values).await?;
        let columns = result.columns_ref().iter().map(|column| column.name_str().into()).collect();
        let mut rows = Rows { columns, ..Rows::default() };
        while rows.rows.len() < request.max_rows
            && let Some(row) = result.next().await?
        {
            rows.push(texts(row))?;
        }
        result.drop_result().await?;
        Ok(rows)
    }
}

/// Other text that MySQL reads as the same number. It skips a leading space, and reads a word as 0.
fn same_number(id: &str) -> String {
    let starts_as_number = id.starts_with(|first: char| first.is_ascii_digit() || "+-.".contains(first));
    format!(" {}", if starts_as_number { id } else { "0" })
}

/// Takes out one equal row for each of `others`.
fn subtract(rows: &mut Vec<SqlRow>, others: &[SqlRow]) {
    for other in others {
        if let Some(place) = rows.iter().position(|row| row == other) {
            rows.remove(place);
        }
    }
}

fn texts(row: Row) -> SqlRow {
    let columns = row.columns();
    let text = |(value, column): (Value, &mysql_async::Column)| match value {
        Value::NULL => None,
        // Java's frameworks keep a boolean in a BIT(1).
        Value::Bytes(bits) if column.column_type() == ColumnType::MYSQL_TYPE_BIT => {
            Some(bits.iter().fold(0, |number, &byte| number << 8 | u64::from(byte)).to_string())
        }
        Value::Bytes(bytes) => Some(String::from_utf8_lossy(&bytes).into()),
        number_or_time => Some(number_or_time.as_sql(true).trim_matches('\'').into()),
    };
    row.unwrap().into_iter().zip(columns.iter()).map(text).collect()
}

impl From<Error> for SqlError {
    fn from(error: Error) -> Self {
        match &error {
            // SQLSTATE class 08 is for a connection that is ending, as in a shutdown.
            Error::Server(refusal) if !refusal.state.starts_with("08") => Self::Refused(describe(&error)),
            _ => Self::Broken(describe(&error)),
        }
    }
}

/// The driver's own message repeats the kind of error at each level.
fn describe(error: &Error) -> String {
    if let Error::Server(refusal) = error {
        return refusal.message.clone();
    }
    let causes = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}
