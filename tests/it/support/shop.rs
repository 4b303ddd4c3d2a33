//! A mock server that records what it gets and answers by script.

use std::collections::HashMap;
use std::io;
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};

use parking_lot::{Condvar, Mutex};

use super::{Connection, PATIENCE, Port, Request, Response, wait_until};

/// What the shop does about a request. A status or a [`Response`] converts into it.
pub enum Reply {
    Answer(Response),
    /// Writes these bytes, which may be none, and hangs up.
    Raw(Vec<u8>),
    /// Says nothing until the caller hangs up.
    Hang,
    /// Writes these bytes, and then echoes whatever comes.
    Tunnel(Vec<u8>),
}

impl From<Response> for Reply {
    fn from(response: Response) -> Self {
        Self::Answer(response)
    }
}

impl From<u16> for Reply {
    fn from(status: u16) -> Self {
        Response::new(status).into()
    }
}

type Script = Arc<dyn Fn(&Request) -> Reply + Send + Sync>;

pub struct Shop {
    port: Port,
    shared: Arc<Shared>,
    acceptor: Mutex<Option<JoinHandle<()>>>,
}

struct Shared {
    script: Mutex<Script>,
    requests: Mutex<Vec<Request>>,
    connections: Mutex<HashMap<usize, TcpStream>>,
    is_up: AtomicBool,
}

impl Shop {
    /// Answers 200 to everything.
    pub fn start() -> Self {
        Self::answering(|_| 200)
    }

    /// Each connection has a thread, so the script may block.
    pub fn answering<R: Into<Reply>>(script: impl Fn(&Request) -> R + Send + Sync + 'static) -> Self {
        let shop = Self::down();
        shop.answer(script);
        shop.resume();
        shop
    }

    /// Refuses connections until it is [resumed](Self::resume).
    pub fn down() -> Self {
        let shared = Shared {
            script: Mutex::new(Arc::new(|_| 200.into())),
            requests: Mutex::default(),
            connections: Mutex::default(),
            is_up: false.into(),
        };
        Self { port: Port::reserve(), shared: Arc::new(shared), acceptor: Mutex::default() }
    }

    pub fn answer<R: Into<Reply>>(&self, script: impl Fn(&Request) -> R + Send + Sync + 'static) {
        *self.shared.script.lock() = Arc::new(move |request| script(request).into());
    }

    pub fn resume(&self) {
        let (listener, shared) = (TcpListener::bind(self.address()).unwrap(), self.shared.clone());
        shared.is_up.store(true, Ordering::SeqCst);
        *self.acceptor.lock() = Some(thread::spawn(move || {
            let accepted = listener.incoming().flatten().take_while(|_| shared.is_up.load(Ordering::SeqCst));
            for (number, stream) in accepted.enumerate() {
                shared.connections.lock().insert(number, stream.try_clone().unwrap());
                let shared = shared.clone();
                thread::spawn(move || {
                    let _ = shared.serve(stream);
                    if shared.is_up.load(Ordering::SeqCst) {
                        shared.connections.lock().remove(&number);
                    }
                });
            }
        }));
    }

    /// Closes the listener and every connection.
    pub fn stop(&self) {
        let Some(acceptor) = self.acceptor.lock().take() else { return };
        self.shared.is_up.store(false, Ordering::SeqCst);
        let _wake = TcpStream::connect(self.address());
        acceptor.join().unwrap();
        for (_, stream) in self.shared.connections.lock().drain() {
            let _ = stream.shutdown(Shutdown::Both);
        }
    }

    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    pub fn url(&self) -> String {
        self.port.url()
    }

    /// In the order of arrival. A request is recorded before it is answered.
    pub fn requests(&self) -> Vec<Request> {
        self.shared.requests.lock().clone()
    }

    pub fn count(&self) -> usize {
        self.shared.requests.lock().len()
    }

    /// The `id` of each JSON body.
    pub fn ids(&self) -> Vec<String> {
        self.shared.requests.lock().iter().filter_map(Request::id).collect()
    }

    /// Waits until at least `count` requests have come, and gives all.
    #[track_caller]
    pub fn wait_for(&self, count: usize) -> Vec<Request> {
        wait_until(&format!("{count} requests at the shop"), || self.count() >= count);
        self.requests()
    }
}

impl Drop for Shop {
    fn drop(&mut self) {
        self.stop();
    }
}

impl Shared {
    fn serve(&self, stream: TcpStream) -> io::Result<()> {
        let mut connection = Connection::over(stream)?;
        loop {
            let request = connection.read_request()?;
            self.requests.lock().push(request.clone());
            let script = self.script.lock().clone();
            match script(&request) {
                Reply::Answer(response) => connection.write(response.bytes())?,
                Reply::Raw(bytes) => return connection.write(bytes),
                Reply::Tunnel(bytes) => {
                    connection.write(bytes)?;
                    let mut output = connection.0.get_ref().try_clone()?;
                    return io::copy(&mut connection.0, &mut output).map(drop);
                }
                Reply::Hang => return io::copy(&mut connection.0, &mut io::sink()).map(drop),
            }
        }
    }
}

/// Holds a shop's script until the test lets it go on.
#[derive(Clone, Default)]
pub struct Gate(Arc<(Mutex<bool>, Condvar)>);

impl Gate {
    pub fn wait(&self) {
        self.0.1.wait_while_for(&mut self.0.0.lock(), |is_open| !*is_open, PATIENCE);
    }

    pub fn open(&self) {
        *self.0.0.lock() = true;
        self.0.1.notify_all();
    }
}
