//! How far a cache has got, in a form that another replica's cache can be held to.

use regent_base::lifecycle::Moment;
use serde::{Deserialize, Serialize};

use super::Version;
use crate::client::DOUBT;

/// Stored in a Lease annotation, so its fields and the digest's formula are a format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub(crate) struct CacheMark {
    /// The resourceVersion of the last change that was seen or made. Every watch gets there.
    changed: u64,
    /// The resourceVersion of the last list, which may reflect deletions that were never seen. The watch of a
    /// quiet resource never gets there, since versions count the changes of all resources.
    listed: u64,
    /// So equal content stands in for it: the wrapping sum of the objects' mixed resourceVersions.
    digest: u64,
}

impl CacheMark {
    /// One that only a watch reaches, by passing `version`.
    pub(super) fn at(version: u64) -> Self {
        Self { changed: version, listed: version, digest: 0 }
    }

    /// Takes in one object of a list.
    pub(super) fn add(&mut self, version: u64) {
        (self.changed, self.digest) = (self.changed.max(version), self.digest.wrapping_add(mix(version)));
    }

    pub(super) fn listed_at(self, version: u64) -> Self {
        Self { listed: version, ..self }
    }

    /// One that implies both. There is none unless they have the same content.
    pub(crate) fn of_both((one, other): (Self, Self)) -> Option<Self> {
        let (changed, listed) = (one.changed.max(other.changed), one.listed.max(other.listed));
        (one.digest == other.digest).then_some(Self { changed, listed, ..one })
    }
}

#[derive(Default)]
pub(super) struct Progress {
    /// The resourceVersion up to which the store is complete.
    position: u64,
    mark: CacheMark,
    doubted_until: Moment,
}

impl Progress {
    pub(super) fn position(&self) -> u64 {
        self.position
    }

    /// The version of the latest known change, unless the store has reached it.
    pub(super) fn expected(&self) -> Option<u64> {
        (self.position < self.mark.changed).then_some(self.mark.changed)
    }

    pub(super) fn advance(&mut self, version: &Version) {
        // Versions without an order cannot be waited for.
        self.position = version.number().unwrap_or(u64::MAX);
    }

    pub(super) fn listed(&mut self) {
        self.mark.listed = self.position;
    }

    /// The versions that were seen may lie in a future that a restore has undone.
    pub(super) fn forget_changes(&mut self) {
        self.mark.changed = 0;
    }

    pub(super) fn changed(&mut self, version: u64) {
        self.mark.changed = self.mark.changed.max(version);
    }

    pub(super) fn replaced(&mut self, old: Option<&Version>, new: Option<&Version>) {
        let [old, new] = [old, new].map(|version| version.and_then(Version::number));
        self.mark.digest = self.mark.digest.wrapping_sub(old.map_or(0, mix)).wrapping_add(new.map_or(0, mix));
        self.changed(new.unwrap_or(0));
    }

    /// A write may change the resource at a version that we will never learn.
    pub(super) fn doubt(&mut self) {
        self.doubted_until = Moment::now() + DOUBT;
    }

    pub(super) fn mark(&self) -> Option<CacheMark> {
        (self.position != u64::MAX && Moment::now() >= self.doubted_until).then_some(self.mark)
    }

    pub(super) fn has_reached(&self, mark: &CacheMark) -> bool {
        self.position >= mark.changed && (self.position >= mark.listed || self.mark.digest == mark.digest)
    }
}

/// The first eight bytes of the SHA-256 of the number's eight bytes, both little-endian.
fn mix(version: u64) -> u64 {
    let sum = ring::digest::digest(&ring::digest::SHA256, &version.to_le_bytes());
    u64::from_le_bytes(std::array::from_fn(|index| sum.as_ref()[index]))
}
