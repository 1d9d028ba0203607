//! An end-to-end test compares the file syntax and the expansion with a real systemd's.

use super::*;

fn values(pairs: &[(&str, &str)]) -> Environment {
    Environment::default().with(pairs.iter().copied())
}

fn template(text: &str) -> Template {
    text.to_owned().try_into().unwrap()
}

#[test]
fn a_file_is_read_as_systemd_reads_it() {
    let cases = [
        ("A=1", "1"),
        ("  A = two  words  \n", "two  words"),
        ("A=x # no comment", "x # no comment"),
        ("A=x\"y\"", "x\"y\""),
        ("A='$B \\n' \"c\"d", "$B \\ncd"),
        ("A=\"a\\\"b\\$c\\n\"", "a\"b$c\\n"),
        ("A=\"one\ntwo\"", "one\ntwo"),
        ("A=one\\\ntwo\\ ", "onetwo "),
        ("# A=no\n; A=no\nA=", ""),
    ];
    for (text, value) in cases {
        assert_eq!(file::parse(text).assignments, [("A".into(), value.into())], "{text:?}");
    }
}

#[test]
fn lines_that_assign_nothing_are_ignored_and_counted() {
    let parsed = file::parse("A='1\n2'\nexport B=2\n\nwords\nC=3\n");
    assert_eq!((parsed.assignments.len(), parsed.ignored_lines), (2, vec![3, 5]));
}

#[test]
fn a_bare_variable_splits_and_a_braced_one_does_not() {
    let values = values(&[("A", "one 'two too' \"\" th\\ ree"), ("B", "${A}; rm")]);
    let cases: [(&str, &[&str]); 8] = [
        ("$A", &["one", "two too", "", "th ree"]),
        ("$UNSET", &[]),
        ("${UNSET}", &[""]),
        ("-x=${B}.", &["-x=${A}; rm."]),
        ("x$A", &["x$A"]),
        ("$$A$$$", &["$A$$"]),
        ("${A:-x}", &["${A:-x}"]),
        ("${A", &["${A"]),
    ];
    for (text, expected) in cases {
        assert_eq!(template(text).arguments(&values), expected, "{text}");
    }
}

#[test]
fn an_ipv6_address_gets_its_brackets_once() {
    let values = values(&[("IP", "fd00::1")]);
    for text in ["https://${IP}:1/", "https://[${IP}]:1/"] {
        assert_eq!(template(text).address(&values), "https://[fd00::1]:1/");
    }
}

#[test]
fn an_interface_counts_only_with_exactly_one_global_address() {
    let cases: [(&[&str], _); 5] = [
        (&["10.0.0.1", "169.254.0.1", "fd00::1", "fe80::1"], Some("10.0.0.1")),
        (&["fd00::1", "fe80::1"], Some("fd00::1")),
        (&["10.0.0.1", "10.0.0.2", "fd00::1"], None),
        (&["127.0.0.1", "::1"], None),
        (&[], None),
    ];
    for (addresses, expected) in cases {
        let found = node_ip::sole(addresses.iter().map(|address| address.parse().unwrap()).collect());
        assert_eq!(found.map(|address| address.to_string()).as_deref(), expected);
    }
}

#[test]
fn fuzz_files() {
    let samples = ["A=1\n# remark\n; too\n B = two words \n", "C=\"a\\\"b\n$c\"'d\ne'f\\\ng\r\nD=\n"];
    regent_fuzz::text(&samples, |text| {
        let parsed = file::parse(text);
        assert!(
            parsed.assignments.iter().all(|(name, value)| is_variable_name(name) && value.len() < text.len())
        );
        assert!(parsed.ignored_lines.last().is_none_or(|last| *last <= text.split('\n').count()));
        parsed.ignored_lines.is_empty()
    });
}
