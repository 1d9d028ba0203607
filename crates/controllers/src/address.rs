//! IP addresses as the API server accepts them in older fields: a part may have leading zeros, and is still decimal.

use std::net::IpAddr;

use ipnet::IpNet;

/// An IPv4 address in IPv6 form counts as IPv4.
pub(super) fn parse_ip(text: &str) -> Option<IpAddr> {
    without_leading_zeros(text).parse().ok().map(|address: IpAddr| address.to_canonical())
}

pub(super) fn parse_cidr(text: &str) -> Option<IpNet> {
    without_leading_zeros(text).parse().ok()
}

fn without_leading_zeros(text: &str) -> String {
    let parts = text.split_inclusive(['.', ':', '/']).map(|part| {
        let digits = part.trim_end_matches(['.', ':', '/']);
        let zeros = digits.len() - digits.trim_start_matches('0').len();
        &part[zeros.min(digits.len().saturating_sub(1))..]
    });
    parts.collect()
}

#[test]
fn leading_zeros_are_read_as_kubernetes_reads_them() {
    for (text, clean) in
        [("010.001.000.0100", "10.1.0.100"), ("::ffff:010.1.0.3", "10.1.0.3"), ("00FD00:0::2", "fd00::2")]
    {
        assert_eq!(parse_ip(text), Some(clean.parse().unwrap()));
    }
    assert_eq!(parse_cidr("010.244.01.0/024"), Some("10.244.1.0/24".parse().unwrap()));
    assert_eq!(["", "10..0.1", "0x10.0.0.1", "None"].map(parse_ip), [None; 4]);
}
