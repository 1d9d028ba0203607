//! A probe, as the file describes it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;

use super::entry::seconds;
use super::{CommandLine, values};
use crate::environment::Template;
use crate::probe::{Endpoint, Url};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "Written")]
pub struct ProbeSpec {
    pub target: Target,
    pub period: Duration,
    pub timeout: Duration,
    pub failures: u16,
    pub warm_up: Duration,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Target {
    Exec(CommandLine),
    Http(Template, Option<Box<Tls>>),
    Tcp(Template),
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Tls {
    pub ca: Option<Template>,
    pub cert: Option<Template>,
    pub key: Option<Template>,
    #[serde(default)]
    insecure_skip_verify: bool,
    /// What the three paths are relative to. That can be applied only once they are expanded.
    #[serde(skip)]
    pub directory: PathBuf,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Written {
    exec: Option<CommandLine>,
    http: Option<Template>,
    tcp: Option<Template>,
    tls: Option<Box<Tls>>,
    #[serde(default = "seconds::<10>", deserialize_with = "values::interval")]
    period: Duration,
    #[serde(default = "seconds::<10>", deserialize_with = "values::interval")]
    timeout: Duration,
    #[serde(default, deserialize_with = "values::failures")]
    failures: Option<u16>,
    #[serde(default = "seconds::<300>", deserialize_with = "values::duration")]
    warm_up: Duration,
}

impl TryFrom<Written> for ProbeSpec {
    type Error = &'static str;

    fn try_from(written: Written) -> Result<Self, Self::Error> {
        let Written { exec, http, tcp, tls, period, timeout, failures, warm_up } = written;
        if let Some(tls) = &tls {
            tls.validate()?;
        }
        // What a variable will hold is not known yet, so the rest is checked at each use.
        let target = match (exec, http, tcp) {
            (None, Some(url), None) => {
                let text = url.text(&Default::default());
                let scheme = ["http://", "https://"].into_iter().find(|scheme| text.starts_with(scheme));
                let sample = url.sample().or(scheme.map(|scheme| format!("{scheme}host")));
                sample.map(|url| Url::parse(&url, tls.is_some())).transpose()?;
                Target::Http(url, tls)
            }
            _ if tls.is_some() => return Err("`tls` goes with `http` only"),
            (Some(command), None, None) => Target::Exec(command),
            (None, None, Some(address)) => {
                address.sample().map(|address| Endpoint::parse(&address)).transpose()?;
                Target::Tcp(address)
            }
            _ => return Err("a probe has exactly one of `exec`, `http` and `tcp`"),
        };
        Ok(Self { target, period, timeout, failures: failures.unwrap_or(2), warm_up })
    }
}

impl Tls {
    fn validate(&self) -> Result<(), &'static str> {
        if self.ca.is_some() == self.insecure_skip_verify {
            return Err("`tls` has either `ca` or `insecureSkipVerify: true`");
        }
        (self.cert.is_some() == self.key.is_some())
            .then_some(())
            .ok_or("`tls` has both `cert` and `key`, or neither")
    }
}

impl ProbeSpec {
    pub(super) fn anchor(&mut self, directory: &Path) {
        match &mut self.target {
            Target::Exec(command) => command.anchor(directory),
            Target::Http(_, Some(tls)) => tls.directory = directory.into(),
            Target::Http(_, None) | Target::Tcp(_) => {}
        }
    }
}
