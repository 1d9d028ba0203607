//! The flags that controllers declare, and the values that they were given.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use regent_base::flag::{Fix, Given, Kind};

use crate::FeatureSource;

/// A flag whose value is a `T`. List it in its controller's [`ControllerSpec`](crate::registry::ControllerSpec).
pub(crate) struct Flag<T> {
    info: FlagInfo,
    parse: fn(Given<'_>) -> Result<T, Fix>,
}

pub struct FlagInfo {
    pub name: &'static str,
    pub kind: Kind,
    pub default: &'static str,
    pub about: &'static str,
    /// The section and the field in which stock's `/configz` shows it.
    pub configz: Option<(&'static str, &'static str)>,
}

/// A flag of any type.
pub trait AnyFlag: Sync {
    fn info(&self) -> &FlagInfo;

    fn check(&self, given: Given<'_>) -> Result<(), Fix>;
}

#[derive(Debug, thiserror::Error)]
#[error("--{flag}: {problem}")]
pub struct FlagError {
    pub flag: &'static str,
    pub problem: String,
}

/// What the built-in controllers are configured by.
#[derive(Default)]
pub struct Settings {
    given: HashMap<&'static str, Vec<String>>,
    pub features: FeatureSource,
    /// Whether each controller acts as its own ServiceAccount.
    pub uses_accounts: bool,
    /// The certificates by which the manager trusts the API server, in DER.
    pub authorities: Vec<Vec<u8>>,
}

impl<T> Flag<T> {
    pub(crate) const fn new(
        name: &'static str,
        kind: Kind,
        default: &'static str,
        about: &'static str,
        parse: fn(Given<'_>) -> Result<T, Fix>,
    ) -> Self {
        Self { info: FlagInfo { name, kind, default, about, configz: None }, parse }
    }

    pub(crate) const fn in_configz(mut self, section: &'static str, field: &'static str) -> Self {
        self.info.configz = Some((section, field));
        self
    }

    pub(crate) fn refuse(&self, problem: impl Into<String>) -> FlagError {
        FlagError { flag: self.info.name, problem: problem.into() }
    }
}

impl Flag<NonZeroUsize> {
    pub(crate) const fn workers(name: &'static str, default: &'static str, about: &'static str) -> Self {
        Self::new(name, Kind::Int, default, about, |given| {
            given
                .int(0..=i32::MAX as usize)
                .ok()
                .and_then(NonZeroUsize::new)
                .ok_or_else(|| given.invalid(format!("use a whole number from 1 to {}", i32::MAX)))
        })
    }
}

impl Flag<Duration> {
    pub(crate) const fn duration(name: &'static str, default: &'static str, about: &'static str) -> Self {
        Self::new(name, Kind::Duration, default, about, |given| given.duration())
    }

    /// A duration above zero.
    pub(crate) const fn period(name: &'static str, default: &'static str, about: &'static str) -> Self {
        Self::new(name, Kind::Duration, default, about, |given| given.period())
    }
}

impl Flag<f64> {
    /// A number that is not negative.
    pub(crate) const fn share(name: &'static str, default: &'static str, about: &'static str) -> Self {
        Self::new(name, Kind::Float, default, about, |given| {
            Some(given.float()?)
                .filter(|share| *share >= 0.)
                .ok_or_else(|| given.invalid("use a number that is not negative"))
        })
    }
}

impl Flag<bool> {
    pub(crate) const fn switch(name: &'static str, default: &'static str, about: &'static str) -> Self {
        Self::new(name, Kind::Bool, default, about, |given| given.bool())
    }
}

impl Flag<Option<PathBuf>> {
    pub(crate) const fn path(name: &'static str, about: &'static str) -> Self {
        Self::new(name, Kind::Text, "", about, |given| Ok(given.path()))
    }
}

impl<T> AnyFlag for Flag<T> {
    fn info(&self) -> &FlagInfo {
        &self.info
    }

    fn check(&self, given: Given<'_>) -> Result<(), Fix> {
        (self.parse)(given).map(drop)
    }
}

impl Settings {
    /// Takes every value that `flag` was given, or its default.
    pub fn set(&mut self, flag: &dyn AnyFlag, given: Given<'_>) -> Result<(), Fix> {
        flag.check(given)?;
        self.given.insert(flag.info().name, given.0.to_vec());
        Ok(())
    }

    pub fn given(&self, flag: &FlagInfo) -> Given<'_> {
        Given(self.given.get(flag.name).map_or(&[], Vec::as_slice))
    }

    pub(crate) fn get<T>(&self, flag: &Flag<T>) -> Result<T, FlagError> {
        // Otherwise the command line would refuse it, and nobody would notice.
        if !crate::registry::flags().flat_map(|(_, flags)| flags).any(|it| it.info().name == flag.info.name) {
            return Err(flag.refuse("no controller's SPEC lists this flag; add it there"));
        }
        (flag.parse)(self.given(&flag.info)).map_err(|problem| flag.refuse(problem))
    }
}
