//! A minor release of Kubernetes.

use std::fmt;
use std::str::FromStr;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Release(pub(crate) u32);

#[derive(Debug, thiserror::Error)]
#[error("use a release such as {}", Release::NEWEST)]
pub struct NoRelease;

impl Release {
    pub const OLDEST: Self = Self(33);
    pub const NEWEST: Self = Self(37);
    /// The oldest that a kube-controller-manager of the tested release can emulate.
    pub(super) const OLDEST_EMULATED: Self = Self(31);
    /// The release of the API server and the kube-controller-manager that the tests run.
    pub(super) const TESTED: Self = Self(34);

    /// The release whose behaviour stands for this one's.
    pub(super) fn nearest_known(self) -> Self {
        self.clamp(Self::OLDEST, Self::NEWEST)
    }
}

impl FromStr for Release {
    type Err = NoRelease;

    /// A distribution may put a plus after the number.
    fn from_str(text: &str) -> Result<Self, NoRelease> {
        let minor = text.strip_prefix("1.").ok_or(NoRelease)?;
        minor.trim_end_matches('+').parse().map(Self).map_err(|_| NoRelease)
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "1.{}", self.0)
    }
}
