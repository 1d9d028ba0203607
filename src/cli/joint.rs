//! Settings of controllers that several flags make up together.

use std::collections::BTreeMap;
use std::path::PathBuf;

use ipnet::IpNet;

use super::flags::UsageError;
use crate::controllers::{Pool, Signer};

/// The bits between the prefix of an IPv6 cluster range and a node's, as in stock.
const WIDEST_IPV6_POOL: u8 = 16;

#[derive(Default)]
pub(super) struct Addressing {
    pub(super) allocates: bool,
    pub(super) ranges: Vec<IpNet>,
    pub(super) mask: Option<u8>,
    pub(super) mask_ipv4: Option<u8>,
    pub(super) mask_ipv6: Option<u8>,
}

/// Each pair is a certificate and its key.
#[derive(Default)]
pub(super) struct Signing {
    pub(super) shared: [Option<PathBuf>; 2],
    /// In the order of [`Signer::ALL`].
    pub(super) own: [[Option<PathBuf>; 2]; 4],
}

impl Addressing {
    pub(super) fn pools(&self) -> Result<Vec<Pool>, UsageError> {
        let families = Vec::from_iter(self.ranges.iter().map(|range| range.addr().is_ipv4()));
        match families[..] {
            _ if !self.allocates => return Ok(Vec::new()),
            [_] | [true, false] | [false, true] => {}
            _ => {
                return Err(UsageError::flag(
                    "cluster-cidr",
                    "--allocate-node-cidrs needs one range, or one of each family",
                ));
            }
        }
        if self.mask.is_some() && (families.len() > 1 || self.mask_ipv4.or(self.mask_ipv6).is_some()) {
            return Err(UsageError::flag(
                "node-cidr-mask-size",
                "it is for one family, and by itself; use the -ipv4 and -ipv6 flags",
            ));
        }
        let pool = |whole: &IpNet| {
            let (flag, mask, longest) = match whole {
                IpNet::V4(_) => ("node-cidr-mask-size-ipv4", self.mask_ipv4.unwrap_or(24), 32),
                IpNet::V6(_) => (
                    "node-cidr-mask-size-ipv6",
                    self.mask_ipv6.unwrap_or(64),
                    (whole.prefix_len() + WIDEST_IPV6_POOL).min(128),
                ),
            };
            let (flag, mask) = self.mask.map_or((flag, mask), |mask| ("node-cidr-mask-size", mask));
            let problem = || {
                UsageError::flag(
                    flag,
                    format!(
                        "/{mask} does not suit {whole}; use a length from {} to {longest}",
                        whole.prefix_len()
                    ),
                )
            };
            (whole.prefix_len()..=longest)
                .contains(&mask)
                .then_some(Pool { whole: *whole, mask })
                .ok_or_else(problem)
        };
        self.ranges.iter().map(pool).collect()
    }
}

impl Signing {
    pub(super) fn signers(&self) -> Result<BTreeMap<Signer, [PathBuf; 2]>, UsageError> {
        const FLAG: &str = "cluster-signing-cert-file";
        let pair = |files: &[Option<PathBuf>; 2]| match files.clone() {
            [Some(certificate), Some(key)] => Ok(Some([certificate, key])),
            [None, None] => Ok(None),
            _ => Err(UsageError::flag(
                FLAG,
                "each --cluster-signing-*-cert-file goes with its -key-file; set both",
            )),
        };
        let (shared, mut signers) = (pair(&self.shared)?, BTreeMap::new());
        for (signer, own) in Signer::ALL.into_iter().zip(&self.own) {
            match (pair(own)?, &shared) {
                (Some(_), Some(_)) => {
                    return Err(UsageError::flag(
                        FLAG,
                        "it is for all four signers; leave it out, or the flags for each",
                    ));
                }
                (own, shared) => signers.extend(own.or(shared.clone()).map(|files| (signer, files))),
            }
        }
        Ok(signers)
    }
}
