//! An operator on the public API whose reconciler misbehaves on request.
//!
//! It acts on the ConfigMaps of one Namespace, by their names. It passes over flags that it does not know, so
//! that it can stand in for `regent` in the tests of election and shutdown.

use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use clap::{CommandFactory, Parser};
use k8s_openapi::api::core::v1::ConfigMap;
use regent::kube::api::{Api, Patch, ResourceExt};
use regent::{Action, Context, Controller, LogWriter, Server, Watch};
use serde_json::json;
use tracing::Level;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

#[derive(Parser)]
#[command(args_override_self = true)]
struct Flags {
    #[arg(long, default_value = "nowhere")]
    namespace: String,
    #[arg(long)]
    secure_port: u16,
    #[arg(short, long, default_value_t = 0)]
    v: u8,
    #[arg(long)]
    on_hangup: Option<Failure>,
    #[command(flatten)]
    regent: regent::Options,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Failure {
    FailTask,
    PanicTask,
    PanicMain,
}

/// One thread, so that one blocked reconcile blocks them all.
#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<ExitCode> {
    let flags = flags();
    let log = install_log(flags.v)?;
    let mut manager = flags.regent.manager("kube-controller-manager").await?;
    let maps = manager.cache(Watch::namespaced(&flags.namespace));
    manager
        .serve(Server::https(([127, 0, 0, 1], flags.secure_port).into()))
        .log_writer(&log)?
        .controller(Controller::new("drill", &maps, reconcile));
    if let Some(failure @ (Failure::FailTask | Failure::PanicTask)) = flags.on_hangup {
        let hangup = hangup();
        manager.while_leading("fragile", async move |_| {
            hangup.await;
            assert!(failure == Failure::FailTask, "on request");
            Err("on request")
        });
    }
    let fragile = async {
        if flags.on_hangup == Some(Failure::PanicMain) {
            hangup().await;
            panic!("on request");
        }
    };
    let (outcome, ()) = futures::future::join(manager.run(), fragile).await;
    let outcome = outcome.inspect_err(|error| tracing::error!("{error}"));
    log.wait_until_written();
    Ok(outcome.map_or_else(|error| error.exit_code(), |()| ExitCode::SUCCESS))
}

async fn reconcile(map: Arc<ConfigMap>, context: Context) -> anyhow::Result<Action> {
    let (name, maps) = (
        map.name_any(),
        Api::<ConfigMap>::namespaced(context.client(), &map.namespace().unwrap_or_default()),
    );
    let entry = |key| map.data.as_ref().and_then(|data| data.get(key));
    tracing::info!("reconciling {name}");
    match name.as_str() {
        "stuck" => std::future::pending().await,
        "blocking" => loop {
            std::thread::park();
        },
        "panicking" => panic!("on request"),
        _ if entry("done").is_some() => return Ok(Action::await_change()),
        "slow" => {
            while !entry("until").is_some_and(|file| Path::new(file).exists()) {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
        }
        "prolific" => {
            let child = serde_json::from_value(
                json!({"metadata": {"generateName": "child-"}, "data": {"done": ""}}),
            )?;
            let options = Default::default();
            futures::future::try_join_all((0..500).map(|_| maps.create(&options, &child))).await?;
        }
        _ => {}
    }
    maps.patch(&name, &Default::default(), &Patch::Merge(json!({"data": {"done": "yes"}}))).await?;
    // Asks to run again at once, which repeats the write unless the key waits for its cache.
    Ok(Action::requeue(Duration::ZERO))
}

#[cfg(unix)]
fn hangup() -> impl Future<Output = ()> {
    use tokio::signal::unix::{SignalKind, signal};
    let hangups = signal(SignalKind::hangup());
    async {
        if let Ok(mut hangups) = hangups {
            hangups.recv().await;
        }
    }
}

#[cfg(not(unix))]
fn hangup() -> impl Future<Output = ()> {
    std::future::pending()
}

fn flags() -> Flags {
    let command = Flags::command();
    let is_known = |argument: &String| {
        let name = argument.trim_start_matches('-').split('=').next();
        command.get_arguments().any(|known| known.get_long() == name)
    };
    let fixed = ["drill", "--health-address=127.0.0.1:0", "--leader-elect-resource-namespace=kube-system"];
    Flags::parse_from(fixed.map(String::from).into_iter().chain(std::env::args().skip(1).filter(is_known)))
}

fn install_log(verbosity: u8) -> anyhow::Result<LogWriter> {
    let log = LogWriter::new(std::io::stderr())?;
    let (writer, level) = (log.clone(), if verbosity > 2 { Level::DEBUG } else { Level::INFO });
    let ours = tracing_subscriber::filter::Targets::new().with_targets([("regent", level), ("drill", level)]);
    let format = tracing_subscriber::fmt::layer().with_ansi(false).with_writer(move || writer.clone());
    tracing_subscriber::registry().with(format).with(ours).init();
    Ok(log)
}
