//! The chart and the patch in a cluster, as far as the Services' endpoints.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use super::cluster::Cluster;
use super::{Manifests, helm, list, read, text};
use crate::support::wait_until;

#[test]
#[ignore = "needs helm, kubectl, etcd and Kubernetes' servers"]
fn the_newest_kubernetes_takes_the_chart_and_the_patch() {
    takes_the_chart_and_the_patch(&Cluster::start(Path::new("")));
}

#[test]
#[ignore = "needs helm, kubectl, etcd, and in TOLLHOOK_OLDEST_KUBERNETES the directory of that version's servers"]
fn the_oldest_kubernetes_that_the_chart_promises_takes_it_and_the_patch() {
    let programs = std::env::var("TOLLHOOK_OLDEST_KUBERNETES").expect("TOLLHOOK_OLDEST_KUBERNETES");
    let cluster = Cluster::start(Path::new(&programs));
    let version = cluster.kubectl("get --raw /version").json();
    let (major_and_minor, _) = text(&version["gitVersion"]).trim_start_matches('v').rsplit_once('.').unwrap();
    let chart = Manifests::parse(&read("charts/tollhook/Chart.yaml"));
    assert_eq!(chart.0[0]["kubeVersion"], format!(">={major_and_minor}.0-0"));
    takes_the_chart_and_the_patch(&cluster);
}

fn takes_the_chart_and_the_patch(cluster: &Cluster) {
    let careless = json!({"containers": [{"name": "app", "image": "shop"}]});
    assert!(cluster.admit_pod(&careless).failed().contains("restricted"));
    a_release_lives_its_whole_life(cluster);
    the_patch_adds_the_sidecar_to_a_workload(cluster);
}

/// Only `helm test` would make the test's pod, so that one is put to the cluster here.
fn deploy(cluster: &Cluster, mode: &str, sets: &[&str]) {
    cluster.run(&mut helm(&["upgrade", "--install", "shop"], mode, sets)).ok();
    cluster.admit_pod(&Manifests::render(mode, sets).get("Pod", "shop-tollhook-test")["spec"]).ok();
}

fn a_release_lives_its_whole_life(cluster: &Cluster) {
    deploy(cluster, "sidecar", &["ports.http=8000", "ports.admin=9000"]);
    let pods = cluster.roll_out(true);
    assert_eq!(pods.len(), 1);
    cluster.assert_leads_to("shop-tollhook", &pods, 8000);
    cluster.roll_out(false);
    cluster.assert_leads_to("shop-tollhook", &BTreeSet::new(), 8000);
    cluster.assert_leads_to("shop-tollhook-webhooks", &pods, 8000);
    cluster.assert_leads_to("shop-tollhook-admin", &pods, 9000);

    let token = cluster.get("secret/shop-tollhook-admin")["data"].clone();
    let shared = r#"postgres.urlSecret.name="tollhook-database""#;
    deploy(cluster, "sidecar", &[shared, "replicaCount=0", "postgres.moveFromEmbedded=true"]);
    assert!(cluster.roll_out(true).is_empty());
    wait_until("the move's pod", || cluster.get("job/shop-tollhook-move")["status"]["active"] == 1);

    cluster.define("ServiceMonitor");
    cluster.define("PrometheusRule");
    deploy(cluster, "gateway", &["serviceMonitor.enabled=true", "prometheusRule.enabled=true"]);
    let pods = cluster.roll_out(true);
    assert_eq!(pods.len(), 2);
    cluster.assert_leads_to("shop-tollhook", &pods, 8480);
    cluster.assert_leads_to("shop-tollhook-admin", &pods, 9480);
    assert!(!list(&cluster.get("prometheusrule/shop-tollhook")["spec"]["groups"]).is_empty());
    let dashboard = cluster.get("configmap/shop-tollhook-dashboard");
    assert!(serde_json::from_str::<Value>(text(&dashboard["data"]["tollhook.json"])).is_ok());
    let monitor = cluster.get("servicemonitor/shop-tollhook");
    let labels = monitor["spec"]["selector"]["matchLabels"].as_object().unwrap();
    let selector = Vec::from_iter(labels.iter().map(|(name, value)| format!("{name}={}", text(value))));
    let scraped = cluster.kubectl(&format!("get service -o name -l {}", selector.join(","))).ok();
    assert_eq!(scraped.trim(), "service/shop-tollhook-admin");

    deploy(cluster, "gateway", &[r#"postgres.urlSecret.name="""#, "replicaCount=1"]);
    cluster.assert_leads_to("shop-tollhook", &cluster.roll_out(true), 8480);
    assert_eq!(cluster.get("secret/shop-tollhook-admin")["data"], token);
    cluster.run(Command::new("helm").args(["uninstall", "shop"])).ok();
    assert_eq!(cluster.get("pvc/shop-tollhook")["metadata"]["deletionTimestamp"], Value::Null);
    assert!(list(&cluster.get("deployments")["items"]).is_empty());
    wait_until("the pods to go", || cluster.roll_out(true).is_empty());
}

fn the_patch_adds_the_sidecar_to_a_workload(cluster: &Cluster) {
    let confined = json!({
        "runAsNonRoot": true, "allowPrivilegeEscalation": false,
        "capabilities": {"drop": ["ALL"]}, "seccompProfile": {"type": "RuntimeDefault"},
    });
    let containers = json!([{"name": "shop", "image": "shop", "securityContext": confined}]);
    let template = json!({"metadata": {"labels": {"app": "shop"}}, "spec": {"containers": containers}});
    let spec = json!({"selector": {"matchLabels": {"app": "shop"}}, "template": template});
    let shop = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "shop"}, "spec": spec});
    cluster.create("--validate=strict", &shop).ok();
    cluster.kubectl("expose deployment shop --port=80 --target-port=8080").ok();
    cluster.assert_leads_to("shop", &cluster.roll_out(true), 8080);

    let manual = read("docs/kubernetes.md");
    let commands = Vec::from_iter(manual.lines().filter(|line| line.contains(" deploy/kubernetes/")));
    assert_eq!(commands.len(), 3);
    commands.iter().for_each(|line| _ = cluster.kubectl(line.strip_prefix("kubectl ").unwrap()).ok());

    let pods = cluster.roll_out(true);
    assert_eq!(pods.len(), 1);
    let pod = &cluster.get("pods")["items"][0]["spec"];
    assert_eq!([&pod["initContainers"][0]["name"], &pod["containers"][0]["name"]], ["tollhook", "shop"]);
    assert_eq!(list(&cluster.get("service/shop")["spec"]["ports"]).len(), 1);
    cluster.assert_leads_to("shop", &pods, 8480);
    cluster.roll_out(false);
    cluster.assert_leads_to("shop", &BTreeSet::new(), 8480);
    cluster.assert_leads_to("tollhook-webhooks", &pods, 8480);
}
