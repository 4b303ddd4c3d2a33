//! The Helm chart, the sidecar patch, the image, and the examples for compose and systemd.

mod chart;
mod cluster;
mod examples;
mod pod;
mod rollout;

use std::process::Command;

use serde_json::Value;

use crate::support::Output;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn read(path: &str) -> String {
    std::fs::read_to_string(format!("{ROOT}/{path}")).unwrap()
}

/// Helm on the chart with a mode's example values. Each of `sets` is `key=JSON`.
fn helm(args: &[&str], mode: &str, sets: &[&str]) -> Command {
    let mut helm = Command::new("helm");
    helm.current_dir(ROOT).env("KUBECONFIG", "/dev/null").args(args).arg("charts/tollhook");
    helm.arg(format!("--values=charts/tollhook/ci/{mode}-values.yaml"));
    helm.args(sets.iter().map(|set| format!("--set-json={set}")));
    helm
}

struct Manifests(Vec<Value>);

impl Manifests {
    fn parse(yaml: &str) -> Self {
        let documents: Vec<Value> =
            serde_saphyr::from_str_multiple_with_options(yaml, tollhook::yaml::options()).unwrap();
        Self(documents.into_iter().filter(Value::is_object).collect())
    }

    /// Of the release `shop`.
    #[track_caller]
    fn render(mode: &str, sets: &[&str]) -> Self {
        Self::parse(&Output::of(&mut helm(&["template", "shop"], mode, sets)).ok())
    }

    fn find(&self, kind: &str, name: &str) -> Option<&Value> {
        self.0.iter().find(|manifest| manifest["kind"] == kind && manifest["metadata"]["name"] == name)
    }

    #[track_caller]
    fn get(&self, kind: &str, name: &str) -> &Value {
        self.find(kind, name).unwrap_or_else(|| panic!("no {kind} is named {name}"))
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

#[track_caller]
fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not text"))
}
