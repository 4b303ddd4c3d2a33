//! Pass-through that an app cannot tell from direct traffic, and no way round the check.

mod conditions;
mod failures;
mod filter;
mod forwarding;
mod framing;
mod guard;
mod hosts;
mod large;
mod limits;
mod memory;
mod network;
mod protocols;
mod room;
mod routers;
mod stacks;
mod targets;
mod tokens;
mod transparency;
mod wildcards;

use std::io::{self, Read};
use std::net::{Shutdown, TcpListener};
use std::sync::Arc;

use crate::support::{Connection, Request, Tollhook};

const FORM: &str = "application/x-www-form-urlencoded";

/// Runs tollhook before an app that is given each connection as it is.
fn before_raw_app(yaml: &str, app: impl Fn(Connection) -> io::Result<()> + Send + Sync + 'static) -> Tollhook {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut hook = Tollhook::new(&format!("http://{}", listener.local_addr().unwrap()), yaml);
    let app = Arc::new(app);
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let app = app.clone();
            std::thread::spawn(move || app(Connection::over(stream)?));
        }
    });
    hook.serve();
    hook
}

fn connect(hook: &Tollhook) -> Connection {
    Connection::open(hook.address()).unwrap()
}

/// Sends bytes, closes the sending half, and gives all that comes back.
fn exchange(hook: &Tollhook, bytes: impl AsRef<[u8]>) -> String {
    let mut connection = connect(hook);
    connection.write(bytes).unwrap();
    connection.0.get_ref().shutdown(Shutdown::Write).unwrap();
    rest(&mut connection)
}

fn rest(connection: &mut Connection) -> String {
    let mut bytes = Vec::new();
    connection.0.read_to_end(&mut bytes).unwrap();
    String::from_utf8_lossy(&bytes).into()
}

/// Reads up to and including `end`.
fn read_through(connection: &mut Connection, end: &str) -> io::Result<String> {
    let mut bytes = Vec::new();
    while !bytes.ends_with(end.as_bytes()) {
        let mut byte = [0];
        connection.0.read_exact(&mut byte)?;
        bytes.extend(byte);
    }
    Ok(String::from_utf8_lossy(&bytes).into())
}

fn form(target: &str, body: impl AsRef<[u8]>) -> Request {
    Request::post(target, body).with("Content-Type", FORM)
}

/// A form whose parts have these ends of `Content-Disposition`, and these values.
fn multipart(target: &str, parts: &[(&str, &[u8])]) -> Request {
    let part = |(disposition, value): &(&str, &[u8])| {
        [format!("--B0undary\r\nContent-Disposition: form-data; {disposition}\r\n\r\n").as_bytes(), value, b"\r\n"]
            .concat()
    };
    let body: Vec<_> = parts.iter().flat_map(part).chain(*b"--B0undary--\r\n").collect();
    Request::post(target, body).with("Content-Type", "multipart/form-data; boundary=B0undary")
}

fn in_chunks(request: Request, size: usize) -> Request {
    let chunk = |chunk: &[u8]| [format!("{:x}\r\n", chunk.len()).as_bytes(), chunk, b"\r\n"].concat();
    let body: Vec<_> = request.body.chunks(size).flat_map(chunk).chain(*b"0\r\n\r\n").collect();
    request.with("Transfer-Encoding", "chunked").with_body(body)
}

fn noise(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    fastrand::Rng::with_seed(7).fill(&mut bytes);
    bytes
}

fn has_line(headers: &[(String, String)], name: &str, value: &str) -> bool {
    headers.contains(&(name.into(), value.into()))
}

/// A signed PPay route at `path`, as an item of `routes`.
fn route(name: &str, path: &str, more: &str) -> String {
    format!("  - {{name: {name}, path: '{path}', provider: ppay, secrets: [{{env: PPAY_SECRET}}], {more}}}\n")
}
