//! Seeded requests and replies, each put together from ordinary parts and a few old-fashioned or faulty ones.

use base64::prelude::*;
use fastrand::Rng;

use super::listed::*;
use crate::proxy::{FORM, multipart, noise};

/// Bytes to send, and the listed differences that they may show.
#[derive(Default)]
pub struct Message {
    pub bytes: Vec<u8>,
    pub listed: Vec<&'static Listed>,
}

/// The choices for one part of a message. In the text, `~` stands for a Thai word in TIS-620.
struct Part {
    /// nginx and tollhook must treat these alike.
    alike: &'static [&'static str],
    differing: &'static [(&'static str, &'static Listed)],
}

const METHOD: Part = Part {
    alike: &["GET", "GET", "GET", "POST", "POST", "POST", "HEAD", "PUT", "DELETE", "OPTIONS", "PATCH", "PROPFIND"],
    differing: &[("TRACE", &NGINX_REFUSES), ("get", &NGINX_REFUSES)],
};

const PATH: Part = Part {
    alike: &[
        "/",
        "/index.php",
        "/index.php/a/b",
        "/shop/item-7.html",
        "/logo.txt",
        "//a//b/",
        "/a/./b/../c",
        "/a%20b%3f%7E+",
        "/a%2Fb",
        "/cart;jsessionid=1A",
        "/สินค้า/7",
        "/~/7",
        "/\"a\"<b>`c`",
        "/a\\b|c^{d}[e]'",
        "http://shop.example/absolute/~",
    ],
    differing: &[("/100%", &NGINX_REFUSES), ("/a%00", &NGINX_REFUSES), ("/../a", &NGINX_REFUSES)],
};

const QUERY: Part = Part {
    alike: &[
        "",
        "",
        "?",
        "?page=2&sort=price",
        "?a[]=1&a[]=2&b[c]=3;d",
        "?q=%E0%B8%81+%ca%d4&q=%&&=%zz",
        "?q=ไทย",
        "?q=~",
        "?q=\"a\"&r=<b>~",
        "?json={\"a\":[1,\"ไทย\"]}",
        "?back=http://shop.example/?a=b|c\\d^`",
        "?wc-api=other<",
    ],
    differing: &[("?colour=#fff", &FRAGMENT)],
};

/// What follows the target, up to the first of the other headers.
const VERSION: Part = Part {
    alike: &[
        " HTTP/1.1\r\nHost: shop.example",
        " HTTP/1.1\r\nHost: shop.example",
        " HTTP/1.1\r\nhost:shop.example",
        " HTTP/1.1\nHOST: shop.example ",
        "  HTTP/1.1\r\nHost: shop.example",
        " HTTP/1.0\r\nHost: shop.example",
        " HTTP/1.0\r\nHost: shop.example\r\nConnection: Keep-Alive",
    ],
    differing: &[
        (" HTTP/1.2\r\nHost: shop.example", &MALFORMED_REQUEST),
        (" HTTP/1.1 \r\nHost: shop.example", &MALFORMED_REQUEST),
    ],
};

/// A request has some of these, one from each at most.
const HEADERS: [Part; 5] = [
    Part {
        alike: &[
            "Cookie: PHPSESSID=a1; cart=%7B%7D",
            "Cookie: name=~; quoted=\"a b\";;=",
            "Cookie: a=1\r\nCookie: b=2",
            "Cookie: $Version=1; a=\"1\"; $Path=/",
            "Cookie: long=@3000",
        ],
        differing: &[("Cookie: long=@9000", &NGINX_REFUSES), ("Cookie: a=\x01", &MALFORMED_REQUEST)],
    },
    Part {
        alike: &[
            "User-Agent: Mozilla/4.0 (compatible; MSIE 6.0; Windows NT 5.1)",
            "Accept: */*\r\nAccept-Encoding: gzip, deflate\r\nAccept-Language: th,en;q=0.5",
            "Referer: http://shop.example/?q=\"~\"#top",
            "Authorization: Basic dXNlcjpwYXNz",
            "x-ODD-case:1\r\nX-Odd-Case:   2  ",
            "X-Empty:",
            "X_Api_Key: 1",
            "X-Tab: a\tb",
            "X-Folded: a\r\n b",
            "X-Space : a",
        ],
        differing: &[
            ("X-No-Colon", &MALFORMED_REQUEST),
            ("X-Field[0]: 1", &MALFORMED_REQUEST),
            ("X-Original-URL: /admin", &RESERVED),
            ("Tollhook-Verified: yes", &RESERVED),
        ],
    },
    Part {
        alike: &[
            "Range: bytes=2-5",
            "Range: bytes=-3",
            "If-Modified-Since: Friday, 01-Jan-38 00:00:00 GMT",
            "If-None-Match: *",
            "Pragma: no-cache\r\nCache-Control: max-age=0",
        ],
        differing: &[],
    },
    Part {
        alike: &[
            "X-Forwarded-For: 203.0.113.9",
            "X-Forwarded-For: unknown, 203.0.113.9\r\nX-Forwarded-For: 10.0.0.1",
            "X-Forwarded-Proto: https\r\nX-Real-IP: 203.0.113.9",
            "Via: 1.0 squid\r\nForwarded: for=\"[2001:db8::1]\"",
        ],
        differing: &[],
    },
    Part {
        alike: &["Keep-Alive: 300", "TE: deflate,gzip;q=0.3", "Upgrade: h2c", "Expect: 100-continue"],
        differing: &[
            ("Proxy-Connection: keep-alive", &HOP_BY_HOP),
            ("Connection: X-Hop\r\nX-Hop: 1", &HOP_BY_HOP),
            ("TE: trailers", &HOP_BY_HOP),
        ],
    },
];

