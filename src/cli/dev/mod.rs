//! `regent dev`: a cluster on loopback with two replicas, for trying Regent out.

mod replica;
mod samples;

use std::convert::Infallible;
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use k8s_openapi::api::apps::v1::Deployment;
use kube::Api;
use regent_base::lifecycle::{Cause, Exit, SignalListener, Tree};
use regent_host::{Config, ConfigError, Report, StartError, Supervisor};
use regent_sandbox::{self as sandbox, ControlPlane, Nodes, Program, User};
use replica::Replica;
use samples::{SAMPLE, STUCK};
use serde_json::json;

const HELP: &str = "\
Usage: regent dev

Starts etcd, kube-apiserver, simulated nodes and two replicas on loopback, installs the fence, and rolls out a sample
Deployment. A second one is stuck, for `regent why`.
The servers come from KUBEBUILDER_ASSETS or PATH, or are installed into the user's cache. Ctrl-C stops everything.
";
const NODES: u16 = 3;
const POLL: Duration = Duration::from_millis(200);

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Sandbox(#[from] sandbox::Error),
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Supervisor(#[from] StartError),
    #[error(transparent)]
    Failed(Cause),
    #[error("cannot {0}: {1}")]
    Io(&'static str, io::Error),
    #[error("cannot {0}: {1}")]
    Api(&'static str, Box<kube::Error>),
}

/// Runs until a signal comes. The replicas run under host mode's supervisor, and stop before the servers.
pub(super) fn run(arguments: &[OsString]) -> Exit {
    match arguments {
        [] => {}
        [flag] if flag == "--help" || flag == "-h" => return super::print(HELP),
        _ => return super::complain(&"regent dev takes no arguments; see regent dev --help", Exit::Usage),
    }
    match until_signalled() {
        Ok(()) => Exit::Clean,
        Err(error) => {
            let _ = writeln!(io::stderr(), "regent dev: {error}");
            Exit::Failure
        }
    }
}

fn until_signalled() -> Result<(), Error> {
    let (tree, unfinished) = (Tree::default(), || "killing the replicas".into());
    // SIGHUP too: unlike a replica, this should not outlive its terminal.
    let hung_up = tree.clone();
    let signals =
        SignalListener::start(tree.clone(), unfinished, move || hung_up.stop(Cause::Signal("SIGHUP")));
    let _signals = signals.map_err(|error| Error::Io("handle signals", error))?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(|error| Error::Io("start the runtime", error))?;
    let outcome = runtime.block_on(demonstrate(&tree));
    // A download may still be running, and is safe to abandon.
    runtime.shutdown_background();
    outcome.inspect(|()| say("Stopped."))
}

async fn demonstrate(tree: &Tree) -> Result<(), Error> {
    let (plane, _nodes, deployments) = tokio::select! {
        _ = tree.stopping() => return Ok(()),
        cluster = start_cluster() => cluster?,
    };
    let replicas = [Replica::new("replica-a", &plane)?, Replica::new("replica-b", &plane)?];
    introduce(&plane, &replicas).await?;
    let path = configure(&plane, &replicas)?;
    let (config, load) = (Config::read(&path)?, move || Ok((Config::read(&path)?, Vec::new())));
    let supervisor =
        Supervisor::start(&config, load, Default::default(), tree.clone(), Default::default()).await?;
    let story = narrate(tree, &plane, &deployments, replicas, supervisor.reporter());
    tokio::select! {
        cause = supervisor.run(None) => match cause {
            Cause::Failed { .. } => Err(Error::Failed(cause)),
            Cause::Signal(_) | Cause::Requested => Ok(()),
        },
        never = story => match never {},
    }
}

async fn start_cluster() -> Result<(ControlPlane, Nodes, Api<Deployment>), Error> {
    say("Starting etcd and kube-apiserver on loopback...");
    let kubectl = Program::Kubectl.locate().await?;
    let plane = ControlPlane::builder().start().await?;
    let nodes = Nodes::start(&plane, NODES).await?;
    samples::install(&kubectl, &plane).await?;
    let deployments = Api::default_namespaced(plane.client(&User::admin())?);
    Ok((plane, nodes, deployments))
}

/// Each command is to work as it is pasted.
async fn introduce(plane: &ControlPlane, [first, second]: &[Replica; 2]) -> Result<(), Error> {
    let regent = std::env::current_exe().map_err(|error| Error::Io("find this program", error))?;
    let paths = [regent, Program::Kubectl.locate().await?, plane.kubeconfig(&User::admin())?];
    let [regent, kubectl, kubeconfig] =
        paths.map(|path| shlex::try_quote(&path.to_string_lossy()).unwrap_or_default().into_owned());
    let status =
        |replica: &Replica| format!("{regent} status --kubeconfig={kubeconfig} --url={}", replica.url());
    say(format!(
        "The cluster is up, with {NODES} simulated nodes and the fence. In another terminal:\n\n  \
         export KUBECONFIG={kubeconfig}\n  \
         {}\n  {}\n  \
         {regent} why --kubeconfig={kubeconfig} deployment/{STUCK}\n  \
         {kubectl} scale deployment/{SAMPLE} --replicas=20\n  \
         kill PID   # the leader's, and watch the other take over\n\n\
         Ctrl-C stops everything.\n",
        status(first),
        status(second),
    ));
    Ok(())
}

fn configure(plane: &ControlPlane, replicas: &[Replica; 2]) -> Result<PathBuf, Error> {
    let path = plane.directory().join("host.json");
    let config =
        json!({"listen": "off", "stateDir": "host", "processes": replicas.each_ref().map(|it| &it.entry)});
    std::fs::write(&path, format!("{config:#}"))
        .map_err(|error| Error::Io("write the configuration", error))?;
    Ok(path)
}

/// Tells what happens until the stop, which it starts if a server ends.
async fn narrate(
    tree: &Tree,
    plane: &ControlPlane,
    deployments: &Api<Deployment>,
    mut replicas: [Replica; 2],
    report: impl Fn() -> Report,
) -> Infallible {
    let api_server = plane.api_server();
    let mut servers = vec![("etcd", plane.etcd())];
    servers.extend(api_server.as_deref().map(|server| ("kube-apiserver", server)));
    let mut shown = String::new();
    while !tree.is_stopping() {
        for (replica, entry) in replicas.iter_mut().zip(report().processes) {
            replica.narrate(&entry).await;
        }
        if let Some((name, server)) = servers.iter().find(|(_, server)| server.exit_status().is_some()) {
            let reason = format!("its log ends with:\n{}", server.log_tail(20));
            tree.stop(Cause::Failed { component: (*name).into(), reason });
        }
        // A missed look is made up for by the next one.
        if let Ok(Ok(sample)) = tokio::time::timeout(10 * POLL, deployments.get(SAMPLE)).await {
            let line = rollout(&sample);
            if line != shown {
                say(&line);
                shown = line;
            }
        }
        tokio::time::sleep(POLL).await;
    }
    std::future::pending().await
}

fn rollout(sample: &Deployment) -> String {
    let wanted = sample.spec.as_ref().and_then(|spec| spec.replicas).unwrap_or_default();
    let available = sample.status.as_ref().and_then(|status| status.available_replicas).unwrap_or_default();
    format!("deployment/{SAMPLE}: {available} of {wanted} pods available")
}

/// Not `println!`, which panics once the reader of a pipe has gone.
fn say(line: impl AsRef<str>) {
    let _ = writeln!(io::stdout(), "{}", line.as_ref());
}
