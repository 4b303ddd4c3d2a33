//! The time limits, on a paused clock.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep};

use super::body::RequestBody;
use super::{ConnectionState, Handler, OpenConnections, accept, listen};
use crate::budget::{Budget, Limits};

const LARGE: usize = 32 << 20;

struct BodyReader;

impl Handler for BodyReader {
    type Body = Full<Bytes>;

    async fn handle(&self, request: Request<Incoming>, state: &Arc<ConnectionState>) -> Response<Full<Bytes>> {
        let size = if request.uri() == "/large" { LARGE } else { 0 };
        let rejection = RequestBody::new(request.into_body(), state).collect().await.err();
        let response = Response::builder().status(rejection.map(|rejection| rejection.status()).unwrap_or_default());
        response.body(vec![b' '; size].into()).unwrap()
    }
}

async fn connect() -> TcpStream {
    let listener = listen(([127, 0, 0, 1], 0).into()).unwrap();
    let stream = std::net::TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    stream.set_nonblocking(true).and_then(|()| stream.set_nodelay(true)).unwrap();
    tokio::spawn(async {
        let connections = OpenConnections::unmetered(Budget::new(Limits::default()));
        accept(listener, connections, vec![tokio::runtime::Handle::current()], BodyReader, Arc::default()).await
    });
    // The clock jumps to the next timer whenever a socket is waited for, so keep the jumps short.
    tokio::spawn(async {
        loop {
            sleep(Duration::from_millis(20)).await;
        }
    });
    TcpStream::from_std(stream).unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_connection_that_stops_is_closed_after_its_stated_time() {
    let whole = "GET / HTTP/1.1\r\n\r\n";
    for (sent, statuses, seconds) in [
        (String::new(), &[][..], 15),
        ("GET / HTTP/1.1\r\nHo".into(), &["408"], 15),
        (format!("{whole}GET /"), &["200", "408"], 15),
        (whole.into(), &["200"], 75),
        ("POST / HTTP/1.1\r\nContent-Length: 9\r\n\r\nhalf".into(), &["408"], 60),
    ] {
        let mut stream = connect().await;
        let start = Instant::now();
        let mut answers = String::new();
        stream.write_all(sent.as_bytes()).await.unwrap();
        stream.read_to_string(&mut answers).await.unwrap();
        let got: Vec<_> = answers.split("HTTP/1.1 ").skip(1).map(|answer| &answer[..3]).collect();
        assert_eq!(got, statuses, "{sent:?}");
        assert!((seconds..seconds + 5).contains(&start.elapsed().as_secs()), "{sent:?}: {:?}", start.elapsed());
    }
}

#[tokio::test(start_paused = true)]
async fn dribbling_does_not_extend_the_time_for_a_head() {
    let mut stream = connect().await;
    stream.write_all(b"GET / HTTP/1.1\r\n").await.unwrap();
    for _ in 0..14 {
        sleep(Duration::from_secs(1)).await;
        stream.write_all(b"A: b\r\n").await.unwrap();
    }
    let start = Instant::now();
    stream.read_to_end(&mut Vec::new()).await.unwrap();
    assert!(start.elapsed() < Duration::from_secs(5));
}

#[tokio::test(start_paused = true)]
async fn a_reader_that_stops_for_a_minute_is_cut_off() {
    for (pause, is_whole) in [(50, true), (70, false)] {
        let mut stream = connect().await;
        let mut answer = Vec::new();
        stream.write_all(b"GET /large HTTP/1.0\r\n\r\n").await.unwrap();
        sleep(Duration::from_secs(pause)).await;
        stream.read_to_end(&mut answer).await.unwrap();
        assert_eq!(answer.len() > LARGE, is_whole, "after {pause} s");
    }
}
