//! PrestaShop's module controllers.

use memchr::memchr;
use memchr::memmem::find;

use crate::route::guard::field::Field;
use crate::route::guard::path::FoldedPath;
use crate::setting::handler_keys::{CONTROLLER, MODULE};

/// `/module/NAME/CONTROLLER` under any prefix.
pub fn fields_in_path(path: &FoldedPath, report: &mut impl FnMut(Field)) {
    if find(&path.text, MODULE).is_none() {
        return;
    }
    let rest = path.segments().skip_while(|&segment| segment != MODULE).skip(1);
    let mut report = |(key, segment)| report(Field::plain(key, segment, false));
    if path.has_dot_dot {
        rest.flat_map(|segment| [(MODULE, segment), (CONTROLLER, segment)]).for_each(&mut report);
    } else {
        [MODULE, CONTROLLER].into_iter().zip(rest).for_each(&mut report);
    }
}

/// A controller's name can bring the module with it, as `NAME?module=MODULE` or as `module-MODULE-NAME`.
pub fn fields_in_controller(value: &[u8], is_truncated: bool, report: &mut impl FnMut(Field)) {
    if is_truncated {
        report(Field::unknown(MODULE));
    }
    if let Some(pair) = memchr(b'?', value).map(|at| &value[at..])
        && let Some(at) = memchr(b'=', pair)
    {
        report(Field::plain(MODULE, &pair[at + 1..], false));
    }
    let is_foreign = |byte: &u8| !byte.is_ascii_alphanumeric() && !b"-_".contains(byte);
    let last_word = value.trim_ascii_end().rsplit(is_foreign).next().unwrap_or_default().to_ascii_lowercase();
    if let Some(both) = find(&last_word, b"module-").map(|at| &last_word[at + b"module-".len()..]) {
        let parts = both.rsplitn(2, |&byte| byte == b'-');
        [CONTROLLER, MODULE].into_iter().zip(parts).for_each(|(key, value)| report(Field::plain(key, value, false)));
    }
}

/// PrestaShop deletes a backslash or a NUL together with the zeros that follow it.
pub fn without_escaped_zeros(value: &[u8]) -> Vec<u8> {
    let mut is_deleting = false;
    let is_kept = |&byte: &u8| {
        is_deleting = matches!(byte, b'\\' | 0) || is_deleting && byte == b'0';
        !is_deleting
    };
    value.iter().copied().filter(is_kept).collect()
}
