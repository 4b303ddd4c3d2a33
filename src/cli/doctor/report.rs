//! What the checks found, and how it is shown.

use serde::Serialize;

use super::Check;
use crate::cli::output;
use crate::proxy::ServerLines;
use crate::setting::mask::Mask;

#[derive(Clone, Copy, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
enum Level {
    Ok,
    /// Nothing is known.
    Skipped,
    /// It may be meant, or the signs are not sure.
    Warning,
    #[strum(serialize = "FAULT")]
    Fault,
}

#[derive(PartialEq, Serialize)]
pub struct Finding {
    level: Level,
    text: String,
    fix: Option<String>,
}

impl Finding {
    pub fn ok(text: impl Into<String>) -> Self {
        Self { level: Level::Ok, text: text.into(), fix: None }
    }

    pub fn skipped(text: impl Into<String>) -> Self {
        Self { level: Level::Skipped, text: text.into(), fix: None }
    }

    pub fn warning(text: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { level: Level::Warning, text: text.into(), fix: Some(fix.into()) }
    }

    pub fn fault(text: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { level: Level::Fault, text: text.into(), fix: Some(fix.into()) }
    }

    /// The findings, or `ok` if there are none.
    pub fn or_ok(findings: Vec<Self>, ok: impl Into<String>) -> Vec<Self> {
        if findings.is_empty() { vec![Self::ok(ok)] } else { findings }
    }
}

#[derive(PartialEq, Serialize)]
struct Row {
    check: Check,
    #[serde(flatten)]
    finding: Finding,
}

#[derive(Serialize)]
pub struct Report {
    /// There is no fault.
    pub sound: bool,
    findings: Vec<Row>,
    real_address: Vec<ServerLines>,
}

impl Report {
    /// Masks every text, since some quote a server. Routes that share a finding give it once.
    pub fn new(checks: impl IntoIterator<Item = (Check, Vec<Finding>)>, lines: Vec<ServerLines>, mask: &Mask) -> Self {
        let mut rows = Vec::new();
        for (check, findings) in checks {
            for Finding { level, text, fix } in findings {
                let finding = Finding { level, text: mask.text(text), fix: fix.map(|fix| mask.text(fix)) };
                let row = Row { check, finding };
                if !rows.contains(&row) {
                    rows.push(row);
                }
            }
        }
        Self { sound: rows.iter().all(|row| row.finding.level != Level::Fault), findings: rows, real_address: lines }
    }

    /// The findings come last, where a terminal leaves them in view.
    pub fn print(&self) -> anyhow::Result<()> {
        if !self.real_address.is_empty() {
            output::line("For the shop to see each visitor's real address, its web server needs these lines.")?;
            output::line("")?;
        }
        for ServerLines { server, place, lines } in &self.real_address {
            output::line(format!("{server}, {place}:"))?;
            lines.lines().try_for_each(|line| output::line(format!("    {line}")))?;
            output::line("")?;
        }
        for Row { check, finding } in &self.findings {
            output::line(format!("{:9}{check:10}{}", finding.level, finding.text))?;
            finding.fix.iter().try_for_each(|fix| output::line(format!("{:19}Fix: {fix}", "")))?;
        }
        let count = |level| self.findings.iter().filter(|row| row.finding.level == level).count() as u64;
        let faults = output::counted(count(Level::Fault), "fault");
        let warnings = output::counted(count(Level::Warning), "warning");
        output::line("")?;
        output::line(format!("{faults}, {warnings}, {} skipped.", count(Level::Skipped)))
    }
}
