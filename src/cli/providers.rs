//! `tollhook providers`.

use serde::Serialize;

use super::output;
use crate::route::Provider;
use crate::setting::TextOr;

#[derive(clap::Args)]
pub struct ProvidersArgs {
    /// Print this preset as YAML: a whole route, to start a custom one from
    #[arg(value_name = "PRESET", conflicts_with_all = ["json", "markdown"])]
    preset: Option<Provider>,
    /// Print the list as JSON
    #[arg(long)]
    json: bool,
    /// Print the table that the docs have
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
}

/// Its texts are Markdown.
#[derive(Serialize)]
struct PresetSummary {
    name: &'static str,
    provider: &'static str,
    signs: &'static str,
    key: &'static str,
    resent_for: Option<String>,
    checked_against: &'static str,
}

pub fn run(args: &ProvidersArgs) -> anyhow::Result<()> {
    let summaries = || Provider::ALL.iter().filter_map(|&provider| PresetSummary::of(provider));
    if let Some(provider) = args.preset {
        print_route(provider)?;
    } else if args.json {
        output::json(&summaries().collect::<Vec<_>>())?;
    } else if args.markdown {
        output::line("| Preset | Provider | The signature covers | Dedupe key | Resends for | Checked against |")?;
        output::line("|---|---|---|---|---|---|")?;
        for PresetSummary { name, provider, signs, key, resent_for, checked_against } in summaries() {
            let resent_for = resent_for.unwrap_or_default();
            output::line(format!("| `{name}` | {provider} | {signs} | {key} | {resent_for} | {checked_against} |"))?;
        }
    } else {
        let rows = summaries().map(|it| [it.name, it.provider, it.signs].map(|cell| cell.replace(['`', '*'], "")));
        output::table(&["PRESET", "PROVIDER", "THE SIGNATURE COVERS"], rows)?;
        output::remark("`tollhook providers PRESET` prints one. For any other provider, see `tollhook detect`.");
    }
    Ok(())
}

/// On a route, `orders` and `reconcile` switch on features that need more settings than a preset has.
fn print_route(provider: Provider) -> anyhow::Result<()> {
    let mut prefix = "";
    for line in provider.yaml().lines() {
        if let Some(key) = ["orders:", "reconcile:"].into_iter().find(|key| line.starts_with(key)) {
            output::line(format!("# If you set up `{}`, give it these too:", key.trim_end_matches(':')))?;
            prefix = "# ";
        } else if !line.starts_with(' ') {
            prefix = "";
        }
        output::line(format!("{prefix}{line}"))?;
    }
    Ok(())
}

impl PresetSummary {
    /// From the comments at the top of the preset. None for `custom`, which has no such facts.
    fn of(provider: Provider) -> Option<Self> {
        let fact = |label: &str| provider.yaml().lines().find_map(|line| line.strip_prefix(label));
        let resent_for = match provider.preset().dedupe {
            Some(TextOr::Map(dedupe)) => dedupe.resent_for.map(|period| period.to_string()),
            _ => None,
        };
        Some(Self {
            name: provider.name(),
            provider: fact("# ")?,
            signs: fact("# Signs: ")?,
            key: fact("# Key: ")?,
            resent_for,
            checked_against: fact("# Checked against: ")?,
        })
    }
}