const STATUS: Part = Part {
    alike: &[
        "HTTP/1.1 200 OK",
        "HTTP/1.1 200 OK",
        "HTTP/1.0 200 Okay",
        "Status: 201",
        "Status: 204",
        "Status: 304",
        "Status: 299 Made Up",
        "Location: /cart?q=~",
        "Status: 301\nLocation: http://shop.example:8080/a b",
        "Status: 401\nWWW-Authenticate: Basic realm=\"~\"\nWWW-Authenticate: Negotiate",
        "HTTP/1.0 404 Not found",
        "Status: 500",
        "Status: 503\nRetry-After: 600",
    ],
    differing: &[("Status: 404 ~", &REASON)],
};

const REPLY_HEADERS: Part = Part {
    alike: &[
        "Content-Type: text/html; charset=TIS-620",
        "Content-type: application/json",
        "Set-Cookie: a=1; expires=Friday, 01-Jan-38 00:00:00 GMT\nset-cookie: b=~\nSet-Cookie: a=deleted",
        "Content-Disposition: attachment; filename=\"~.pdf\"",
        "Expires: 0\nPragma: no-cache\nCache-Control: no-store\nCache-Control: post-check=0",
        "ETag: unquoted\nLast-Modified: Mon, 01 Jan 2001 00:00:00 GMT\nVary: Cookie",
        "Refresh: 0;url=/next\nP3P: CP=\"NOI\"\nX_Under: 1\nX-Empty:",
        "Connection: close",
    ],
    differing: &[("Set-Cookie: long=@5000", &NGINX_FAILS), ("X-Accel-Buffering: no", &ACCEL)],
};

/// The first line of a reply from a server that does not tidy what its scripts print.
const RAW_STATUS: Part = Part {
    alike: &[
        "HTTP/1.1 200 OK",
        "HTTP/1.0 200 OK",
        "HTTP/1.1 200 Document follows",
        "HTTP/1.0 302 Moved Temporarily\r\nLocation: next.php",
        "HTTP/1.1 404 not  found",
        "HTTP/1.1 999 Unknown",
        "HTTP/1.1 200",
        "HTTP/1.1 200 ",
    ],
    differing: &[("HTTP/1.1 200 ~", &REASON), ("HTTP/1.1  200 OK", &MALFORMED_REPLY), ("<html>", &MALFORMED_REPLY)],
};

const RAW_HEADERS: Part = Part {
    alike: &[
        "Content-Type: text/html",
        "content-type:text/html;charset=windows-874",
        "Set-Cookie: a=1\r\nSET-COOKIE: b=~  ",
        "X-Bare: 1\nX-Feed: 2",
        "X-Empty:",
        "Connection: close",
        "Connection: Keep-Alive\r\nKeep-Alive: timeout=5",
    ],
    differing: &[
        ("X-Folded: a\r\n b", &NGINX_FAILS),
        ("X-Space : a", &NGINX_FAILS),
        ("PHP Warning: in line 3", &NGINX_FAILS),
        ("X-No-Colon", &MALFORMED_HEADER),
        ("X-Control: a\x01", &MALFORMED_HEADER),
    ],
};

/// The end of the head, and the body.
const RAW_BODY: Part = Part {
    alike: &[
        "Content-Length: 6\r\n\r\n~",
        "Content-Length: 6 \n\n~",
        "Content-Length: 0\r\n\r\n",
        "Content-Length: 6\r\n\r\n~ and a stray line\r\n",
        "Content-Length: 60\r\n\r\n~",
        "X-Until: close\r\n\r\n@90000",
        "X-Until: close\r\n\r\n",
        "Transfer-Encoding: chunked\r\n\r\n6\r\n~\r\nA;note=1\r\n@10\r\n0\r\n\r\n",
        "Transfer-Encoding: Chunked\r\n\r\n0006 \r\n~\r\n0\r\nX-Sum: 1\r\n\r\n",
        "Transfer-Encoding: chunked\r\n\r\n6\r\n~\r\n",
    ],
    differing: &[
        ("Transfer-Encoding: chunked\r\n\r\n6\n~\n0\n\n", &MALFORMED_REPLY),
        ("Content-Length: none\r\n\r\n~", &MALFORMED_REPLY),
    ],
};

