//! Take-overs under clients that never try again.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread::JoinHandle;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::Full;
use hyper::client::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo};

use super::*;

const ROUNDS: usize = 20;
const SWITCHING: &str = "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\n";

on_both_stores!(twenty_take_overs_fail_no_request_and_lose_or_repeat_no_event);

/// Sends one request after another, and fails unless each gets a 200.
struct Client {
    answered: Arc<AtomicUsize>,
    is_done: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl Client {
    /// `send` is given the number of answers so far, and gives the status of the next.
    fn start(mut send: impl FnMut(usize) -> u16 + Send + 'static) -> Self {
        let mut client = Self { answered: Arc::default(), is_done: Arc::default(), thread: None };
        let (answered, is_done) = (client.answered.clone(), client.is_done.clone());
        client.thread = Some(thread::spawn(move || {
            while !is_done.load(Relaxed) {
                assert_eq!(send(answered.load(Relaxed)), 200);
                answered.fetch_add(1, Relaxed);
                thread::sleep(Duration::from_millis(5));
            }
        }));
        client
    }

    /// It keeps its connection until an answer says otherwise.
    fn http1(address: SocketAddr, request: impl Fn(usize) -> Request + Send + 'static) -> Self {
        let mut kept = None;
        Self::start(move |answered| {
            let mut connection = kept.take().unwrap_or_else(|| Connection::open(address).unwrap());
            let answer = connection.send(&request(answered)).unwrap();
            kept = (answer.header("Connection") != Some("close")).then_some(connection);
            answer.status
        })
    }

    /// A request that meets a `GOAWAY` is sent on a new connection, as the protocol has it.
    fn http2(address: SocketAddr, request: impl Fn(usize) -> Request + Send + 'static) -> Self {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let connect = async move || {
            let stream = TokioIo::new(tokio::net::TcpStream::connect(address).await.unwrap());
            let (sender, connection) = http2::handshake(TokioExecutor::new(), stream).await.unwrap();
            tokio::spawn(connection);
            sender
        };
        let mut sender = runtime.block_on(connect());
        Self::start(move |answered| {
            let request = request(answered).without("Host");
            let head = http::Request::post(format!("http://shop.example{}", request.target));
            let head = request.headers.iter().fold(head, |head, (name, value)| head.header(name, value));
            let request = head.body(Full::<Bytes>::from(request.body)).unwrap();
            let answer = runtime.block_on(sender.send_request(request.clone())).or_else(|_| {
                sender = runtime.block_on(connect());
                runtime.block_on(sender.send_request(request))
            });
            answer.unwrap().status().as_u16()
        })
    }

    #[track_caller]
    fn wait_for_more(&self) {
        let earlier = self.answered.load(Relaxed);
        wait_until("more answers", || {
            assert!(!self.thread.as_ref().unwrap().is_finished(), "a request has failed");
            self.answered.load(Relaxed) > earlier + 1
        });
    }

    /// Tells how many requests were answered.
    fn finish(mut self) -> usize {
        self.is_done.store(true, Relaxed);
        self.thread.take().unwrap().join().unwrap();
        self.answered.load(Relaxed)
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.is_done.store(true, Relaxed);
    }
}

/// Each round's slow page and hanging delivery wait at a gate of their own.
#[derive(Clone, Default)]
struct Gates {
    page: Gate,
    delivery: Gate,
}

fn shop(gates: [Gates; ROUNDS]) -> Shop {
    Shop::answering(move |request| {
        let round = |text: &str, prefix| text.strip_prefix(prefix).map(|round| &gates[round.parse::<usize>().unwrap()]);
        if let Some(gates) = round(&request.target, "/slow/") {
            gates.page.wait();
        } else if let Some(gates) = request.id().and_then(|id| round(&id, "hanging_")) {
            gates.delivery.wait();
            return Reply::Raw(Vec::new());
        } else if request.target == "/live" {
            return Reply::Tunnel(SWITCHING.into());
        }
        Response::new(200).with_body("a page").into()
    })
}

fn websocket(address: SocketAddr) -> Connection {
    let mut connection = Connection::open(address).unwrap();
    let handshake = Request::get("/live").with("Connection", "Upgrade").with("Upgrade", "websocket");
    assert_eq!(connection.send(&handshake).unwrap().status, 101);
    connection
}

