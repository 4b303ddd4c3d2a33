//! A real PgBouncer on loopback.

use std::net::TcpStream;

use tempfile::TempDir;

use super::{Port, Postgres, Process, hand_over, unprivileged, wait_until};

pub struct PgBouncer {
    _server: Process,
    _directory: TempDir,
    port: Port,
}

impl PgBouncer {
    /// Before every database of the server, with `size` sessions for each. `mode` is `transaction` or `session`.
    pub fn start(postgres: &Postgres, mode: &str, size: usize) -> Self {
        Self::start_with(postgres, mode, size, "")
    }

    /// `options` are for its connections to the server.
    pub fn start_with(postgres: &Postgres, mode: &str, size: usize, options: &str) -> Self {
        let (directory, port) = (TempDir::new().unwrap(), Port::reserve());
        let settings = format!(
            "[databases]\n* = host=127.0.0.1 port={} {options}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {}\n\
             unix_socket_dir =\nauth_type = scram-sha-256\nauth_file = users\npool_mode = {mode}\n\
             default_pool_size = {size}\n",
            postgres.port(),
            port.address().port(),
        );
        std::fs::write(directory.path().join("pgbouncer.ini"), settings).unwrap();
        std::fs::write(directory.path().join("users"), format!("\"shop\" \"{}\"\n", Postgres::PASSWORD)).unwrap();
        hand_over(directory.path());
        let mut command = unprivileged("/usr/sbin/pgbouncer", directory.path());
        let server = Process::spawn(command.args(["--quiet", "pgbouncer.ini"]));
        wait_until("PgBouncer to start", || TcpStream::connect(port.address()).is_ok());
        Self { _server: server, _directory: directory, port }
    }

    pub fn url(&self, database: &str) -> String {
        format!("postgres://shop:{}@{}/{database}", Postgres::PASSWORD, self.port.address())
    }
}