impl Message {
    /// `@` and a number stand for so many letters.
    fn pick(&mut self, part: &Part, rng: &mut Rng) -> Vec<u8> {
        let differing = rng.choice(part.differing).filter(|_| rng.usize(..40) < part.differing.len());
        self.listed.extend(differing.map(|(_, listed)| *listed));
        let text = differing.map_or(part.alike[rng.usize(..part.alike.len())], |(text, _)| text);
        let text = text.split_once('@').map_or(text.into(), |(start, rest)| {
            let end = rest.trim_start_matches(|it: char| it.is_ascii_digit());
            [start, &"a".repeat(rest[..rest.len() - end.len()].parse().unwrap()), end].concat()
        });
        text.split('~').map(str::as_bytes).collect::<Vec<_>>().join(&b"\xca\xd4\xb9\xa4\xe9\xd2"[..])
    }

    fn add(&mut self, part: &Part, end: &str, rng: &mut Rng) {
        let text = self.pick(part, rng);
        self.bytes.extend(text.into_iter().chain(end.bytes()));
    }

    /// Ends the head too.
    fn add_body(&mut self, rng: &mut Rng) {
        let upload = multipart("/", &[("name=note", b"hi"), ("name=file; filename=\"a.bin\"", &noise(200_000))]);
        let bodies: [(&str, &[u8]); 7] = [
            (FORM, b""),
            (FORM, b"name=a+b&cart[]=1&cart[]=%zz"),
            ("application/x-www-form-urlencoded; charset=TIS-620", b"name=\xca\xd4\xb9&note=\"<b>\"\r\n"),
            ("application/json", "{\"name\": \"ไทย\"}".as_bytes()),
            ("text/xml", b"<?xml version=\"1.0\"?>\r\n\r\n<GET / HTTP=\"1.1\"/>"),
            ("application/octet-stream", &noise(70_000)),
            (upload.header("Content-Type").unwrap(), &upload.body),
        ];
        let (kind, body) = bodies[rng.usize(..bodies.len())];
        self.bytes.extend(format!("Content-Type: {kind}\r\n").bytes());
        if rng.u8(..4) > 0 {
            return self.bytes.extend(format!("Content-Length: {}\r\n\r\n", body.len()).as_bytes().iter().chain(body));
        }
        self.bytes.extend(b"Transfer-Encoding: chunked\r\n\r\n");
        for chunk in body.chunks(body.len() / 3 + 1) {
            self.bytes.extend([format!("{:X};a=b\r\n", chunk.len()).as_bytes(), chunk, b"\r\n"].concat());
        }
        self.bytes.extend(b"0\r\n\r\n");
    }
}

/// A request, which tells `mirror.php` what to reply.
pub fn request(seed: u64) -> Message {
    let rng = &mut Rng::with_seed(seed);
    let mut request = Message::default();
    request.add(&METHOD, " ", rng);
    request.add(&PATH, "", rng);
    request.add(&QUERY, "", rng);
    request.add(&VERSION, "\r\n", rng);
    for part in &HEADERS {
        if rng.bool() {
            request.add(part, "\r\n", rng);
        }
    }
    let lines = [&STATUS, &REPLY_HEADERS].map(|part| request.pick(part, rng)).join(&b'\n');
    let size = rng.choice([0, 1, 700, 20_000, 300_000]).unwrap();
    let framing = rng.choice(["length", "pieces", "gzip"]).unwrap();
    request.bytes.extend(format!("X-Reply: {size} {framing} {}\r\n", BASE64_STANDARD.encode(lines)).bytes());
    if request.bytes.starts_with(b"P") || rng.u8(..10) == 0 {
        request.add_body(rng);
    } else {
        request.bytes.extend(b"\r\n");
    }
    request
}

pub fn raw_reply(seed: u64) -> Message {
    let rng = &mut Rng::with_seed(seed);
    let mut reply = Message::default();
    reply.add(&RAW_STATUS, "\r\nServer: old\r\n", rng);
    reply.add(&RAW_HEADERS, "\r\n", rng);
    let body = reply.pick(&RAW_BODY, rng);
    let has_chunks_in_http_1_0 = reply.bytes.starts_with(b"HTTP/1.0") && body.starts_with(b"Transfer-Encoding");
    reply.listed.extend(has_chunks_in_http_1_0.then_some(&MALFORMED_REPLY));
    reply.bytes.extend(body);
    reply
}
