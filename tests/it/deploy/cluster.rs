//! The manifests, before a real kube-apiserver that enforces the `restricted` Pod Security level.

use std::fs::{self, File};
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Manifests, ROOT, helm, list};
use crate::support::{Output, Port, Process, wait_until};

struct Cluster {
    _servers: [Process; 2],
    _ports: [Port; 3],
    directory: TempDir,
}

impl Cluster {
    fn start() -> Self {
        let (directory, ports) = (TempDir::new().unwrap(), [(); 3].map(|()| Port::reserve()));
        let [api, clients, peers] = &ports;
        let identity = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "test",
            "clusters": [{"name": "test", "cluster": {"server": format!("https://{}", api.address()), "certificate-authority": "cert"}}],
            "users": [{"name": "test", "user": {"token": "test"}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test", "namespace": "shop"}}],
        });
        let files = [
            ("cert", identity.cert.pem()),
            ("key", identity.signing_key.serialize_pem()),
            ("tokens", "test,test,test,system:masters\n".into()),
            ("config", config.to_string()),
        ];
        files.iter().for_each(|(name, content)| fs::write(directory.path().join(name), content).unwrap());
        let serve = |line: String| {
            let mut words = line.split_whitespace();
            let program = words.next().unwrap();
            let log = File::create(directory.path().join(format!("{program}.log"))).unwrap();
            Process::spawn(Command::new(program).args(words).current_dir(&directory).stderr(log))
        };
        let (clients, peers, port) = (clients.url(), peers.url(), api.address().port());
        let etcd = serve(format!(
            "etcd --listen-client-urls={clients} --advertise-client-urls={clients} --listen-peer-urls={peers}
             --initial-advertise-peer-urls={peers} --initial-cluster=default={peers}"
        ));
        let apiserver = serve(format!(
            "kube-apiserver --etcd-servers={clients} --bind-address=127.0.0.1 --secure-port={port} --permit-address-sharing
             --advertise-address=127.0.0.1 --endpoint-reconciler-type=none --service-cluster-ip-range=10.0.0.0/24
             --tls-cert-file=cert --tls-private-key-file=key --token-auth-file=tokens --authorization-mode=RBAC
             --service-account-issuer=test --service-account-key-file=cert --service-account-signing-key-file=key"
        ));
        let cluster = Self { _servers: [apiserver, etcd], _ports: ports, directory };
        wait_until("kube-apiserver", || cluster.kubectl("get --raw /readyz").code == Some(0));
        cluster.kubectl("create namespace shop").ok();
        cluster.kubectl("label namespace shop pod-security.kubernetes.io/enforce=restricted").ok();
        cluster.kubectl("create serviceaccount default").ok();
        cluster
    }

    fn run(&self, command: &mut Command) -> Output {
        let home = self.directory.path();
        Output::of(command.current_dir(ROOT).env("KUBECONFIG", home.join("config")).env("HOME", home))
    }

    fn kubectl(&self, line: &str) -> Output {
        self.run(Command::new("kubectl").arg("--warnings-as-errors").args(line.split(' ')))
    }

    fn get(&self, what: &str) -> Value {
        self.kubectl(&format!("get {what} -o json")).json()
    }

    fn create(&self, flags: &str, manifest: &Value) -> Output {
        let file = self.directory.path().join("manifest.json");
        fs::write(&file, manifest.to_string()).unwrap();
        self.kubectl(&format!("create {flags} -f {}", file.display()))
    }

