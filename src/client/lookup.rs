//! One lookup of a name, as `/etc/hosts` and `/etc/resolv.conf` direct. Both are read each time, so a change is followed.
//!
//! The search domains are walked here. hickory's own walk asks DNS about them before it looks in `/etc/hosts`, and
//! reports only its last error, which hides whether the name is gone or DNS is away. So are the name servers: hickory
//! races them, and a public fallback may be the first to say that it knows no private name.

use std::net::IpAddr;
use std::time::{Duration, Instant};

use hickory_resolver::config::{ResolveHosts, ResolverConfig};
use hickory_resolver::lookup::Lookup;
use hickory_resolver::net::NetError;
use hickory_resolver::net::runtime::TokioRuntimeProvider;
use hickory_resolver::proto::op::Query;
use hickory_resolver::proto::rr::{Name, RecordType};
use hickory_resolver::system_conf::read_system_conf;
use hickory_resolver::{Hosts, TokioResolver};
use tokio::time::timeout;

/// Once a name has an IPv4 address, its IPv6 ones are awaited this long. Some networks drop that question.
const IPV6_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Answer {
    /// With the search domain under which it was found.
    pub name: Name,
    /// IPv4 first, and never empty.
    pub addresses: Vec<IpAddr>,
    pub ttl: Duration,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum LookupError {
    #[error("DNS knows no such name")]
    NoSuchName,
    #[error("DNS gives no answer: {0}")]
    NoAnswer(String),
}

/// `last_found` is the name of the last answer, if there was one.
pub async fn look_up(host: &str, last_found: Option<&Name>) -> Result<Answer, LookupError> {
    let name = Name::from_str_relaxed(host).map_err(|_| LookupError::NoSuchName)?;
    let hosts = Hosts::from_system().unwrap_or_default();
    let listed = [RecordType::A, RecordType::AAAA].map(|kind| Query::query(name.clone(), kind));
    if let Some(answer) = Answer::of(&name, listed.map(|query| hosts.lookup_static_host(&query))) {
        return Ok(answer);
    }

    let (config, mut options) =
        read_system_conf().map_err(|error| LookupError::NoAnswer(format!("/etc/resolv.conf: {error}")))?;
    let candidates = candidates(&name, &config, options.ndots);
    options.use_hosts_file = ResolveHosts::Never;
    options.cache_size = 0;
    // A question is repeated within its timeout anyway, and further rounds would keep the next server waiting.
    options.attempts = 0;
    let servers = config.name_servers().iter().map(|server| {
        let alone = ResolverConfig::from_parts(None, Vec::new(), vec![server.clone()]);
        TokioResolver::builder_with_config(alone, TokioRuntimeProvider::default()).with_options(options.clone()).build()
    });
    let servers = servers.collect::<Result<Vec<_>, _>>()?;
    let mut failure = LookupError::NoSuchName;
    for candidate in candidates {
        match (ask_in_turn(&servers, &candidate).await, last_found) {
            (Ok(Some(answer)), _) => return Ok(answer),
            // Under a later search domain, the name could be another server's.
            (Err(error), Some(last)) if *last == candidate => return Err(error.into()),
            (Err(error), None) => failure = error.into(),
            (Ok(None) | Err(_), _) => {}
        }
    }
    Err(failure)
}

/// The full names to ask about, in the order of resolv.conf(5).
fn candidates(name: &Name, config: &ResolverConfig, ndots: usize) -> Vec<Name> {
    let mut as_given = name.clone();
    as_given.set_fqdn(true);
    if name.is_fqdn() {
        return vec![as_given];
    }
    let domains = config.search().iter().chain(config.domain().filter(|_| config.search().is_empty()));
    let mut names: Vec<_> = domains.filter_map(|domain| name.clone().append_domain(domain).ok()).collect();
    names.insert(if usize::from(name.num_labels()) > ndots { 0 } else { names.len() }, as_given);
    names
}

/// Only the first server is believed when it says that the name has no address, since the others may know fewer names.
async fn ask_in_turn(servers: &[TokioResolver], name: &Name) -> Result<Option<Answer>, NetError> {
    let mut failure = None;
    for server in servers {
        match ask(server, name).await {
            Ok(Some(answer)) => return Ok(Some(answer)),
            Ok(None) => break,
            Err(error) => failure = failure.or(Some(error)),
        }
    }
    failure.map_or(Ok(None), Err)
}

/// None if the server says that the name has no address.
async fn ask(resolver: &TokioResolver, name: &Name) -> Result<Option<Answer>, NetError> {
    let records = |kind| async move {
        match resolver.lookup(name.clone(), kind).await {
            Err(error) if error.is_no_records_found() => Ok(None),
            found => found.map(Some),
        }
    };
    let ipv4 = records(RecordType::A).await?;
    let ipv6 = match ipv4 {
        Some(_) => timeout(IPV6_TIMEOUT, records(RecordType::AAAA)).await.ok().and_then(Result::ok).flatten(),
        None => records(RecordType::AAAA).await?,
    };
    Ok(Answer::of(name, [ipv4, ipv6]))
}

impl Answer {
    fn of(name: &Name, lookups: [Option<Lookup>; 2]) -> Option<Self> {
        let lookups = lookups.iter().flatten();
        let ttl = lookups.clone().map(Lookup::valid_until).min()?.saturating_duration_since(Instant::now());
        let addresses: Vec<_> = lookups.flat_map(Lookup::answers).filter_map(|record| record.data.ip_addr()).collect();
        (!addresses.is_empty()).then(|| Self { name: name.clone(), addresses, ttl })
    }
}

impl From<NetError> for LookupError {
    fn from(error: NetError) -> Self {
        Self::NoAnswer(error.to_string())
    }
}
