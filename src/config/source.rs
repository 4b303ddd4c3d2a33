//! The config file, and the way from its text to a [`Config`].

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;

use super::finding::{ConfigError, Finding, explain};
use super::{Config, limits, locate};
use crate::setting::mask::Mask;
use crate::setting::{FilePath, MAX_FILE, Problem, Problems, read_text};

/// Nobody reads further than this.
const MAX_FINDINGS: usize = 50;

#[derive(Clone, PartialEq, Eq)]
pub struct Source {
    path: PathBuf,
    text: String,
}

impl Source {
    pub fn new(path: &Path, text: &str) -> Self {
        Self { path: path.into(), text: text.into() }
    }

    pub fn read(path: &Path) -> Result<Self, ConfigError> {
        read_text(path).map(|text| Self::new(path, &text)).map_err(|error| {
            let message = match error.kind() {
                ErrorKind::NotFound => {
                    "there is no such file; name another with --config, or run `tollhook init`".into()
                }
                _ => format!("cannot read the file: {error}"),
            };
            ConfigError(vec![Finding::new(path, None, "", &message)])
        })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Reads no secret, nor any other file.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, ConfigError> {
        limits::check(&self.text).map_err(|(line, excess)| self.error(line, "", &excess.to_string()))?;
        let path = std::path::absolute(&self.path).unwrap_or_default();
        FilePath::within(path.parent().unwrap_or(&path), || serde_yaml::from_str(&self.text)).map_err(|error| {
            let (line, key, message) = explain(&error, &self.text);
            self.error(line, &key, &message)
        })
    }

    pub fn load(&self) -> Result<Config, ConfigError> {
        let mut problems = Problems::default();
        let config = Config::build(self.parse()?, &mut problems);
        let warnings = self.findings(problems.warnings());
        self.verdict(&problems.into_vec()).map(|()| Config { warnings, ..config })
    }

    /// For a new config, whose routes' secrets nobody has set yet.
    pub fn check_without_secrets(&self) -> Result<(), ConfigError> {
        let mut problems = Problems::default();
        Config::build(self.parse()?, &mut problems);
        let mut faults = problems.into_vec();
        faults.retain(|fault| !fault.key.contains(".secrets"));
        self.verdict(&faults)
    }

    /// For a shell that may lack every secret: only the routes' addresses must be sound.
    pub fn load_addresses(&self) -> Result<Config, ConfigError> {
        let mut problems = Problems::default();
        let config = Config::build(self.parse()?, &mut problems);
        let mut faults = problems.into_vec();
        faults.retain(|fault| matches!(fault.key.split('.').nth(2), Some("path" | "host" | "also" | "except")));
        self.verdict(&faults).map(|()| config)
    }

    /// With those of the secrets that this shell can read.
    pub fn mask(&self) -> Result<Mask, ConfigError> {
        Ok(Config::build(self.parse()?, &mut Problems::default()).mask)
    }

    pub(super) fn verdict(&self, faults: &[Problem]) -> Result<(), ConfigError> {
        if faults.is_empty() { Ok(()) } else { Err(ConfigError(self.findings(faults))) }
    }

    pub(super) fn findings(&self, problems: &[Problem]) -> Vec<Finding> {
        let finding = |Problem { key, message }: &Problem| {
            Finding::new(&self.path, locate::line_of(&self.text, key), &with_brackets(key), message)
        };
        // Finding a line takes a few passes over the file, so a huge file gets fewer.
        let most = (MAX_FILE / self.text.len().max(1)).clamp(1, MAX_FINDINGS);
        let mut findings: Vec<_> = problems.iter().take(most).map(finding).collect();
        findings.sort_by_key(|finding| finding.line.unwrap_or(usize::MAX));
        if let more @ 1.. = problems.len() - findings.len() {
            findings.push(Finding::new(&self.path, None, "", &format!("and {more} more")));
        }
        findings
    }

    fn error(&self, line: Option<usize>, key: &str, message: &str) -> ConfigError {
        ConfigError(vec![Finding::new(&self.path, line, key, message)])
    }
}

/// `routes.0.name` as the YAML reader writes it: `routes[0].name`.
fn with_brackets(key: &str) -> String {
    let step = |step: &str| if step.parse::<usize>().is_ok() { format!("[{step}]") } else { format!(".{step}") };
    key.split('.').map(step).collect::<String>().trim_start_matches('.').into()
}
