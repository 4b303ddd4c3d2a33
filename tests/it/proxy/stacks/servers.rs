//! Real servers from Debian's packages, in a scratch directory.

use std::fs::{self, File};
use std::net::{SocketAddr, TcpStream};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tempfile::TempDir;

use crate::proxy::form;
use crate::support::{Output, Port, Process, Request, Response, hand_over, unprivileged, wait_until};

const PHP: &str = include_str!("site.php");
pub const DELIVERY_KEY: &str = "delivery-key-for-tests";
pub const PASSWORD: &str = "password-for-tests";

pub struct Site {
    servers: Vec<Process>,
    directory: TempDir,
    port: Port,
}

impl Site {
    pub fn empty() -> Self {
        let site = Self { servers: Vec::new(), directory: TempDir::new().unwrap(), port: Port::reserve() };
        hand_over(site.directory.path());
        site
    }

    /// PHP scripts, for Apache or nginx to serve.
    pub fn php() -> Self {
        let site = Self::empty();
        for script in ["index.php", "pay/hook.php", "pay/hooks.php", "cb/index.php", "cb/other.php", "local/index.php"]
        {
            site.write(&format!("www/{script}"), PHP);
        }
        site
    }

    /// WordPress's files and database; `install_wordpress` follows once it is served.
    pub fn wordpress() -> Self {
        let mut site = Self::empty();
        let root = site.root();
        // Some of the package's links lead to optional packages.
        Output::of(site.command("cp").args(["-rL", "/usr/share/wordpress", "www"]));
        let settings = format!(
            "<?php const DB_NAME = 'wp', DB_USER = 'root', DB_PASSWORD = '', DB_HOST = 'localhost:{root}/db.sock';
            const WP_HTTP_BLOCK_EXTERNAL = true, DISABLE_WP_CRON = true, WP_HOME = 'http://shop.example';
            const WP_SITEURL = WP_HOME;
            defined('ABSPATH') || define('ABSPATH', __DIR__ . '/');
            $table_prefix = 'wp_';
            {}
            require ABSPATH . 'wp-settings.php';",
            super::recipe("WordPress and WooCommerce", "php")
        );
        site.write("www/wp-config.php", &settings);
        site.write("www/wp-content/mu-plugins/site.php", PHP);

        let database = ["--no-defaults".into(), format!("--datadir={root}/db"), "--innodb-log-file-size=4M".into()];
        Output::of(site.command("mariadb-install-db").args(&database).arg("--auth-root-authentication-method=normal"))
            .ok();
        site.spawn(
            site.command("mariadbd").args(&database).args(["--skip-networking", &format!("--socket={root}/db.sock")]),
        );
        wait_until("MariaDB to start", || site.sql("CREATE DATABASE wp").code == Some(0));
        site
    }

    pub fn install_wordpress(self) -> Self {
        let answers = format!(
            "weblog_title=Shop&user_name=admin&admin_password={PASSWORD}&admin_password2={PASSWORD}\
            &pw_weak=1&admin_email=admin@shop.example"
        );
        let answer = self.send(&form("/wp-admin/install.php?step=2", answers)).text();
        assert!(answer.contains("Success!"), "{answer}");
        self.set_permalinks("/%postname%/");
        self
    }

    /// An empty structure is WordPress's "plain".
    pub fn set_permalinks(&self, structure: &str) {
        self.sql(&format!(
            "UPDATE wp.wp_options SET option_value = '{structure}' WHERE option_name = 'permalink_structure';
            DELETE FROM wp.wp_options WHERE option_name = 'rewrite_rules'",
        ))
        .ok();
    }

