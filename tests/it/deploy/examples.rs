//! The Dockerfile and the files under deploy/.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{Manifests, ROOT, list, read, text};
use crate::support::*;

fn files_under(directory: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

/// `.ci/packages` runs the build script, but in the checkout.
#[test]
fn the_images_context_has_what_the_build_reads() {
    let (context, ignored) = (tempfile::tempdir().unwrap(), read(".dockerignore"));
    let kept = ignored.lines().filter_map(|line| line.strip_prefix('!'));
    Output::of(Command::new("cp").current_dir(ROOT).args(["-R", "--parents"]).args(kept).arg(context.path())).ok();

    let manifest = Output::of(Command::new(env!("CARGO")).current_dir(&context).args(["metadata", "--no-deps"])).json();
    let targets = list(&manifest["packages"][0]["targets"]);
    assert!(targets.iter().all(|target| Path::new(text(&target["src_path"])).exists()));
    let version = text(&manifest["packages"][0]["rust_version"]);
    assert!(read("Dockerfile").contains(&format!("rust:{version}-")));

    let script = read("deploy/package/build");
    let words = script.lines().filter(|line| !line.starts_with('#')).flat_map(|line| line.split([' ', '=']));
    for input in words.filter(|word| !word.starts_with("dist/") && Path::new(ROOT).join(word).is_file()) {
        assert!(context.path().join(input).exists(), "the build script reads {input}");
    }

    for file in files_under(&context.path().join("src")) {
        let source = String::from_utf8_lossy(&fs::read(&file).unwrap()).into_owned();
        let product = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
        for included in ["include_str!(", "include_bytes!("].iter().flat_map(|call| product.split(call).skip(1)) {
            let path = included.split('"').nth(1).unwrap();
            assert!(file.with_file_name(path).exists(), "{} includes {path}", file.display());
        }
    }
}

#[test]
fn the_chart_and_the_patch_name_this_version() {
    let version = env!("CARGO_PKG_VERSION");
    assert_eq!(Manifests::parse(&read("charts/tollhook/Chart.yaml")).0[0]["appVersion"], version);
    assert!(read("deploy/kubernetes/deployment-patch.yaml").contains(&format!("/tollhook:{version}\n")));
}

#[test]
fn the_example_configs_pass_the_check() {
    let manifests = Manifests::parse(&read("deploy/kubernetes/sidecar.yaml"));
    let patched = text(&manifests.get("ConfigMap", "tollhook")["data"]["tollhook.yaml"]).replace("/run/secrets/", "");
    for config in [patched, read("deploy/compose/config/tollhook.yaml"), read("deploy/package/tollhook.yaml")] {
        let hook = Tollhook::new("", "");
        hook.write("tollhook.yaml", config.replace("/var/lib/", "").replace("/etc/tollhook/", ""));
        hook.write("ppay-secret", PPAY_SECRET);
        hook.write("webhooks/ppay", PPAY_SECRET);
        hook.write("webhooks/admin-token", hook.admin_token());
        hook.run(&["check"]).ok();
    }
}

/// In the example's directory, with no secret in its environment.
fn compose(engine: &Shop, line: &str) -> Output {
    let mut compose = Command::new("docker-compose");
    compose.current_dir(format!("{ROOT}/deploy/compose")).env_remove("PPAY_SECRET");
    Output::of(compose.arg(format!("--host=tcp://{}", engine.address())).args(line.split(' ')))
}

#[test]
#[ignore = "needs docker-compose"]
fn the_compose_examples_commands_get_as_far_as_the_engine() {
    let example = read("deploy/compose/compose.yaml");
    let lines = example.lines().filter_map(|line| line.strip_prefix("#   docker compose "));
    let lines = Vec::from_iter(lines.filter(|line| !line.starts_with("up ")));
    assert_eq!(lines.len(), 2);
    for line in lines {
        let engine = Shop::start();
        let output = compose(&engine, line);
        assert!(engine.count() > 0, "{line}: {output:?}");
    }
}

/// `.ci/packages` runs the image on the example's config, and renames a new one into place.
#[test]
#[ignore = "needs docker-compose and PHP"]
fn the_compose_example_is_valid_and_its_shop_gets_an_event() {
    let services = compose(&Shop::start(), "config --format=json").json()["services"].clone();
    assert!(services["shop"]["ports"].is_null());
    assert!(Path::new(text(&services["tollhook"]["build"]["context"])).join("Dockerfile").exists());
    let mount = &services["tollhook"]["volumes"][0];
    assert_eq!(mount["target"], "/etc/tollhook");
    let config = fs::read_to_string(Path::new(text(&mount["source"])).join("tollhook.yaml")).unwrap();

    let app = Port::reserve();
    let mut hook = Tollhook::new(&app.url(), &config[config.find("routes:").unwrap()..]);
    hook.write("ppay-secret", PPAY_SECRET);
    let mut php = Command::new("php");
    php.args(["-S", &app.address().to_string(), "-t", text(&services["shop"]["volumes"][0]["source"])]);
    let _php = Process::spawn(php.stderr(fs::File::create(hook.path("php.log")).unwrap()));
    hook.serve();
    hook.run(&["send", "ppay"]).ok();
    wait_until("the handler to run", || fs::read_to_string(hook.path("php.log")).unwrap().contains("paid: \""));
}

#[test]
#[ignore = "needs systemd-analyze"]
fn systemd_finds_no_fault_in_the_unit() {
    let scratch = tempfile::tempdir().unwrap();
    let unit =
        read("deploy/systemd/tollhook.service").replace("/usr/local/bin/tollhook", env!("CARGO_BIN_EXE_tollhook"));
    fs::write(scratch.path().join("tollhook.service"), unit).unwrap();
    let verdict =
        Output::of(Command::new("systemd-analyze").arg("verify").arg(scratch.path().join("tollhook.service")));
    assert!(verdict.code == Some(0) && !verdict.stderr.contains("tollhook.service"), "{verdict:?}");
}
