//! PrestaShop 1.6 and 1.7 with friendly URLs and several languages (`Dispatcher`, `Tools::getValue`).

use super::RouterCase;
use super::php::{self, Sent, before};

/// The module and its controller.
fn route(sent: &Sent) -> Option<(String, String)> {
    sent.front_controller()?;
    let (mut posted_module, mut module) = (sent.post("module"), sent.get("module"));
    let mut is_for_module = sent.post("fc").or(sent.get("fc")).is_some_and(|fc| clean(&fc) == "module");
    let mut controller = clean(&sent.post("controller").or(sent.get("controller")).unwrap_or_default());
    if let Some((name, pair)) = controller.clone().split_once('?')
        && let Some((key, value)) = pair.split_once('=').filter(|_| is_name(name))
    {
        controller = name.into();
        if key == "module" {
            *(if sent.get("controller").is_some() { &mut module } else { &mut posted_module }) = Some(value.into());
        }
    }
    if !is_name(&controller) {
        let uri = php::raw_url_decode(sent.target);
        let path = before(&uri, '?');
        let has_language =
            path.as_bytes().get(3) == Some(&b'/') && path[1..3].bytes().all(|it| it.is_ascii_lowercase());
        let names = path[if has_language { 3 } else { 0 }..].strip_prefix("/module/")?;
        let names: Vec<_> = names.strip_suffix('\n').unwrap_or(names).split('/').collect();
        if names.len() > 2 || !names.iter().all(|name| is_name(name)) {
            return None;
        }
        (is_for_module, module) = (true, Some(names[0].into()));
        controller = names.get(1).map(ToString::to_string).or(sent.get("controller"))?;
        let both = |at| controller[at..].strip_prefix("module-")?.rsplit_once('-');
        let mut matches = controller.char_indices().filter_map(|(at, _)| both(at));
        if let Some((first, second)) = matches.find(|(first, second)| is_name(first) && is_name(second)) {
            (module, controller) = (Some(first.into()), second.into());
        }
    }
    let module = clean(&posted_module.or(module)?);
    is_for_module.then(|| (module.to_ascii_lowercase(), controller.replace('-', "").to_ascii_lowercase()))
}

fn clean(value: &str) -> String {
    let mut pieces = value.split_inclusive(['\\', '\0']).peekable();
    let mut cleaned = String::new();
    let mut follows_escape = false;
    while let Some(piece) = pieces.next() {
        let piece = if follows_escape { piece.trim_start_matches('0') } else { piece };
        follows_escape = true;
        let is_deleted =
            piece.ends_with('\0') || piece.ends_with('\\') && pieces.peek().is_some_and(|it| it.starts_with('0'));
        cleaned += &piece[..piece.len() - usize::from(is_deleted)];
    }
    php::strip_slashes(&cleaned)
}

fn is_name(text: &str) -> bool {
    !text.is_empty() && php::keep(text, "_-") == text
}

#[test]
fn a_modules_controller() {
    for path in ["/module/pay/webhook", "/index.php?fc=module&module=pay&controller=webhook"] {
        RouterCase {
            path,
            runs_handler: |sent| route(sent) == Some(("pay".into(), "webhook".into())),
            spellings: r"/module/pay/webhook /fr/module/pay/web-hook /index.php?fc=module&module=pay&controller=webhook
                /?fc=module<<module=pay&controller=webhook /module/x/webhook<<module=pay /module/x/module-pay-webhook
                /?fc=module&module=p\00ay&controller=web%000hook /?fc=module&controller=webhook?module=pay
                /<<fc=module&controller=webhook?module=pay /module/x?controller=!module-pay-webhook",
            insertions: r"\0 \00 %000 ?a=b module-",
            pages: "/module/pay/validation?id_cart={} /fr/module/pay/return<<note={} /module/other/webhook /3-{}
                /index.php?fc=module&module=pay&controller=payment&key={} /index.php?controller=search&s={}
                /modules/pay/views/img/webhook.png /admin1/index.php?controller=AdminModules&configure=pay",
        }
        .check();
    }
}