    /// As WooCommerce's Stripe plugin keeps it.
    pub fn set_stripe_secret(&self, secret: &str) {
        let settings = format!(r#"a:1:{{s:14:"webhook_secret";s:{}:"{secret}";}}"#, secret.len());
        let option = format!("option_name = 'woocommerce_stripe_settings', option_value = '{settings}'");
        self.sql(&format!("INSERT INTO wp.wp_options SET {option}")).ok();
    }

    pub fn database_url(&self) -> String {
        format!("mysql://root@localhost/wp?socket={}/db.sock", self.root())
    }

    pub fn on_apache(mut self, more: &str) -> Self {
        let (root, address) = (self.start_fpm(), self.address());
        let modules = ["mpm_event", "authz_core", "authz_host", "dir", "mime", "proxy", "proxy_fcgi", "rewrite"]
            .map(|name| format!("LoadModule {name}_module /usr/lib/apache2/modules/mod_{name}.so\n"));
        let config = format!(
            r#"{}
            ServerName shop.example
            ServerRoot {root}
            DefaultRuntimeDir {root}
            PidFile apache.pid
            ErrorLog log
            DocumentRoot {root}/www
            Listen {address}
            TypesConfig /dev/null
            DirectoryIndex index.php
            <FilesMatch "\.php$">
                SetHandler "proxy:unix:{root}/fpm.sock|fcgi://localhost"
            </FilesMatch>
            <Directory {root}/www>
                RewriteEngine On
                RewriteCond %{{REQUEST_FILENAME}} !-f
                RewriteCond %{{REQUEST_FILENAME}} !-d
                RewriteRule . /index.php [L]
            </Directory>
            <Directory {root}/www/local>
                Require local
            </Directory>
            {more}"#,
            modules.concat()
        );
        self.write("apache.conf", &config);
        let mut apache = self.command("apache2");
        self.serve(
            apache.args(["-DFOREGROUND", "-f", &format!("{root}/apache.conf")]).env("DELIVERY_KEY", DELIVERY_KEY),
        );
        self
    }

    pub fn on_nginx(self) -> Self {
        self.on_nginx_with("")
    }

    /// `more` is for the `http` block.
    pub fn on_nginx_with(self, more: &str) -> Self {
        let (root, address) = (self.root(), self.address());
        self.on_nginx_serving(&format!(
            r"{more}
            server {{
                listen {address}; root {root}/www; index index.php;
                location / {{ try_files $uri $uri/ /index.php?$args; }}
                location ~ \.php(/|$) {{
                    include /etc/nginx/snippets/fastcgi-php.conf;
                    fastcgi_pass unix:{root}/fpm.sock;
                }}
            }}"
        ))
    }

    /// One of the `servers` must listen at the site's address.
    pub fn on_nginx_serving(mut self, servers: &str) -> Self {
        let root = self.start_fpm();
        let spools =
            ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|it| format!("{it}_temp_path {root}/{it};"));
        let config = format!(
            "daemon off; pid {root}/nginx.pid; events {{}}
            http {{ {} access_log off; client_max_body_size 8m; {servers} }}",
            spools.concat()
        );
        self.write("nginx.conf", &config);
        self.write("fastcgi.conf", &fs::read_to_string("/etc/nginx/fastcgi.conf").unwrap());
        self.serve(self.command("nginx").args([
            "-p",
            &root,
            "-e",
            &format!("{root}/log"),
            "-c",
            &format!("{root}/nginx.conf"),
        ]));
        self
    }

    /// An app under `context`, whose handler has these mappings.
    pub fn tomcat(context: &str, mappings: &[&str]) -> Self {
        Self::empty().on_tomcat(context, mappings, "")
    }

    pub fn on_tomcat(mut self, context: &str, mappings: &[&str], valves: &str) -> Self {
        let connector = super::recipe("A Tomcat app", "xml").replace("8080", &self.address().port().to_string());
        let server = format!(
            r#"<Server port="-1"><Service name="s">{connector}
            <Engine name="e" defaultHost="h"><Host name="h" appBase="webapps">{valves}</Host></Engine></Service></Server>"#
        );
        self.write("conf/server.xml", &server);
        self.write(
            "conf/context.xml",
            r#"<Context allowCasualMultipartParsing="true"><JarScanner scanClassPath="false"/></Context>"#,
        );
        let jsp = "<servlet-name>jsp</servlet-name><servlet-class>org.apache.jasper.servlet.JspServlet</servlet-class>";
        self.write("conf/web.xml", &format!("<web-app><servlet>{jsp}</servlet></web-app>"));
        let servlet = |name: &str, patterns: &[&str]| {
            let patterns: String = patterns.iter().map(|it| format!("<url-pattern>{it}</url-pattern>")).collect();
            format!(
                "<servlet><servlet-name>{name}</servlet-name><jsp-file>/site.jsp</jsp-file></servlet>
                <servlet-mapping><servlet-name>{name}</servlet-name>{patterns}</servlet-mapping>"
            )
        };
        let servlets = servlet("hook", mappings) + &servlet("pages", &["/"]);
        self.write(&format!("webapps/{context}/WEB-INF/web.xml"), &format!("<web-app>{servlets}</web-app>"));
        self.write(&format!("webapps/{context}/site.jsp"), include_str!("site.jsp"));
        let mut tomcat = self.command("/usr/share/tomcat10/bin/catalina.sh");
        tomcat.arg("run").env("CATALINA_BASE", self.root()).env("CATALINA_TMPDIR", self.root());
        self.serve(tomcat.env("CATALINA_OPTS", "-XX:TieredStopAtLevel=1 -XX:-UsePerfData"));
        self
    }

    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    pub fn url(&self) -> String {
        self.port.url()
    }

