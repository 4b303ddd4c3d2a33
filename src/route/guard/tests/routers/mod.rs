//! The guard against a model of each app's router, in both directions. The models follow the apps' source, and share
//! no code with the guard.

mod codeigniter;
mod magento;
mod opencart;
mod php;
mod prestashop;
mod wordpress;

use std::collections::HashSet;

use fastrand::Rng;

use super::*;
use php::Sent;

const MUTANTS: u64 = 4000;
const PAGES: u64 = 600;

/// What servers and PHP itself treat specially.
const COMMON_INSERTIONS: &str = r"/ // /. /x/.. . + ! \ _ - 0 %00 %0a %20 %2f %2e %3f %25 %5c %3C %3E %26 %22";

/// What shoppers and API clients put in a URL or a form.
const ORDINARY_VALUES: [&str; 12] =
    ["7", "red-shirt", "a@b.test", "a..b", "50% off", "เสื้อ", "<b>", "Q&A", "99/1", "a;b", "why?", "\"index\""];

struct RouterCase {
    /// The route's `path`.
    path: &'static str,
    /// Whether the app gives a request to that handler.
    runs_handler: fn(&Sent) -> bool,
    /// Requests for the handler, separated by white space. A form follows its target after `<<`.
    spellings: &'static str,
    /// What this router treats specially, to be inserted anywhere.
    insertions: &'static str,
    /// The app's other pages. `{}` stands for an ordinary value.
    pages: &'static str,
}

impl RouterCase {
    #[track_caller]
    fn check(&self) {
        let guard = at(self.path);
        let spellings: Vec<_> = self.spellings.split_whitespace().collect();
        for spelling in &spellings {
            assert!((self.runs_handler)(&Sent::new(spelling)), "the model does not route {spelling} to the handler");
        }
        let mutants = (0..MUTANTS).map(|seed| self.mutant(&spellings, &mut Rng::with_seed(seed)));
        let requests: HashSet<_> = spellings.iter().map(ToString::to_string).chain(mutants).collect();
        let reaching: Vec<_> = requests.iter().filter(|request| (self.runs_handler)(&Sent::new(request))).collect();
        assert!(reaching.len() >= 50, "only {} requests reach the handler", reaching.len());
        let unguarded: Vec<_> = reaching.into_iter().filter(|request| verdict(&guard, request) != FIRST).collect();
        assert!(unguarded.is_empty(), "{} is not guarded against {unguarded:#?}", self.path);

        let pages: Vec<_> = self.pages.split_whitespace().collect();
        for seed in 0..PAGES {
            let page = pages[seed as usize % pages.len()].replace("{}", &ordinary_value(&mut Rng::with_seed(seed)));
            assert!(!(self.runs_handler)(&Sent::new(&page)), "the model routes {page} to the handler");
            assert_eq!(verdict(&guard, &page), Verdict::Pass, "{} takes {page}", self.path);
        }
    }

    fn mutant(&self, spellings: &[&str], rng: &mut Rng) -> String {
        let insertions: Vec<_> = [COMMON_INSERTIONS, self.insertions].iter().flat_map(|it| it.split(' ')).collect();
        let mut request = spellings[rng.usize(..spellings.len())].to_owned();
        for _ in 0..rng.usize(1..=3) {
            let start = request.find("<<").map_or(1, |at| at + 2);
            let at = rng.usize(start..request.len());
            let byte = request.as_bytes()[at];
            // Routers differ most at the edges of words.
            let edge = request[at..].find(['/', '?', '&', '=']).map_or(request.len(), |offset| at + offset);
            let insertion = insertions[rng.usize(..insertions.len())];
            match rng.u8(..8) {
                0 => request.replace_range(at..=at, &format!("%{byte:02x}")),
                1 => request.replace_range(at..=at, &char::from(byte).to_uppercase().to_string()),
                2..5 => request.insert_str(at, insertion),
                _ => request.insert_str(edge, insertion),
            }
        }
        request
    }
}

fn ordinary_value(rng: &mut Rng) -> String {
    let text: String = (0..rng.usize(1..=2)).map(|_| ORDINARY_VALUES[rng.usize(..ORDINARY_VALUES.len())]).collect();
    form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>().replace('+', "%20")
}

fn verdict(guard: &Arc<Guard>, request: &str) -> Verdict {
    let Sent { target, form } = Sent::new(request);
    let request = Request::post(target).header("content-type", URLENCODED).body(()).unwrap();
    let Some(inspection) = guard.inspect(&request, true) else { return Verdict::Pass };
    let on_head = inspection.verdict();
    BodyScanner::new(inspection, request.headers()).unwrap().map_or(on_head, |mut scan| {
        scan.read(form.as_bytes(), true).unwrap();
        scan.inspection.verdict()
    })
}

#[test]
fn a_script_that_picks_its_handler_by_a_parameter() {
    RouterCase {
        path: "/ipn.php?gw=ppay",
        runs_handler: |sent| {
            sent.script().is_some_and(|(script, _)| script == "/ipn.php")
                && sent.post("gw").or(sent.get("gw")).is_some_and(|name| name.trim().eq_ignore_ascii_case("ppay"))
        },
        spellings: "/ipn.php?gw=ppay /ipn.php/x?a=1&gw=ppay /ipn.php<<a=1&gw=ppay /ipn.php?gw=other<<gw=ppay",
        insertions: "&gw=x ;",
        pages: "/checkout.php<<gw=ppay&note={} /checkout.php?gw=ppay&q={} /?gw=ppay /cart/{}?gw=ppay /ipn.php?gw=other
            /admin/ipn.php?gw=ppay /ipn.php<<gw=ppay2&note={}",
    }
    .check();
}