    /// Pod Security judges pods, and no controller runs here to make them from their templates.
    fn admit_pod(&self, spec: &Value) -> Output {
        self.create(
            "--dry-run=server",
            &json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "pod"}, "spec": spec}),
        )
    }

    /// Stands in for one of the Prometheus operator's definitions, without its schema.
    fn define(&self, kind: &str) {
        let (group, plural) = ("monitoring.coreos.com", format!("{}s", kind.to_lowercase()));
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let versions = json!([{"name": "v1", "served": true, "storage": true, "schema": schema}]);
        let definition = json!({
            "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{plural}.{group}")},
            "spec": {"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": versions},
        });
        self.create("--validate=strict", &definition).ok();
        wait_until(kind, || self.kubectl(&format!("get {plural}")).code == Some(0));
    }

    fn deploy(&self, mode: &str, sets: &[&str]) {
        self.run(&mut helm(&["upgrade", "--install", "shop"], mode, sets)).ok();
        for manifest in Manifests::render(mode, sets).0 {
            match manifest["kind"].as_str() {
                Some("Pod") => _ = self.admit_pod(&manifest["spec"]).ok(),
                Some("Deployment" | "Job") => _ = self.admit_pod(&manifest["spec"]["template"]["spec"]).ok(),
                _ => {}
            }
        }
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = fs::read_to_string(self.directory.path().join("kube-apiserver.log")).unwrap_or_default();
            eprintln!("kube-apiserver's last line: {}", log.lines().last().unwrap_or_default());
        }
    }
}

#[test]
#[ignore = "needs helm, kubectl, kube-apiserver and etcd"]
fn a_cluster_takes_the_chart_and_the_patch() {
    let cluster = Cluster::start();
    let careless = json!({"containers": [{"name": "app", "image": "shop"}]});
    assert!(cluster.admit_pod(&careless).failed().contains("restricted"));
    a_release_lives_its_whole_life(&cluster);
    the_patch_adds_the_sidecar_to_a_workload(&cluster);
}

fn a_release_lives_its_whole_life(cluster: &Cluster) {
    cluster.deploy("sidecar", &[]);
    let token = cluster.get("secret/shop-tollhook-admin")["data"].clone();
    let shared = r#"postgres.urlSecret.name="tollhook-database""#;
    cluster.deploy("sidecar", &[shared, "replicaCount=0", "postgres.moveFromEmbedded=true"]);

    cluster.define("ServiceMonitor");
    cluster.define("PrometheusRule");
    cluster.deploy("gateway", &["serviceMonitor.enabled=true", "prometheusRule.enabled=true"]);
    assert!(!list(&cluster.get("prometheusrule/shop-tollhook")["spec"]["groups"]).is_empty());
    let dashboard = cluster.get("configmap/shop-tollhook-dashboard");
    assert!(serde_json::from_str::<Value>(super::text(&dashboard["data"]["tollhook.json"])).is_ok());
    let monitor = cluster.get("servicemonitor/shop-tollhook");
    let labels = monitor["spec"]["selector"]["matchLabels"].as_object().unwrap();
    let selector = Vec::from_iter(labels.iter().map(|(name, value)| format!("{name}={}", super::text(value))));
    let scraped = cluster.kubectl(&format!("get service -o name -l {}", selector.join(","))).ok();
    assert_eq!(scraped.trim(), "service/shop-tollhook-admin");

    cluster.deploy("gateway", &[r#"postgres.urlSecret.name="""#, "replicaCount=1"]);
    assert_eq!(cluster.get("secret/shop-tollhook-admin")["data"], token);
    cluster.run(Command::new("helm").args(["uninstall", "shop"])).ok();
    assert_eq!(cluster.get("pvc/shop-tollhook")["metadata"]["deletionTimestamp"], Value::Null);
    assert!(list(&cluster.get("deployments")["items"]).is_empty());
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

    let manual = super::read("docs/kubernetes.md");
    let commands = Vec::from_iter(manual.lines().filter(|line| line.contains(" deploy/kubernetes/")));
    assert_eq!(commands.len(), 3);
    commands.iter().for_each(|line| _ = cluster.kubectl(line.strip_prefix("kubectl ").unwrap()).ok());

    let pod = &cluster.get("deployment/shop")["spec"]["template"]["spec"];
    cluster.admit_pod(pod).ok();
    assert_eq!(pod["containers"][0]["name"], "shop");
    let ports = cluster.get("service/shop")["spec"]["ports"].clone();
    assert_eq!((list(&ports).len(), &ports[0]["targetPort"]), (1, &pod["initContainers"][0]["ports"][0]["name"]));
}
