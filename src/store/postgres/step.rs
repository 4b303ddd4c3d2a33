//! Statements and their parameters.

use tokio_postgres::types::{ToSql, Type};

use super::row::fingerprint;

/// A statement with its parameters.
pub struct Step<'a> {
    pub sql: &'static str,
    pub params: Vec<Box<dyn Param + 'a>>,
    /// Its first column names lanes that have new work, which are woken once the transaction commits.
    pub wakes: bool,
}

macro_rules! step {
    ($sql:expr $(, $param:expr)* $(,)?) => {
        $crate::store::postgres::step::Step { sql: $sql, params: vec![$(Box::new($param)),*], wakes: false }
    };
}
pub(super) use step;

impl Step<'_> {
    pub fn waking(self) -> Self {
        Self { wakes: true, ..self }
    }
}

/// One field of many rows, for `unnest` to put back together.
pub fn column<'a, R, T>(rows: &'a [R], field: impl FnMut(&'a R) -> T) -> Vec<T> {
    rows.iter().map(field).collect()
}

/// Takes the named lock until the transaction ends.
pub fn lock(name: &str) -> Step<'static> {
    step!("SELECT pg_advisory_xact_lock($1)", fingerprint(&["tollhook", name]))
}

/// A value that knows its SQL type, so that a statement can be sent without first asking the server for the types.
pub trait Param: Send + Sync {
    fn typed(&self) -> (&(dyn ToSql + Sync), Type);
}

macro_rules! params {
    ($($value:ty => $scalar:ident, $array:ident;)*) => {$(
        params!($value, $scalar);
        params!(Option<$value>, $scalar);
        params!(Vec<$value>, $array);
        params!(Vec<Option<$value>>, $array);
    )*};
    ($value:ty, $kind:ident) => {
        impl Param for $value {
            fn typed(&self) -> (&(dyn ToSql + Sync), Type) {
                (self, Type::$kind)
            }
        }
    };
}

params! {
    bool => BOOL, BOOL_ARRAY;
    i16 => INT2, INT2_ARRAY;
    i32 => INT4, INT4_ARRAY;
    i64 => INT8, INT8_ARRAY;
    f64 => FLOAT8, FLOAT8_ARRAY;
    &str => TEXT, TEXT_ARRAY;
    String => TEXT, TEXT_ARRAY;
    &[u8] => BYTEA, BYTEA_ARRAY;
    Vec<u8> => BYTEA, BYTEA_ARRAY;
}
