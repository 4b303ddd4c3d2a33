//! The servers that stand only in front.

use std::net::{SocketAddr, TcpStream};

use super::Site;
use crate::support::wait_until;

impl Site {
    pub(super) fn on_caddy(mut self, caddyfile: &str) -> Self {
        self.start_fpm();
        self.write("Caddyfile", caddyfile);
        self.serve(self.command("caddy").args(["run", "--config", "Caddyfile"]).envs(self.homes()));
        self
    }

    pub(super) fn on_haproxy(mut self, proxies: &str) -> Self {
        self.write("haproxy.cfg", &format!("global\n    maxconn 100\n{proxies}"));
        self.spawn(self.command("haproxy").args(["-db", "-f", "haproxy.cfg"]));
        self
    }

    pub(super) fn behind_traefik(mut self, address: SocketAddr, routers: &str) -> Self {
        self.write("routers.yml", routers);
        let entry = format!("--entrypoints.https.address={address}");
        let offline = ["--global.checknewversion=false", "--global.sendanonymoususage=false"];
        self.spawn(
            self.command("traefik")
                .args([&entry, "--providers.file.filename=routers.yml"])
                .args(offline)
                .envs(self.homes()),
        );
        self
    }

    fn homes(&self) -> [(&'static str, String); 3] {
        ["HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"].map(|name| (name, self.root()))
    }

    pub(super) fn listening_on(self, address: SocketAddr) -> Self {
        wait_until("the front to listen", || TcpStream::connect(address).is_ok());
        self
    }
}
