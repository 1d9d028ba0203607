//! The ranges that nodes get their parts of.

use ipnet::IpNet;
use regent_base::flag::{Fix, Given, Kind, invalid};

use super::pool::CidrPool;
use crate::flags::{AnyFlag, Flag, FlagError, Settings};

/// The bits between the prefix of an IPv6 cluster range and a node's, as in stock.
const WIDEST_IPV6_POOL: u8 = 16;

pub(super) const FLAGS: &[&dyn AnyFlag] =
    &[&ALLOCATES, &CLUSTER_RANGES, &SERVICE_RANGES, &MASK, &MASK_IPV4, &MASK_IPV6];
const ALLOCATES: Flag<bool> =
    Flag::switch("allocate-node-cidrs", "false", "give each node a part of --cluster-cidr");
const CLUSTER_RANGES: Flag<Vec<IpNet>> =
    Flag::new("cluster-cidr", Kind::Text, "", "the range of pods' addresses, or one for each family", ranges);
pub(super) const SERVICE_RANGES: Flag<Vec<IpNet>> = Flag::new(
    "service-cluster-ip-range",
    Kind::Text,
    "",
    "the ranges of Services, which no node gets",
    ranges,
);
const MASK: Flag<Option<u8>> = Flag::new(
    "node-cidr-mask-size",
    Kind::Int,
    "0",
    "the prefix length of a node's range, with one family",
    |given| mask(given, 128),
);
const MASK_IPV4: Flag<Option<u8>> =
    Flag::new("node-cidr-mask-size-ipv4", Kind::Int, "0", "the same, for IPv4; 0 means 24", |given| {
        mask(given, 32)
    });
const MASK_IPV6: Flag<Option<u8>> =
    Flag::new("node-cidr-mask-size-ipv6", Kind::Int, "0", "the same, for IPv6; 0 means 64", |given| {
        mask(given, 128)
    });

/// Empty if nodes are to get no ranges.
pub(super) fn pools(settings: &Settings) -> Result<Vec<CidrPool>, FlagError> {
    let ranges = settings.get(&CLUSTER_RANGES)?;
    match Vec::from_iter(ranges.iter().map(|range| range.addr().is_ipv4()))[..] {
        _ if !settings.get(&ALLOCATES)? => return Ok(Vec::new()),
        [_] | [true, false] | [false, true] => {}
        _ => {
            return Err(CLUSTER_RANGES.refuse("--allocate-node-cidrs needs one range, or one of each family"));
        }
    }
    let (common, ipv4, ipv6) = (settings.get(&MASK)?, settings.get(&MASK_IPV4)?, settings.get(&MASK_IPV6)?);
    if common.is_some() && (ranges.len() > 1 || ipv4.or(ipv6).is_some()) {
        return Err(MASK.refuse("it is for one family, and by itself; use the -ipv4 and -ipv6 flags"));
    }
    let pool = |whole: IpNet| {
        let shortest = whole.prefix_len();
        let (flag, mask, longest) = match whole {
            IpNet::V4(_) => (MASK_IPV4, ipv4.unwrap_or(24), 32),
            IpNet::V6(_) => (MASK_IPV6, ipv6.unwrap_or(64), (shortest + WIDEST_IPV6_POOL).min(128)),
        };
        let (flag, mask) = common.map_or((flag, mask), |mask| (MASK, mask));
        let problem = || {
            flag.refuse(format!("/{mask} does not suit {whole}; use a length from {shortest} to {longest}"))
        };
        (shortest..=longest).contains(&mask).then_some(CidrPool { whole, mask }).ok_or_else(problem)
    };
    ranges.into_iter().map(pool).collect()
}

/// Whether a node's pod range is one that these flags could give out.
pub fn would_allocate(settings: &Settings, range: &str) -> bool {
    let fits = |range: IpNet, pool: &CidrPool| pool.whole.contains(&range) && range.prefix_len() == pool.mask;
    range.parse().is_ok_and(|range| pools(settings).unwrap_or_default().iter().any(|pool| fits(range, pool)))
}

fn ranges(given: Given<'_>) -> Result<Vec<IpNet>, Fix> {
    let parse = |range: &str| {
        range
            .parse()
            .map(|it: IpNet| it.trunc())
            .map_err(|_| invalid(range, "use a range such as 10.244.0.0/16"))
    };
    given.text().split(',').map(str::trim).filter(|range| !range.is_empty()).map(parse).collect()
}

fn mask(given: Given<'_>, longest: u8) -> Result<Option<u8>, Fix> {
    given.int(0..=longest).map(|length| (length > 0).then_some(length))
}
