//! WebSocket, HTTP/2 and TLS.

use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use rustls::{ClientConfig, RootCertStore};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tollhook::{Stream, crypto};

use super::*;
use crate::support::{Response, Shop, ppay, ppay_route};

pub(super) const SWITCHING: &str =
    "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n\r\n";

pub(super) fn handshake() -> Request {
    Request::get("/live").with("Connection", "keep-alive, Upgrade").with("Upgrade", "websocket")
}

#[test]
fn a_websocket_outlasts_the_page_timeout_and_closes_from_either_side() {
    let hook = before_raw_app("page_timeout: 1s", |mut visitor| {
        let request = visitor.read_request()?;
        assert_eq!((request.header("Connection"), request.header("Upgrade")), (Some("Upgrade"), Some("websocket")));
        visitor.write(format!("{SWITCHING}hello."))?;
        match read_through(&mut visitor, ".") {
            Ok(message) => visitor.write(message),
            Err(_) => visitor.write("saw the close"),
        }
    });
    let open = || {
        let mut connection = connect(&hook);
        assert_eq!(connection.send(&handshake()).unwrap().status, 101);
        read_through(&mut connection, "hello.").unwrap();
        connection
    };
    let (mut talker, mut leaver) = (open(), open());
    std::thread::sleep(Duration::from_millis(1200));
    talker.write("ping.").unwrap();
    assert_eq!(rest(&mut talker), "ping.");
    leaver.0.get_ref().shutdown(Shutdown::Write).unwrap();
    assert_eq!(rest(&mut leaver), "saw the close");
}

#[test]
fn no_tunnel_opens_unless_both_sides_agree_on_a_websocket() {
    let shop = Shop::answering(|_| 400);
    let hook = Tollhook::start(&shop, &ppay_route(""));
    let answers = exchange(&hook, [handshake().bytes(), Request::post("/webhooks/ppay", "{}").bytes()].concat());
    assert!(answers.starts_with("HTTP/1.1 400") && answers.contains("HTTP/1.1 401"), "{answers}");

    shop.answer(|_| Response::new(101).with("Upgrade", "h2c"));
    assert_eq!(hook.send(&handshake()).status, 502);
    shop.answer(|_| Response::new(101).with("Upgrade", "websocket"));
    assert_eq!(hook.send(&Request::get("/")).status, 502);
}

async fn over_http2(stream: impl Stream + 'static, request: &Request) -> (u16, Bytes) {
    let handshake = hyper::client::conn::http2::handshake(TokioExecutor::new(), TokioIo::new(stream));
    let (mut sender, connection) = handshake.await.unwrap();
    tokio::spawn(connection);
    let head = http::Request::builder().method(&*request.method).uri(format!("https://shop.example{}", request.target));
    let lines = request.headers.iter().filter(|(name, _)| name != "Host");
    let head = lines.fold(head, |head, (name, value)| head.header(name, value));
    let response = sender.send_request(head.body(Full::<Bytes>::from(request.body.clone())).unwrap()).await.unwrap();
    (response.status().as_u16(), response.collect().await.unwrap().to_bytes())
}

#[tokio::test]
async fn http2_reaches_the_app_as_http1() {
    let shop = Shop::answering(|request| Response::new(200).with("Connection", "keep-alive").with_body(&request.body));
    let hook = Tollhook::start(&shop, &(ppay_route("") + &route("woo", "/?wc-api=wc_pay", "")));
    let send = async |request| over_http2(TcpStream::connect(hook.address()).await.unwrap(), &request).await;

    let upload = multipart("/upload?a=b", &[("name=file", &noise(700_000))]).and("Cookie", "a=1").and("Cookie", "b=2");
    assert!(send(upload.clone()).await == (200, upload.body.clone().into()));
    let page = &shop.requests()[0];
    assert_eq!(page.target, "/upload?a=b");
    for (name, value) in
        [("Host", "shop.example"), ("Cookie", "a=1; b=2"), ("Content-Length", &upload.body.len().to_string())]
    {
        assert!(has_line(&page.headers, name, value), "{:?}", page.headers);
    }

    assert_eq!(send(form("/", "wc-api=wc_pay")).await.0, 401);
    assert_eq!(send(ppay("evt_1").and("x-other-name", 1)).await.0, 200);
    let delivery = &shop.wait_for(2)[1];
    for name in ["X-PPay-Signature", "X-PPay-Timestamp", "X-Other-Name", "Content-Type", "Host"] {
        assert!(delivery.headers.iter().any(|(sent, _)| sent == name), "{name} in {:?}", delivery.headers);
    }
}

struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    fn new() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    fn install(&self, hook: &Tollhook) {
        let key = KeyPair::generate().unwrap();
        let certificate = CertificateParams::new(["127.0.0.1".into()]).unwrap().signed_by(&key, &self.0).unwrap();
        hook.write("tls.key", key.serialize_pem());
        hook.write("tls.crt", certificate.pem());
    }

    fn serve(&self, shop: &Shop) -> Tollhook {
        let mut hook = Tollhook::new(&shop.url(), "tls: {cert: tls.crt, key: tls.key}");
        self.install(&hook);
        hook.serve();
        hook
    }

    async fn connect(&self, hook: &Tollhook) -> io::Result<impl Stream + use<>> {
        let mut roots = RootCertStore::empty();
        roots.add(self.0.der().clone()).unwrap();
        let builder = ClientConfig::builder_with_provider(crypto()).with_safe_default_protocol_versions().unwrap();
        let mut config = builder.with_root_certificates(roots).with_no_client_auth();
        config.alpn_protocols = vec![b"h2".into()];
        let stream = TcpStream::connect(hook.address()).await?;
        TlsConnector::from(Arc::new(config)).connect(hook.address().ip().into(), stream).await
    }
}

#[tokio::test]
async fn a_renewed_certificate_is_served_without_a_restart() {
    let (shop, old, new) = (Shop::start(), Authority::new(), Authority::new());
    let hook = old.serve(&shop);
    assert_eq!(over_http2(old.connect(&hook).await.unwrap(), &Request::get("/")).await.0, 200);
    assert_eq!(shop.requests()[0].header("X-Forwarded-Proto"), Some("https"));
    assert!(new.connect(&hook).await.is_err());

    hook.reload_after(|| new.install(&hook));
    while new.connect(&hook).await.is_err() {
        // The reload may have come between the key and its certificate.
        hook.reload_after(|| new.install(&hook));
    }
    assert!(old.connect(&hook).await.is_err());
}

#[test]
fn an_app_on_https_is_believed_only_with_its_private_authority() {
    let (shop, authority) = (Shop::answering(|it| Response::new(200).with_body(&it.body)), Authority::new());
    let app = authority.serve(&shop);
    let mut hook = Tollhook::new(&format!("https://{}", app.address()), &ppay_route(""));
    hook.serve();
    assert_eq!(hook.send(&Request::get("/")).status, 502);
    hook.wait_for_log("certificate");

    hook.write("ca.pem", authority.0.pem());
    hook.reload(&(ppay_route("") + "upstream_ca: ca.pem"));
    assert!(hook.send(&Request::post("/", noise(500_000))).body == noise(500_000));
    hook.accept(&ppay("evt_1"));
    assert_eq!(shop.wait_for(2)[1].id().as_deref(), Some("evt_1"));
}
