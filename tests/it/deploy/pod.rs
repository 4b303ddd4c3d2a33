//! Does the kubelet's part for tollhook's containers: fills the volumes, starts the binary, probes it.

use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use tempfile::TempDir;

use super::{Manifests, list, text};
use crate::support::{Output, PPAY_SECRET, Process, Request, hand_over, unprivileged, wait_until};

/// Volumes are directories here, which last from one container to the next.
pub struct Node {
    directory: TempDir,
    database_url: String,
}

impl Node {
    pub fn new(database_url: &str) -> Self {
        let directory = TempDir::new().unwrap();
        hand_over(directory.path());
        // The build directory may be closed to other users.
        Output::of(Command::new("cp").arg(env!("CARGO_BIN_EXE_tollhook")).arg(directory.path())).ok();
        Self { directory, database_url: database_url.into() }
    }

    /// Starts the container `tollhook`, and waits until it answers all its probes.
    pub fn serve(&self, manifests: &Manifests, pod: &Value) -> Process {
        let container = container(pod, "tollhook");
        let mut process = Process::spawn(&mut self.command(manifests, pod, "tollhook", &[]));
        for probe in ["startupProbe", "readinessProbe", "livenessProbe"] {
            let get = &container[probe]["httpGet"];
            let port = list(&container["ports"]).iter().find(|port| port["name"] == get["port"]).unwrap();
            let address = SocketAddr::from(([127, 0, 0, 1], port["containerPort"].as_u64().unwrap() as u16));
            wait_until(probe, || {
                assert!(process.0.try_wait().unwrap().is_none(), "tollhook ended");
                Request::get(text(&get["path"])).send(address).is_ok_and(|response| response.status == 200)
            });
        }
        process
    }

    /// With the container's own arguments, unless others are given.
    pub fn command(&self, manifests: &Manifests, pod: &Value, name: &str, args: &[&str]) -> Command {
        let container = container(pod, name);
        let mounts = list(&container["volumeMounts"]);
        let locate = |content: &str| {
            let locate = |content: String, mount: &Value| {
                content
                    .replace(&format!("{}/", text(&mount["mountPath"])), &format!("{}/", self.place(mount).display()))
            };
            mounts.iter().fold(content.to_owned(), locate)
        };
        for mount in mounts {
            let volume = list(&pod["volumes"]).iter().find(|volume| volume["name"] == mount["name"]).unwrap();
            fs::create_dir_all(self.place(mount)).unwrap();
            hand_over(&self.place(mount));
            for (name, content) in self.files(manifests, volume) {
                write(&self.place(mount).join(name), &locate(&content));
            }
        }
        let mut command = unprivileged(self.directory.path().join("tollhook"), Path::new("/"));
        command.env_clear().env("TOLLHOOK_LOG_LEVEL", "error").stdin(Stdio::null());
        command.envs(list(&container["env"]).iter().map(|env| (text(&env["name"]), locate(text(&env["value"])))));
        let own = list(&container["args"]).iter().filter(|_| args.is_empty());
        command.args(args).args(own.map(|arg| locate(text(arg))));
        command
    }

    fn place(&self, mount: &Value) -> PathBuf {
        self.directory.path().join(text(&mount["name"]))
    }

    fn files(&self, manifests: &Manifests, volume: &Value) -> Vec<(String, String)> {
        if let Some(name) = volume["configMap"]["name"].as_str() {
            let data = manifests.get("ConfigMap", name)["data"].as_object().unwrap();
            return data.iter().map(|(name, content)| (name.clone(), text(content).into())).collect();
        }
        if let Some(name) = volume["secret"]["secretName"].as_str() {
            return vec![("ppay".into(), self.secret(manifests, name, "ppay"))];
        }
        let projected = list(&volume["projected"]["sources"]).iter().map(|source| {
            let (name, item) = (text(&source["secret"]["name"]), &source["secret"]["items"][0]);
            (text(&item["path"]).into(), self.secret(manifests, name, text(&item["key"])))
        });
        projected.collect()
    }

    /// Those that the example values name, and those that the chart makes.
    fn secret(&self, manifests: &Manifests, name: &str, key: &str) -> String {
        match (name, key) {
            ("webhooks", "ppay") => PPAY_SECRET.into(),
            ("tollhook-database", "url") => self.database_url.clone(),
            _ => {
                let encoded = text(&manifests.get("Secret", name)["data"][key]);
                String::from_utf8(BASE64_STANDARD.decode(encoded).unwrap()).unwrap()
            }
        }
    }
}

/// In one step, as the kubelet does, since a running tollhook may be reading it.
fn write(path: &Path, content: &str) {
    let next = path.with_file_name(".next");
    fs::write(&next, content).unwrap();
    hand_over(&next);
    fs::rename(next, path).unwrap();
}

pub fn container<'a>(pod: &'a Value, name: &str) -> &'a Value {
    let mut containers = list(&pod["initContainers"]).iter().chain(list(&pod["containers"]));
    containers.find(|container| container["name"] == name).unwrap()
}
