//! A real MariaDB, on loopback and on a socket of its own.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;

use rustix::process::Signal;
use tempfile::TempDir;

use super::{Output, Port, Process, hand_over, unprivileged, wait_until};

/// A test's few rows need no more, and several servers run at once.
const SMALL: [&str; 4] =
    ["--no-defaults", "--innodb-buffer-pool-size=16M", "--innodb-log-file-size=8M", "--innodb-flush-method=nosync"];

pub struct MariaDb {
    server: Option<Process>,
    directory: TempDir,
    port: Port,
    options: Vec<String>,
}

impl MariaDb {
    /// Of the user `shop`, who has all rights in the database `shop`.
    pub const PASSWORD: &str = "db-passw0rd";

    /// With an empty database named `shop`.
    pub fn start() -> Self {
        let directory = TempDir::new().unwrap();
        hand_over(directory.path());
        let mut mariadb = Self { server: None, directory, port: Port::reserve(), options: Vec::new() };
        let mut install = mariadb.command("mariadb-install-db");
        Output::of(install.args(["--auth-root-authentication-method=normal", "--skip-test-db"])).ok();
        mariadb.resume();
        let user = format!("shop IDENTIFIED BY '{}'", Self::PASSWORD);
        let setup = format!("CREATE DATABASE shop CHARACTER SET utf8mb4; GRANT ALL ON shop.* TO {user}");
        Output::of(mariadb.client().args(["-e", &setup])).ok();
        mariadb
    }

    pub fn port(&self) -> u16 {
        self.port.address().port()
    }

    pub fn url(&self) -> String {
        format!("mysql://shop:{}@127.0.0.1:{}/shop", Self::PASSWORD, self.port())
    }

    pub fn socket(&self) -> PathBuf {
        self.directory.path().join("socket")
    }

    /// Runs statements in `shop` as root, and gives their rows.
    #[track_caller]
    pub fn sql(&self, sql: &str) -> String {
        Output::of(self.client().args(["shop", "-e", sql])).ok().trim().into()
    }

    pub fn client(&self) -> Command {
        let mut client = Command::new("mariadb");
        client.args(["--no-defaults", "--default-character-set=utf8mb4", "-NBuroot", "-S"]).arg(self.socket());
        client
    }

    /// Restarts the server with TLS.
    pub fn use_certificate(&mut self, certificate: &str, key: &str) {
        for (option, content) in [("ssl-cert", certificate), ("ssl-key", key)] {
            let path = self.directory.path().join(option);
            fs::write(&path, content).unwrap();
            hand_over(&path);
            self.options.push(format!("--{option}={}", path.display()));
        }
        if let Some(mut server) = self.server.take() {
            server.signal(Signal::TERM);
            server.wait();
        }
        self.resume();
    }

    pub fn resume(&mut self) {
        let mut server = self.command("/usr/sbin/mariadbd");
        server.args(["--bind-address=127.0.0.1", &format!("--port={}", self.port()), "--socket"]).arg(self.socket());
        server.stderr(File::options().create(true).append(true).open(self.directory.path().join("log")).unwrap());
        self.server = Some(Process::spawn(server.args(&self.options)));
        wait_until("MariaDB to start", || Output::of(self.client().args(["-e", "SELECT 1"])).code == Some(0));
    }

    /// Ends the server at once.
    pub fn crash(&mut self) {
        self.server = None;
    }

    /// Connections stay open, and nothing answers.
    pub fn freeze(&self) {
        self.server.as_ref().unwrap().signal(Signal::STOP);
    }

    pub fn thaw(&self) {
        self.server.as_ref().unwrap().signal(Signal::CONT);
    }

    /// With a temporary directory of its own: a server that starts deletes the temporary tables that it finds there.
    fn command(&self, program: &str) -> Command {
        let directory = self.directory.path();
        let mut command = unprivileged(program, directory);
        command.args(SMALL).arg(format!("--datadir={}/data", directory.display())).env("TMPDIR", directory);
        command
    }
}
