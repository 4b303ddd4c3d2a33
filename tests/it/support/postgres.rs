//! A real PostgreSQL on loopback.

use std::fs::{self, File};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::process::{Pid, Signal, geteuid, kill_process};
use tempfile::TempDir;

use super::{Output, Port, Process, wait_until};

const NOBODY: u32 = 65534;

/// A command that never runs as root, and starts in `directory`.
pub fn unprivileged(program: impl AsRef<std::ffi::OsStr>, directory: &Path) -> Command {
    let mut command = Command::new(program);
    command.current_dir(directory);
    if geteuid().is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command
}

/// Makes a file or directory private to the user of [`unprivileged`].
pub fn hand_over(path: &Path) {
    fs::set_permissions(path, fs::Permissions::from_mode(if path.is_dir() { 0o700 } else { 0o600 })).unwrap();
    if geteuid().is_root() {
        chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
    }
}

pub struct Postgres {
    server: Option<Process>,
    directory: TempDir,
    port: Port,
}

impl Postgres {
    /// Of the role `shop`, which owns each database and has no other rights.
    pub const PASSWORD: &str = "db-passw0rd";

    /// With an empty database named `shop`.
    pub fn start() -> Self {
        let mut postgres = Self { server: None, directory: TempDir::new().unwrap(), port: Port::reserve() };
        hand_over(postgres.directory.path());
        Output::of(postgres.command("initdb").args(["--no-sync", "--no-locale", "-EUTF8", "-Uadmin", "data"])).ok();
        postgres.write("pg_hba.conf", "host all admin 127.0.0.1/32 trust\nhost all shop 127.0.0.1/32 scram-sha-256\n");
        postgres.resume();
        postgres.sql("postgres", &format!("CREATE ROLE shop LOGIN PASSWORD '{}'", Self::PASSWORD));
        postgres.create_database("shop");
        postgres
    }

    pub fn create_database(&self, name: &str) {
        self.sql("postgres", &format!("CREATE DATABASE {name} OWNER shop"));
    }

    pub fn port(&self) -> u16 {
        self.port.address().port()
    }

    pub fn url(&self, database: &str) -> String {
        format!("postgres://shop:{}@127.0.0.1:{}/{database}", Self::PASSWORD, self.port())
    }

    /// Writes a file of the data directory.
    pub fn write(&self, name: &str, content: &str) {
        let path = self.directory.path().join("data").join(name);
        fs::write(&path, content).unwrap();
        hand_over(&path);
    }

    /// Runs statements as the superuser, and gives their rows.
    #[track_caller]
    pub fn sql(&self, database: &str, sql: &str) -> String {
        Output::of(self.psql(database).args(["-c", sql])).ok().trim().into()
    }

    pub fn psql(&self, database: &str) -> Command {
        let mut psql = self.command("psql");
        psql.args(["-XAtq", "-h127.0.0.1", "-Uadmin", "-p", &self.port().to_string(), database]);
        psql
    }

    pub fn resume(&mut self) {
        let mut server = self.command("postgres");
        server.args(["-Ddata", "-h127.0.0.1", "--unix_socket_directories=", "-p", &self.port().to_string()]);
        server.stderr(File::options().create(true).append(true).open(self.directory.path().join("log")).unwrap());
        self.server = Some(Process::spawn(&mut server));
        wait_until("PostgreSQL to start", || Output::of(self.psql("postgres").arg("-cSELECT")).code == Some(0));
    }

    /// With these lines of `postgresql.conf`, in place of any earlier ones.
    pub fn restart_with(&mut self, settings: &str) {
        self.write("postgresql.auto.conf", settings);
        self.crash();
        self.resume();
    }

    /// Ends the server at once, so that it must recover from its log.
    pub fn crash(&mut self) {
        if let Some(mut server) = self.server.take() {
            signal_family(&server, Signal::CONT);
            server.signal(Signal::QUIT);
            server.wait();
        }
    }

    /// Connections stay open, and nothing answers.
    pub fn freeze(&self) {
        signal_family(self.server.as_ref().unwrap(), Signal::STOP);
    }

    pub fn thaw(&self) {
        signal_family(self.server.as_ref().unwrap(), Signal::CONT);
    }

    /// From the directory in `TOLLHOOK_POSTGRES_BIN`, or else Debian's, which keeps the server's programs off the path.
    fn command(&self, program: &str) -> Command {
        let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
        let debian = || versions.map(|version| version.path().join("bin")).max();
        let directory =
            std::env::var_os("TOLLHOOK_POSTGRES_BIN").map(PathBuf::from).or_else(debian).unwrap_or_default();
        unprivileged(directory.join(program), self.directory.path())
    }
}

fn signal_family(server: &Process, signal: Signal) {
    server.signal(signal);
    let children = Output::of(Command::new("pgrep").args(["-P", &server.0.id().to_string()])).stdout;
    for child in children.lines().filter_map(|pid| Pid::from_raw(pid.parse().ok()?)) {
        let _ = kill_process(child, signal);
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.crash();
        if std::thread::panicking() {
            let log = fs::read_to_string(self.directory.path().join("log")).unwrap_or_default();
            let lines: Vec<_> = log.lines().collect();
            eprintln!("--- the end of PostgreSQL's log ---\n{}", lines[lines.len().saturating_sub(20)..].join("\n"));
        }
    }
}

/// Runs each case on the embedded store, and as an ignored test on PostgreSQL. A case takes what
/// [`Tollhook::on`](super::Tollhook::on) does.
macro_rules! on_both_stores {
    ($($case:ident),* $(,)?) => {
        mod embedded {
            $(#[test]
            fn $case() {
                super::$case(None);
            })*
        }

        mod postgres {
            $(#[test]
            #[ignore = "needs PostgreSQL"]
            fn $case() {
                super::$case(Some(&crate::support::Postgres::start()));
            })*
        }
    };
}
pub(crate) use on_both_stores;
