//! The flags that every operator needs.

use std::net::SocketAddr;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::time::Duration;

use clap::ArgAction;

use super::Server;
use crate::client::kubeconfig;
use crate::{Election, Error, Fencing, Manager};

/// Flags to flatten into your own, by kube-controller-manager's names where it has them. Needs the feature `clap`.
///
/// ```no_run
/// #[derive(clap::Parser)]
/// struct Flags {
///     #[command(flatten)]
///     regent: regent_runtime::Options,
/// }
///
/// # async fn start() -> Result<(), regent_runtime::Error> {
/// let manager = <Flags as clap::Parser>::parse().regent.manager("greeter").await?;
/// manager.run().await
/// # }
/// ```
#[derive(Clone, Debug, clap::Args)]
#[command(about = None, long_about = None)]
#[group(id = "regent::Options")]
pub struct Options {
    /// The API server and identity [default: $KUBECONFIG, ~/.kube/config, or the pod's own]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Requests a second for each controller [default: no limit]
    #[arg(long, value_name = "NUMBER")]
    kube_api_qps: Option<f64>,
    /// Requests that may exceed that rate at once
    #[arg(long, value_name = "NUMBER", default_value = "30")]
    kube_api_burst: NonZeroU32,
    /// Whether to work only while holding a Lease
    #[arg(long, value_name = "BOOL", default_value_t = true, action = ArgAction::Set)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    leader_elect: bool,
    /// The Lease's name [default: the operator's]
    #[arg(long, value_name = "NAME")]
    leader_elect_resource_name: Option<String>,
    /// The Lease's Namespace [default: that of the pod or the kubeconfig]
    #[arg(long, value_name = "NAME")]
    leader_elect_resource_namespace: Option<String>,
    /// How long a standby waits for a silent leader
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = duration)]
    leader_elect_lease_duration: Duration,
    /// How long a leader goes on without a successful renewal
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = duration)]
    leader_elect_renew_deadline: Duration,
    /// How often it renews
    #[arg(long, value_name = "DURATION", default_value = "2s", value_parser = duration)]
    leader_elect_retry_period: Duration,
    /// Replace a leader that has been silent for this long, such as 2s; it pauses its writes before then
    #[arg(long, value_name = "DURATION", default_value = "0", value_parser = duration)]
    takeover_after: Duration,
    /// Whether the API server is to refuse a deposed leader: auto, required or off
    #[arg(long, value_name = "MODE", default_value = "auto", value_parser = fencing)]
    fencing: Fencing,
    /// How long a stop waits for work under way
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = duration)]
    controller_shutdown_timeout: Duration,
    /// Where to serve health and metrics over plain HTTP; port 0 for nowhere
    #[arg(long, value_name = "ADDRESS:PORT", default_value = "0.0.0.0:8080")]
    health_address: SocketAddr,
}

impl Options {
    /// A manager as the flags describe it. `name` is that of the Lease, unless a flag gives another.
    pub async fn manager(&self, name: &str) -> Result<Manager, Error> {
        let config = self.config().map_err(|problem| Error::usage(format!("--kubeconfig: {problem}")))?;
        let namespace = self.leader_elect_resource_namespace.as_ref().unwrap_or(&config.default_namespace);
        let election = Election::new(namespace, self.leader_elect_resource_name.as_deref().unwrap_or(name))
            .timing(
                self.leader_elect_lease_duration,
                self.leader_elect_renew_deadline,
                self.leader_elect_retry_period,
            )
            .takeover_after(self.takeover_after)
            .fencing(self.fencing);
        if !self.leader_elect && self.fencing == Fencing::Required {
            return Err(Error::usage(
                "--fencing: there is no fence without a Lease; use auto, or set --leader-elect",
            ));
        }
        let mut manager = Manager::new(config)?;
        manager
            .component(name)
            .election(self.leader_elect.then_some(election))
            .shutdown_timeout(self.controller_shutdown_timeout)
            .rate_limit(self.kube_api_qps.unwrap_or_default(), self.kube_api_burst)
            .serve(Server::http(self.health_address));
        Ok(manager)
    }

    fn config(&self) -> Result<kube::Config, String> {
        match &self.kubeconfig {
            Some(path) => kubeconfig::load(path, None)
                .map_err(|error| format!("cannot use {}: {error}; name a valid file", path.display())),
            None => kubeconfig::load_personal(None, None).or_else(|error| {
                let problem = format!("not set, not in a pod, and the default one is unusable: {error}");
                kube::Config::incluster().map_err(|_| format!("{problem}; name a file"))
            }),
        }
    }
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    regent_base::duration::parse(text).ok_or("use a duration with units, such as 500ms or 1h30m")
}

fn fencing(text: &str) -> Result<Fencing, &'static str> {
    match text {
        "auto" => Ok(Fencing::Auto),
        "required" => Ok(Fencing::Required),
        "off" => Ok(Fencing::Off),
        _ => Err("use auto, required or off"),
    }
}
