//! HTTP/1.1 with nothing hidden: names keep their spelling and order, and nothing is retried.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};

use serde_json::Value;

use super::PATIENCE;

type Headers = Vec<(String, String)>;

/// A request to send, or one that the shop received.
#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    pub method: String,
    pub target: String,
    pub headers: Headers,
    pub body: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Response {
    pub status: u16,
    pub headers: Headers,
    pub body: Vec<u8>,
}

macro_rules! message_methods {
    () => {
        /// The first value under any spelling of the name.
        pub fn header(&self, name: &str) -> Option<&str> {
            find(&self.headers, name)
        }

        /// Sets a header, in place of any other of that name.
        pub fn with(self, name: &str, value: impl ToString) -> Self {
            self.without(name).and(name, value)
        }

        /// Adds a header, beside any other of that name.
        pub fn and(mut self, name: &str, value: impl ToString) -> Self {
            self.headers.push((name.into(), value.to_string()));
            self
        }

        pub fn without(mut self, name: &str) -> Self {
            self.headers.retain(|(other, _)| !other.eq_ignore_ascii_case(name));
            self
        }

        pub fn with_body(mut self, body: impl AsRef<[u8]>) -> Self {
            self.body = body.as_ref().into();
            self
        }

        pub fn text(&self) -> String {
            String::from_utf8_lossy(&self.body).into()
        }

        #[track_caller]
        pub fn json(&self) -> Value {
            serde_json::from_slice(&self.body).unwrap_or_else(|error| panic!("{error} in {:?}", self.text()))
        }
    };
}

impl Request {
    message_methods!();

    pub fn new(method: &str, target: &str) -> Self {
        Self { method: method.into(), target: target.into(), headers: Vec::new(), body: Vec::new() }
            .with("Host", "shop.example")
    }

    pub fn get(target: &str) -> Self {
        Self::new("GET", target)
    }

    /// With JSON's content type.
    pub fn post(target: &str, body: impl AsRef<[u8]>) -> Self {
        Self::new("POST", target).with("Content-Type", "application/json").with_body(body)
    }

    pub fn to(self, target: &str) -> Self {
        Self { target: target.into(), ..self }
    }

    /// `Content-Length` is added where it is needed, unless the headers frame the body already.
    pub fn bytes(&self) -> Vec<u8> {
        let start = format!("{} {} HTTP/1.1", self.method, self.target);
        encode(&start, &self.headers, &self.body, self.method == "POST" || !self.body.is_empty())
    }

    /// On a connection of its own.
    pub fn send(&self, address: SocketAddr) -> io::Result<Response> {
        Connection::open(address)?.send(self)
    }
}

impl Response {
    message_methods!();

    pub fn new(status: u16) -> Self {
        Self { status, headers: Vec::new(), body: Vec::new() }
    }

    pub fn bytes(&self) -> Vec<u8> {
        encode(&format!("HTTP/1.1 {} Mock", self.status), &self.headers, &self.body, has_body(self.status))
    }
}

/// Either end of a connection.
pub struct Connection(pub BufReader<TcpStream>);

impl Connection {
    pub fn open(address: SocketAddr) -> io::Result<Self> {
        let stream = TcpStream::connect(address)?;
        stream.set_read_timeout(Some(PATIENCE))?;
        Self::over(stream)
    }

    pub fn over(stream: TcpStream) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        Ok(Self(BufReader::new(stream)))
    }

    pub fn write(&mut self, bytes: impl AsRef<[u8]>) -> io::Result<()> {
        self.0.get_mut().write_all(bytes.as_ref())
    }

    pub fn send(&mut self, request: &Request) -> io::Result<Response> {
        // A server may answer and hang up before it has read the whole request.
        let written = self.write(request.bytes());
        let response = if request.method == "HEAD" { self.read_response_head() } else { self.read_response() };
        response.map_err(|error| written.err().unwrap_or(error))
    }

    pub fn read_response_head(&mut self) -> io::Result<Response> {
        let status = self.line()?.split(' ').nth(1).and_then(|status| status.parse().ok()).ok_or_else(malformed)?;
        Ok(Response { status, headers: self.headers()?, body: Vec::new() })
    }

    pub fn read_response(&mut self) -> io::Result<Response> {
        let head = self.read_response_head()?;
        self.read_body(head)
    }

    pub fn read_body(&mut self, mut response: Response) -> io::Result<Response> {
        if has_body(response.status) {
            match self.framed_body(&response.headers)? {
                Some(body) => response.body = body,
                None => _ = self.0.read_to_end(&mut response.body)?,
            }
        }
        Ok(response)
    }

    pub fn read_request(&mut self) -> io::Result<Request> {
        let line = self.line()?;
        let [method, target, _] = line.split(' ').collect::<Vec<_>>()[..] else { return Err(malformed()) };
        let headers = self.headers()?;
        let body = self.framed_body(&headers)?.unwrap_or_default();
        Ok(Request { method: method.into(), target: target.into(), headers, body })
    }

    fn line(&mut self) -> io::Result<String> {
        let mut line = Vec::new();
        self.0.read_until(b'\n', &mut line)?;
        let line = line.strip_suffix(b"\r\n").ok_or(io::ErrorKind::UnexpectedEof)?;
        Ok(String::from_utf8_lossy(line).into())
    }

    fn headers(&mut self) -> io::Result<Headers> {
        let mut headers = Vec::new();
        while let Some((name, value)) = self.line()?.split_once(':') {
            headers.push((name.into(), value.trim().into()));
        }
        Ok(headers)
    }

    fn framed_body(&mut self, headers: &Headers) -> io::Result<Option<Vec<u8>>> {
        if find(headers, "transfer-encoding").is_none() {
            let length = find(headers, "content-length");
            return length.map(|length| self.exactly(length.parse().map_err(|_| malformed())?)).transpose();
        }
        let mut body = Vec::new();
        while let size @ 1.. = usize::from_str_radix(&self.line()?, 16).map_err(|_| malformed())? {
            body.extend(self.exactly(size)?);
            self.line()?;
        }
        self.headers()?;
        Ok(Some(body))
    }

    fn exactly(&mut self, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        self.0.read_exact(&mut bytes).map(|()| bytes)
    }
}

fn find<'a>(headers: &'a Headers, name: &str) -> Option<&'a str> {
    headers.iter().find(|(other, _)| other.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
}

fn has_body(status: u16) -> bool {
    !matches!(status, ..200 | 204 | 304)
}

fn encode(start: &str, headers: &Headers, body: &[u8], needs_length: bool) -> Vec<u8> {
    let mut head = format!("{start}\r\n");
    head.extend(headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")));
    if needs_length && find(headers, "content-length").or(find(headers, "transfer-encoding")).is_none() {
        head += &format!("Content-Length: {}\r\n", body.len());
    }
    [head.as_bytes(), b"\r\n", body].concat()
}

fn malformed() -> io::Error {
    io::Error::other("malformed HTTP")
}