#[track_caller]
fn assert_echoes(websocket: &mut Connection) {
    websocket.write("ping").unwrap();
    let mut echo = [0; 4];
    websocket.0.read_exact(&mut echo).unwrap();
    assert_eq!(&echo, b"ping");
}

#[test]
fn the_predecessor_serves_a_websocket_for_as_long_as_it_is_in_use() {
    let shop = shop(Default::default());
    let mut hook = Tollhook::start(&shop, &ppay_route(""));
    let [mut lively, mut silent] = [hook.address(); 2].map(websocket);
    let mut predecessor = take_over(&mut hook);
    assert_serves(&hook, "evt_1");
    thread::scope(|scope| {
        let closed = scope.spawn(|| silent.0.read(&mut [0]).unwrap());
        wait_until("the silent one to be closed", || {
            assert_echoes(&mut lively);
            closed.is_finished()
        });
        assert_eq!(closed.join().unwrap(), 0);
    });
    assert_echoes(&mut lively);
    drop((lively, silent));
    assert!(predecessor.wait().success());
}

fn twenty_take_overs_fail_no_request_and_lose_or_repeat_no_event(postgres: Option<&Postgres>) {
    let gates = <[Gates; ROUNDS]>::default();
    let shop = shop(gates.clone());
    let hanging = stripe_route("delivery: {retry: {after_unknown: never}}").replace("routes:\n", "");
    let mut hook = Tollhook::on(postgres, &shop.url(), &(ppay_route("") + &hanging));
    hook.serve();
    let address = hook.address();
    let pages =
        ["keep-alive", "close"].map(|mode| Client::http1(address, move |_| Request::get("/").with("Connection", mode)));
    let probes = Client::http1(hook.admin_address(), |_| Request::get("/readyz"));
    // Each event is sent twice, so some resends go to another process than the first copy did.
    let id = |provider: usize, sent: usize| format!("evt_{provider}_{}", sent / 2);
    let providers = [
        Client::http1(address, move |sent| ppay(&id(0, sent))),
        Client::http1(address, move |sent| ppay(&id(1, sent)).with("Connection", "close")),
        Client::http2(address, move |sent| ppay(&id(2, sent))),
    ];
    let all_get_answers = || pages.iter().chain(&providers).chain([&probes]).for_each(Client::wait_for_more);

    let mut expected = Vec::new();
    for (round, gates) in gates.iter().enumerate() {
        let (target, id) = (format!("/slow/{round}"), format!("hanging_{round}"));
        let mut slow_page = Connection::open(address).unwrap();
        slow_page.write(Request::get(&target).bytes()).unwrap();
        let mut websocket = websocket(address);
        hook.accept(&stripe(&id));
        wait_until("the page and the delivery to hang", || {
            let requests = shop.requests();
            requests.iter().any(|request| request.target == target)
                && requests.iter().filter(|request| request.target == STRIPE_PATH).count() > round
        });
        expected.push(id);

        let mut predecessor = hook.replace_with(&TAKE_OVER);
        wait_for_message(&hook, "handing over", round + 1);
        all_get_answers();
        assert_echoes(&mut websocket);
        gates.delivery.open();
        wait_for_message(&hook, "started", round + 2);
        all_get_answers();
        assert_echoes(&mut websocket);
        drop(websocket);
        gates.page.open();
        assert_eq!(slow_page.read_response().unwrap().text(), "a page");
        assert!(predecessor.wait().success());
    }

    _ = pages.map(Client::finish);
    probes.finish();
    for (provider, sent) in providers.map(Client::finish).into_iter().enumerate() {
        expected.extend((0..sent).step_by(2).map(|sent| id(provider, sent)));
    }
    wait_until("the queue to drain", || hook.events(&["--state", "pending"]).is_empty());
    hook.stop();
    let mut arrived = shop.ids();
    arrived.sort();
    expected.sort();
    assert_eq!(arrived, expected);
    for trouble in ["cut short", "rebuil", "the store"] {
        assert_eq!(hook.logged(trouble).first(), None);
    }
}
