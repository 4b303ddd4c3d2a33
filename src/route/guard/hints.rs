//! What a route's URL reveals about the app behind it.

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct AppHints {
    /// A REST route or a `wc-api` route of WordPress.
    pub wordpress: bool,
    /// WooCommerce's `wc-api`, which serves the home page when the plugin is off.
    pub wc_api: bool,
    /// WooCommerce's Stripe plugin, which answers 204 to an event that it drops.
    pub wc_stripe: bool,
}

impl AppHints {
    /// `path` is a route's path, with its query.
    pub fn of(path: &str) -> Self {
        let path = path.to_ascii_lowercase();
        let mut words = path.split(['/', '?', '&', '=']);
        let rest = words.clone().any(|word| word == "wp-json" || word == "rest_route");
        let handler = words.find(|&word| word == "wc-api").and_then(|_| words.next());
        Self {
            wordpress: rest || handler.is_some(),
            wc_api: handler.is_some(),
            wc_stripe: handler == Some("wc_stripe"),
        }
    }
}
