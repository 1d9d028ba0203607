//! The ranges that one cluster range is cut into.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct CidrPool {
    pub(crate) whole: IpNet,
    /// The prefix length of a node's range.
    pub(crate) mask: u8,
}

/// The places in a pool that are taken, as spans from the first to the last, with gaps between them.
#[derive(Debug)]
pub(in crate::node) struct Taken {
    pool: CidrPool,
    spans: BTreeMap<u128, u128>,
}

fn number(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(address) => address.to_bits().into(),
        IpAddr::V6(address) => address.to_bits(),
    }
}

impl CidrPool {
    pub(super) fn size(self) -> u128 {
        1 << (self.mask - self.whole.prefix_len())
    }

    fn place_of(self, address: IpAddr) -> u128 {
        let offset = number(address) - number(self.whole.network());
        offset.checked_shr((self.whole.max_prefix_len() - self.mask).into()).unwrap_or(0)
    }

    fn range_at(self, place: u128) -> Option<IpNet> {
        let start = number(self.whole.network())
            + place.checked_shl((self.whole.max_prefix_len() - self.mask).into()).unwrap_or(0);
        let start = if self.whole.addr().is_ipv4() {
            Ipv4Addr::from_bits(start as u32).into()
        } else {
            Ipv6Addr::from_bits(start).into()
        };
        IpNet::new(start, self.mask).ok()
    }
}

impl Taken {
    /// `used` may be of any size and family, as after a change of the flags.
    pub(in crate::node) fn new(pool: CidrPool, used: impl Iterator<Item = IpNet>) -> Self {
        let inside = used.filter_map(|it| {
            if it.contains(&pool.whole) { Some(pool.whole) } else { pool.whole.contains(&it).then_some(it) }
        });
        let mut spans =
            Vec::from_iter(inside.map(|it| (pool.place_of(it.network()), pool.place_of(it.broadcast()))));
        // Two ranges are either apart or nested, so one that starts within another adds nothing but its end.
        spans.sort_unstable();
        spans.dedup_by(|next, kept| {
            let overlaps = next.0 <= kept.1;
            kept.1 = if overlaps { kept.1.max(next.1) } else { kept.1 };
            overlaps
        });
        Self { pool, spans: spans.into_iter().collect() }
    }

    pub(super) fn count(&self) -> u128 {
        self.spans.iter().map(|(first, last)| last - first + 1).sum()
    }

    /// The first free range from `cursor` on. That moves round, so that a freed range rests before it is used again.
    pub(in crate::node) fn take(&mut self, cursor: &mut u128) -> Option<IpNet> {
        let free_from = |mut place: u128| {
            while let Some((_, last)) =
                self.spans.range(..=place).next_back().filter(|(_, last)| **last >= place)
            {
                place = last + 1;
            }
            (place < self.pool.size()).then_some(place)
        };
        let place = free_from(*cursor).or_else(|| free_from(0))?;
        self.spans.insert(place, place);
        *cursor = place + 1;
        self.pool.range_at(place)
    }
}
