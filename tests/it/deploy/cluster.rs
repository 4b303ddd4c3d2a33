//! A real kube-apiserver that enforces the `restricted` Pod Security level, and its controller manager.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{ROOT, list, text};
use crate::support::{Output, Port, Process, wait_for, wait_until};

pub struct Cluster {
    servers: Vec<Process>,
    _ports: [Port; 3],
    directory: TempDir,
    /// The last byte of the newest pod's address. Nothing connects to those.
    last_host: Cell<u8>,
}

impl Cluster {
    /// `programs` is the directory of Kubernetes' servers, or empty for those on the `PATH`.
    pub fn start(programs: &Path) -> Self {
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
        let (clients, peers, port) = (clients.url(), peers.url(), api.address().port());
        let mut cluster = Self { servers: Vec::new(), _ports: ports, directory, last_host: Cell::new(0) };
        cluster.serve(
            Path::new(""),
            &format!(
                "etcd --listen-client-urls={clients} --advertise-client-urls={clients} --listen-peer-urls={peers}
             --initial-advertise-peer-urls={peers} --initial-cluster=default={peers}"
            ),
        );
        cluster.serve(programs, &format!(
            "kube-apiserver --etcd-servers={clients} --bind-address=127.0.0.1 --secure-port={port} --permit-address-sharing
             --advertise-address=127.0.0.1 --endpoint-reconciler-type=none --service-cluster-ip-range=10.0.0.0/24
             --tls-cert-file=cert --tls-private-key-file=key --token-auth-file=tokens --authorization-mode=RBAC
             --service-account-issuer=test --service-account-key-file=cert --service-account-signing-key-file=key"
        ));
        wait_until("kube-apiserver", || cluster.kubectl("get --raw /readyz").code == Some(0));
        cluster.serve(
            programs,
            "kube-controller-manager --kubeconfig=config --secure-port=0 --leader-elect=false --flex-volume-plugin-dir=plugins
             --controllers=deployment,replicaset,job,endpointslice,garbagecollector",
        );
        cluster
            .create("--validate=strict", &json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "node"}}))
            .ok();
        cluster.kubectl("create namespace shop").ok();
        cluster.kubectl("label namespace shop pod-security.kubernetes.io/enforce=restricted").ok();
        cluster.kubectl("create serviceaccount default").ok();
        cluster
    }

    fn serve(&mut self, programs: &Path, line: &str) {
        let mut words = line.split_whitespace();
        let program = words.next().unwrap();
        let log = File::create(self.directory.path().join(format!("{program}.log"))).unwrap();
        let mut command = Command::new(programs.join(program));
        self.servers.push(Process::spawn(command.args(words).current_dir(&self.directory).stderr(log)));
    }

    pub fn run(&self, command: &mut Command) -> Output {
        let home = self.directory.path();
        Output::of(command.current_dir(ROOT).env("KUBECONFIG", home.join("config")).env("HOME", home))
    }

    pub fn kubectl(&self, line: &str) -> Output {
        self.run(Command::new("kubectl").arg("--warnings-as-errors").args(line.split(' ')))
    }

    pub fn get(&self, what: &str) -> Value {
        self.kubectl(&format!("get {what} -o json")).json()
    }

    pub fn create(&self, flags: &str, manifest: &Value) -> Output {
        let file = self.directory.path().join("manifest.json");
        fs::write(&file, manifest.to_string()).unwrap();
        self.kubectl(&format!("create {flags} -f {}", file.display()))
    }

    pub fn admit_pod(&self, spec: &Value) -> Output {
        self.create(
            "--dry-run=server",
            &json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "pod"}, "spec": spec}),
        )
    }

    /// Waits until each Deployment has its pods, and the pods have their addresses, which this returns.
    pub fn roll_out(&self, is_ready: bool) -> BTreeSet<String> {
        wait_for("the rollout", || {
            let deployments = self.get("deployments");
            let pods = self.get("pods --selector=pod-template-hash");
            let pods = list(&pods["items"]);
            let changed = pods.iter().filter(|pod| self.run_pod(pod, is_ready)).count();
            let is_done = |deployment: &Value| {
                let (status, wanted) = (&deployment["status"], deployment["spec"]["replicas"].as_u64());
                status["observedGeneration"] == deployment["metadata"]["generation"]
                    && ["replicas", "updatedReplicas"].iter().all(|count| status[count].as_u64().or(Some(0)) == wanted)
            };
            let addresses = pods.iter().map(|pod| text(&pod["status"]["podIP"]).to_owned());
            (changed == 0 && list(&deployments["items"]).iter().all(is_done)).then(|| addresses.collect())
        })
    }

    /// Takes the next step of the scheduler or the kubelet, but starts no container. False if none was left to take.
    /// A step fails if a controller has deleted the pod meanwhile, which the next call sees.
    fn run_pod(&self, pod: &Value, is_ready: bool) -> bool {
        let name = text(&pod["metadata"]["name"]);
        let ready = json!({"type": "Ready", "status": if is_ready { "True" } else { "False" }});
        let has_condition = |found: &Value| found["type"] == "Ready" && found["status"] == ready["status"];
        if pod["metadata"]["deletionTimestamp"].is_string() {
            self.kubectl(&format!("delete pod {name} --force"));
        } else if pod["spec"]["nodeName"].is_null() {
            let target = json!({"name": "node"});
            let binding = json!({"apiVersion": "v1", "kind": "Binding", "metadata": {"name": name}, "target": target});
            self.create("--validate=false", &binding);
        } else if !list(&pod["status"]["conditions"]).iter().any(has_condition) {
            let next_address = || format!("192.0.2.{}", self.last_host.replace(self.last_host.get() + 1) + 1);
            let address = pod["status"]["podIP"].as_str().map_or_else(next_address, str::to_owned);
            let status = json!({"status": {"phase": "Running", "podIP": address, "conditions": [ready]}});
            self.kubectl(&format!("patch pod {name} --subresource=status --patch={status}"));
        } else {
            return false;
        }
        true
    }

    /// Waits until the Service leads to this port of these pods, and nowhere else.
    #[track_caller]
    pub fn assert_leads_to(&self, service: &str, pods: &BTreeSet<String>, port: u16) {
        let wanted = BTreeSet::from_iter(pods.iter().map(|address| format!("{address}:{port}")));
        wait_until(&format!("{service} to lead to {wanted:?}"), || {
            let slices = self.get(&format!("endpointslices --selector=kubernetes.io/service-name={service}"));
            let found = list(&slices["items"]).iter().flat_map(|slice| {
                let ready = list(&slice["endpoints"]).iter().filter(|endpoint| endpoint["conditions"]["ready"] == true);
                ready.map(|endpoint| format!("{}:{}", text(&endpoint["addresses"][0]), slice["ports"][0]["port"]))
            });
            BTreeSet::from_iter(found) == wanted
        });
    }

    /// Stands in for one of the Prometheus operator's definitions, without its schema.
    pub fn define(&self, kind: &str) {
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
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if std::thread::panicking() {
            for program in ["kube-apiserver", "kube-controller-manager"] {
                let log = fs::read_to_string(self.directory.path().join(format!("{program}.log"))).unwrap_or_default();
                eprintln!("{program}'s last line: {}", log.lines().last().unwrap_or_default());
            }
            eprintln!("{}", self.kubectl("get pods,endpointslices").stdout);
        }
    }
}
