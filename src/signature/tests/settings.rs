use super::*;

fn settings(yaml: &str) -> SignatureSettings {
    crate::setting::yaml::from_str(yaml).unwrap()
}

#[test]
fn a_scheme_names_the_headers_that_it_reads() {
    for (yaml, headers, is_timed) in [
        ("{header: P, timestamp: none}", &["P"][..], false),
        ("{header: P, timestamp: t}", &["P"], true),
        ("{header: P, timestamp: time=}", &["P"], true),
        ("{header: P, timestamp: item.time}", &["P"], true),
        ("{header: P, timestamp: time, message: '{header.Id}{timestamp}{body}'}", &["P", "time", "Id"], true),
        ("{header: P, algorithm: token}", &["P"], false),
        ("{algorithm: adyen}", &[], false),
    ] {
        let scheme = scheme(yaml);
        assert_eq!((&scheme.headers().collect::<Vec<_>>()[..], scheme.is_timed()), (headers, is_timed), "{yaml}");
    }
}

#[test]
fn a_presets_timestamp_stays_while_it_is_signed() {
    for (own, stamp) in [
        ("{}", Some("1790000000")),
        ("message: '{body}{timestamp}'", Some("1790000000")),
        ("timestamp: {unit: ms}", Some("1790000000000")),
        ("message: '{body}'", None),
        ("timestamp: none", None),
    ] {
        let merged = settings(own).or(settings("{header: X-Proof, timestamp: {header: X-Time, unit: s}}"));
        let scheme = Scheme::new(merged, URL, &mut Problems::default()).unwrap();
        let request = signed(&scheme, "k", request(&[], "{}"), NOW);
        assert_eq!(request.headers.get("x-time"), stamp.map(str::as_bytes), "{own}");
    }
}

#[test]
fn a_faulty_or_useless_setting_is_reported_under_its_key() {
    for (yaml, keys) in [
        ("{header: P, message: '{timestamp}{body}'}", &["message"][..]),
        ("{header: P, separator: a}", &["separator"]),
        ("{header: P, separator: ';', prefix: 'v;'}", &["separator"]),
        (r#"{header: P, prefix: "v\n"}"#, &["prefix"]),
        ("{algorithm: token, header: P, prefix: v, key: hex}", &["key"]),
        ("{algorithm: adyen, header: P, key: hex}", &["header"]),
        ("{algorithm: midtrans, key: hex, encoding: hex}", &["key", "encoding"]),
    ] {
        let (settings, mut problems) = (settings(yaml), Problems::default());
        settings.check_use(settings.algorithm.unwrap_or_default(), &mut problems);
        Scheme::new(settings, URL, &mut problems);
        assert_eq!(problems.into_vec().into_iter().map(|problem| problem.key).collect::<Vec<_>>(), keys, "{yaml}");
    }
}
