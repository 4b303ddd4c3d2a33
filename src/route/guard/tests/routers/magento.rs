//! OpenMage 20 (`Router_Standard`) and Magento 2 (`Router\Base`, `ActionList`), with a store `thai_store` in URLs.

use super::RouterCase;
use super::php::{self, Sent};

/// The module, the controller and the action. Neither version decodes them.
fn names<'a>(sent: &Sent<'a>, store: &str) -> Option<[&'a str; 3]> {
    sent.front_controller()?;
    let path = sent.path().strip_prefix("/index.php").unwrap_or(sent.path()).trim_matches('/');
    let mut names = path.strip_prefix(store).unwrap_or(path).split('/');
    Some([(); 3].map(|()| names.next().filter(|name| !php::is_empty(name)).unwrap_or("index")))
}

/// A controller is a file, whose words begin with a capital. An action is a method, which PHP finds in any case.
fn route_1(sent: &Sent, store: &str) -> Option<String> {
    let [module, controller, action] = names(sent, store)?;
    let capitalise = |word: &str| word.get(..1).map(|first| first.to_uppercase() + &word[1..]);
    let file = controller.split('_').map(capitalise).collect::<Option<Vec<_>>>()?.join("/");
    Some(format!("{module}/{file}::{}", action.to_lowercase()))
}

/// The controller and the action make one class name.
fn route_2(sent: &Sent, store: &str) -> Option<String> {
    let [module, controller, action] = names(sent, store)?;
    let suffix = if action.eq_ignore_ascii_case("return") { "action" } else { "" };
    Some(format!("{module}/{}", format!(r"{controller}\{action}{suffix}").replace('_', r"\").to_lowercase()))
}

#[test]
fn paypal_in_openmage() {
    RouterCase {
        path: "/paypal/ipn/",
        runs_handler: |sent| route_1(sent, "thai_store/").is_some_and(|it| it == "paypal/Ipn::index"),
        spellings: "/paypal/ipn/ /index.php/paypal/Ipn/INDEX/a/b /thai_store/paypal/ipn /paypal/ipn//a/b /paypal/ipn/0",
        insertions: "/index /0",
        pages: "/paypal/express/start/ /thai_store/paypal/standard/success/?tx={} /catalogsearch/result/?q={} /{}.html",
    }
    .check();
}

#[test]
fn a_default_controller_or_action_in_openmage() {
    RouterCase {
        path: "/mybank/index/notify",
        runs_handler: |sent| route_1(sent, "default/").is_some_and(|it| it == "mybank/Index::notify"),
        spellings: "/mybank/index/notify /mybank//notify/a/b /default/mybank/0/notify",
        insertions: "/index /0",
        pages: "/mybank/ /mybank/index/redirect/order/{} /mybank/notify /mybank/other/notify",
    }
    .check();
    RouterCase {
        path: "/mybank/notify/index",
        runs_handler: |sent| route_1(sent, "default/").is_some_and(|it| it == "mybank/Notify::index"),
        spellings: "/mybank/notify/index /mybank/notify /mybank/notify//a/b /mybank/notify/0",
        insertions: "/index /0",
        pages: "/mybank/notify/thanks?order={} /mybank/",
    }
    .check();
}

#[test]
fn a_class_in_magento_2() {
    RouterCase {
        path: "/stripe/webhooks",
        runs_handler: |sent| route_2(sent, "thai_store/").is_some_and(|it| it == r"stripe/webhooks\index"),
        spellings: "/stripe/webhooks /thai_store/stripe/Webhooks/index/a/b /index.phpstripe/webhooks",
        insertions: "/index /0",
        pages: "/stripe/payment/index?id={} /thai_store/stripe/customer/cards /rest/V1/customers/{}",
    }
    .check();
    RouterCase {
        path: "/mybank/card_payment/return",
        runs_handler: |sent| route_2(sent, "default/").is_some_and(|it| it == r"mybank/card\payment\returnaction"),
        spellings: r"/mybank/card_payment/return /mybank/card\payment/return/a/b /mybank/card_payment/returnAction
            /mybank/card/payment_returnaction",
        insertions: "/index action",
        pages: "/mybank/card_payment/redirect/order/{} /mybank/card/payment",
    }
    .check();
}
