use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use super::{files, position};
use crate::support::{Shop, Tollhook, ppay, ppay_route};

fn ids(count: usize) -> Vec<String> {
    (0..count).map(|number| format!("evt_{number:03}")).collect()
}

fn overwrite(file: &Path, edit: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(file).unwrap();
    edit(&mut bytes);
    fs::write(file, bytes).unwrap();
}

#[test]
fn no_key_is_lost_with_the_index() {
    let shop = Shop::start();
    let mut hook = Tollhook::start(&shop, &ppay_route(""));
    ids(100).iter().for_each(|id| hook.accept(&ppay(id)));
    shop.wait_for(100);
    let harms: [fn(&Path); 6] = [
        |data| fs::remove_dir_all(data.join("index")).unwrap(),
        |data| overwrite(&data.join("index/db"), |bytes| bytes[..4096].fill(0)),
        |data| {
            overwrite(&data.join("index/db"), |bytes| {
                bytes.iter_mut().skip(100).step_by(50).for_each(|byte| *byte ^= 0x55)
            })
        },
        |data| overwrite(&data.join("index/db"), |bytes| bytes.truncate(3000)),
        |data| files(&data.join("index")).iter().for_each(|file| overwrite(file, |bytes| bytes.fill(0xFF))),
        |data| fs::write(data.join("index.state"), "another boot").unwrap(),
    ];
    for (round, harm) in harms.into_iter().enumerate() {
        hook.stop();
        harm(&hook.path("data"));
        hook.serve();
        ids(100).iter().for_each(|id| hook.accept(&ppay(id)));
        hook.accept(&ppay(&format!("new_{round}")));
        hook.wait_for_state(&format!("new_{round}"), "delivered");
        assert_eq!((shop.count(), hook.events(&[]).len()), (101 + round, 101 + round));
    }
}

#[test]
fn a_damaged_journal_is_named_and_repair_saves_the_rest() {
    let shop = Shop::down();
    let mut hook = Tollhook::start(&shop, &ppay_route(""));
    ids(20).iter().for_each(|id| hook.accept(&ppay(id)));
    assert!(hook.run(&["repair"]).failed().contains(&format!("process {}", hook.pid())));
    hook.stop();
    assert!(hook.run(&["repair"]).ok().contains("whole"));

    let segment = files(&hook.path("data/journal")).remove(0);
    overwrite(&segment, |bytes| {
        let body = position(bytes, r#""id":"evt_007""#).unwrap();
        bytes[body] ^= 1;
    });
    shop.resume();
    hook.serve();
    hook.assert_only_pages_pass("evt_refused");
    assert!(hook.wait_for_log("0000000001.journal").to_string().contains("tollhook repair"));
    hook.stop();

    let report = hook.run(&["repair"]).ok();
    assert!(
        report.contains("0000000001.journal") && report.contains("evt_007") && report.contains("order_evt_007"),
        "{report}"
    );
    hook.serve();
    shop.wait_for(1 + 19);
    assert_eq!(hook.events(&["--state", "dead"])[0]["reference"], "order_evt_007");
    hook.accept(&ppay("evt_007"));
    shop.wait_for(1 + 20);
    let mut delivered: Vec<_> = shop.requests().iter().filter_map(|request| request.id()).collect();
    delivered.sort();
    assert_eq!(delivered, ids(20));
}

#[test]
fn the_directory_is_private_and_a_second_process_is_refused_by_name() {
    let shop = Shop::start();
    let hook = Tollhook::start(&shop, &ppay_route(""));
    hook.accept(&ppay("evt_1"));
    assert_eq!(fs::metadata(hook.path("data")).unwrap().permissions().mode() & 0o777, 0o700);

    let second =
        Tollhook::new(&shop.url(), &format!("store: {{path: {}}}\n{}", hook.path("data").display(), ppay_route("")));
    let output = crate::support::Output::of(&mut second.command(&["serve"]));
    assert!(format!("{output:?}").contains(&format!("process {}", hook.pid())), "{output:?}");
    output.failed();
    hook.accept(&ppay("evt_2"));
}
