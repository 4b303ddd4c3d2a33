//! `tollhook demo`: the real sidecar between a simulated PPay and a flaky toy shop, on loopback.

mod provider;
mod shop;

use std::fs::{self, Permissions};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, ensure};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use tokio::net::TcpStream;
use tokio_util::sync::CancellationToken;

use provider::DemoProvider;
use shop::Shop;

use super::output;
use crate::config::ConfigFile;
use crate::event::{OrderStatus, State};
use crate::setting::Files;
use crate::store::{self, LaneOverview};
use crate::{admin, app};

const PATH: &str = "/webhooks/ppay";

/// The shop answers its event with 200 and pays nothing, until tollhook gives up and a person replays it.
const FAILING_ORDER: u32 = 5012;

pub async fn run() -> anyhow::Result<()> {
    let directory =
        tempfile::Builder::new().prefix("tollhook-demo-").permissions(Permissions::from_mode(0o700)).tempdir();
    let directory = directory.context("the demo needs a temporary directory; set TMPDIR to a writable one")?;
    let secret = admin::token::random()?;
    let token = admin::token::random()?;
    let (shop, shop_address) = Shop::open(&secret).await?;
    let [public, private] = free_addresses()?;
    let config = directory.path().join("tollhook.yaml");
    let text = include_str!("tollhook.yaml")
        .replace("$LISTEN", &public.to_string())
        .replace("$ADMIN", &private.to_string())
        .replace("$SHOP", &shop_address.to_string());
    for (name, text) in [("tollhook.yaml", &text), ("secret", &secret), ("token", &token)] {
        fs::write(directory.path().join(name), text)?;
    }

    // The sidecar heeds the signals, and the provider stops once it has.
    let stopped = CancellationToken::new();
    let sidecar = async {
        let _stopping = stopped.drop_guard_ref();
        app::serve(&config, false, drop).await
    };
    let mut provider = DemoProvider::new(public, &secret);
    let sending = async {
        while !stopped.is_cancelled() && TcpStream::connect(private).await.is_err() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        if !stopped.is_cancelled() {
            welcome(&admin::login_link(private, &token), public, &config)?;
            provider.run(&stopped).await;
        }
        anyhow::Ok(())
    };
    tokio::try_join!(sidecar, sending)?;
    sum_up(&provider.counts, &stored(&config).await?, &shop.counts())
}

fn welcome(console: &str, shop: SocketAddr, config: &Path) -> anyhow::Result<()> {
    let text = format!(
        "\
A simulated PPay is sending payments, duplicates, forgeries, and late and reordered events
through tollhook to a shop that often fails.

  Console:   {console}
  Shop:      http://{shop}/
  Commands:  tollhook status --config {config}

The shop will answer 200 for order {FAILING_ORDER} and leave it unpaid. tollhook asks the shop, notices,
delivers it twice more and then raises an alert. Find it in the console, and replay it.
Ctrl-C ends the demo, sums it up and removes its files.
",
        config = config.display()
    );
    output::raw(text.as_bytes())
}

/// What the sidecar left on disk.
async fn stored(config: &Path) -> anyhow::Result<LaneOverview> {
    let config = ConfigFile::read(config, Files::beside(config))?.load()?;
    let store = store::open(&config.store, config.declared_routes());
    store.opened().await?;
    let overview = store.overview().await;
    store.close().await;
    Ok(overview?.lanes.into_values().next().unwrap_or_default())
}

/// The provider, the store and the shop have each kept their own count.
fn sum_up(provider: &provider::ProviderCounts, stored: &LaneOverview, shop: &shop::ShopCounts) -> anyhow::Result<()> {
    let accepted: u64 = stored.counts.values().sum();
    let rows = [
        ("sent", provider.sent, "requests by PPay and by forgers"),
        ("  refused", provider.refused, "forged, or signed too long ago"),
        ("  absorbed", provider.duplicates, "duplicates, answered with 200"),
        ("  accepted", accepted, "events, written to disk"),
        ("    delivered", stored.count(State::Delivered), "taken by the shop"),
        ("    waiting", stored.waiting(), "a restart would deliver them"),
        ("    dead letters", stored.count(State::Dead), "kept for a person"),
        ("    discarded", stored.count(State::Discarded), "by you"),
        ("orders not paid", stored.orders(OrderStatus::NotPaid), "answered with 200, and found unpaid"),
        ("shop failures", shop.failures, "crashes, errors, lost writes and maintenance"),
        ("handled twice", shop.repeats, "only a replay does that"),
    ];
    output::line("")?;
    output::table(&[], rows.map(|(name, count, meaning)| [name.into(), count.to_string(), meaning.to_owned()]))?;
    let balanced = provider.sent == provider.refused + provider.duplicates + accepted
        && stored.count(State::Delivered) <= shop.taken;
    ensure!(balanced, "the books do not balance: the shop took {} events", shop.taken);
    output::line("The books balance: every acknowledged event is accounted for.")
}

/// As the `ppay` preset assumes.
fn signature(secret: &str, timestamp: i64, body: &[u8]) -> String {
    let mac = Hmac::<Sha256>::new_from_slice(secret.as_bytes()).expect("HMAC takes any key length");
    hex::encode(mac.chain_update(format!("{timestamp}.")).chain_update(body).finalize().into_bytes())
}

fn free_addresses() -> std::io::Result<[SocketAddr; 2]> {
    let bind = || TcpListener::bind((Ipv4Addr::LOCALHOST, 0));
    let first = bind()?;
    let second = bind()?;
    Ok([first.local_addr()?, second.local_addr()?])
}
