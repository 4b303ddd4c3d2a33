//! A stand-in name server on loopback, which a test that is [`isolated`](super::isolated) makes the system's.

use std::collections::HashMap;
use std::fs;
use std::net::{Ipv4Addr, UdpSocket};
use std::sync::Arc;

use hickory_resolver::proto::op::{Message, ResponseCode};
use hickory_resolver::proto::rr::{RData, Record, RecordType};
use parking_lot::Mutex;
use tempfile::TempDir;

use super::isolation::run;

/// What the server says of a name. Of any other, it says that there is none.
#[derive(Clone)]
pub enum DnsReply {
    /// With their TTL.
    Addresses(Vec<Ipv4Addr>, u32),
    ServerFailure,
    Silence,
}

#[derive(Default)]
struct Zone {
    replies: HashMap<String, DnsReply>,
    asked: Vec<String>,
}

pub struct NameServer {
    zone: Arc<Mutex<Zone>>,
    etc: TempDir,
}

impl NameServer {
    /// `settings` are further lines of `resolv.conf`.
    pub fn start(settings: &str) -> Self {
        let server = Self { zone: Arc::default(), etc: TempDir::new().unwrap() };
        fs::write(server.etc.path().join("resolv.conf"), format!("nameserver 127.0.0.1\n{settings}\n")).unwrap();
        server.set_hosts("");
        for file in ["resolv.conf", "hosts"] {
            run(&format!("mount --bind {} /etc/{file}", server.etc.path().join(file).display()));
        }
        server.serve("127.0.0.1")
    }

    /// A further server, which the first one's `settings` name.
    pub fn fallback(address: &str) -> Self {
        Self { zone: Arc::default(), etc: TempDir::new().unwrap() }.serve(address)
    }

    fn serve(self, address: &str) -> Self {
        let socket = UdpSocket::bind((address, 53)).unwrap();
        let zone = self.zone.clone();
        std::thread::spawn(move || {
            let mut packet = [0; 512];
            while let Ok((length, asker)) = socket.recv_from(&mut packet) {
                if let Some(reply) = zone.lock().answer(Message::from_vec(&packet[..length]).unwrap()) {
                    socket.send_to(&reply.to_vec().unwrap(), asker).unwrap();
                }
            }
        });
        self
    }

    pub fn set(&self, name: &str, reply: DnsReply) {
        self.zone.lock().replies.insert(name.into(), reply);
    }

    pub fn remove(&self, name: &str) {
        self.zone.lock().replies.remove(name);
    }

    pub fn set_hosts(&self, lines: &str) {
        fs::write(self.etc.path().join("hosts"), format!("127.0.0.1 localhost\n{lines}\n")).unwrap();
    }

    /// The names whose IPv4 addresses were asked for since the last call, in order.
    pub fn take_asked(&self) -> Vec<String> {
        std::mem::take(&mut self.zone.lock().asked)
    }
}

impl Zone {
    fn answer(&mut self, question: Message) -> Option<Message> {
        let query = question.queries[0].clone();
        let name = query.name().to_ascii().trim_end_matches('.').to_owned();
        let wants_ipv4 = query.query_type() == RecordType::A;
        self.asked.extend(wants_ipv4.then(|| name.clone()));
        let mut reply = Message::response(question.id, question.op_code);
        reply.metadata.recursion_available = true;
        match self.replies.get(&name) {
            Some(DnsReply::Addresses(addresses, ttl)) => {
                let record =
                    |&address: &Ipv4Addr| Record::from_rdata(query.name().clone(), *ttl, RData::A(address.into()));
                reply.add_answers(addresses.iter().filter(|_| wants_ipv4).map(record));
            }
            Some(DnsReply::ServerFailure) => reply.metadata.response_code = ResponseCode::ServFail,
            Some(DnsReply::Silence) => return None,
            None => reply.metadata.response_code = ResponseCode::NXDomain,
        }
        reply.add_query(query);
        Some(reply)
    }
}