    #[track_caller]
    pub fn send(&self, request: &Request) -> Response {
        request.send(self.address()).unwrap()
    }

    /// The target and body length of each request that reached a handler through tollhook.
    pub fn reached(&self) -> Vec<String> {
        fs::read_to_string(self.path("reached")).unwrap_or_default().lines().map(String::from).collect()
    }

    /// Leaves the web server running.
    pub fn stop_fpm(&self) {
        let pid = fs::read_to_string(self.path("fpm.pid")).unwrap().parse().unwrap();
        kill_process(Pid::from_raw(pid).unwrap(), Signal::TERM).unwrap();
        wait_until("PHP-FPM to stop", || !self.path("fpm.sock").exists());
    }

    /// Reads and removes a file that a script has left beside the document roots.
    pub fn take_file(&self, name: &str) -> Option<String> {
        fs::read_to_string(self.path(name)).ok().inspect(|_| fs::remove_file(self.path(name)).unwrap())
    }

    pub fn start_fpm(&mut self) -> String {
        let root = self.root();
        let pool = format!(
            "[global]\npid={root}/fpm.pid\nerror_log={root}/log\n[www]\nlisten={root}/fpm.sock\npm=static\npm.max_children=3\n"
        );
        self.write("fpm.conf", &pool);
        // The program's name ends in PHP's version.
        let version =
            Output::of(Command::new("php").args(["-r", "echo PHP_MAJOR_VERSION, '.', PHP_MINOR_VERSION;"])).ok();
        self.spawn(self.command(&format!("php-fpm{version}")).args(["-F", "-y", &format!("{root}/fpm.conf")]));
        wait_until("PHP-FPM to start", || self.path("fpm.sock").exists());
        root
    }

    fn sql(&self, statements: &str) -> Output {
        Output::of(self.command("mariadb").args(["--no-defaults", "-uroot", "-Sdb.sock", "-e", statements]))
    }

    pub fn serve(&mut self, command: &mut Command) {
        self.spawn(command);
        wait_until("the server to listen", || TcpStream::connect(self.address()).is_ok());
    }

    pub fn spawn(&mut self, command: &mut Command) {
        let log = File::options().create(true).append(true).open(self.path("log")).unwrap();
        hand_over(&self.path("log"));
        self.servers.push(Process::spawn(command.process_group(0).stdout(log.try_clone().unwrap()).stderr(log)));
    }

    pub fn command(&self, program: &str) -> Command {
        let mut command = unprivileged(program, self.directory.path());
        command.env("PATH", std::env::var("PATH").unwrap() + ":/usr/sbin");
        command
    }

    pub fn write(&self, name: &str, content: &str) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path.ancestors().take_while(|it| *it != self.directory.path()).for_each(hand_over);
    }

    pub fn root(&self) -> String {
        self.directory.path().display().to_string()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        for server in &self.servers {
            // With its workers.
            _ = kill_process_group(Pid::from_child(&server.0), Signal::KILL);
        }
        if std::thread::panicking() {
            let log = String::from_utf8_lossy(&fs::read(self.path("log")).unwrap_or_default()).into_owned();
            eprintln!("--- the servers' log ---\n{log:.4000}");
        }
    }
}
