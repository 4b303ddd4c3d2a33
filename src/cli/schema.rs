//! `tollhook schema`.

use schemars::generate::SchemaSettings;

use super::output;
use crate::config::ConfigSettings;

pub fn run() -> anyhow::Result<()> {
    // Draft 7 is the one that every editor reads.
    let schema = SchemaSettings::draft07().into_generator().into_root_schema_for::<ConfigSettings>();
    output::raw(format!("{}\n", serde_json::to_string_pretty(&schema)?).as_bytes())
}
