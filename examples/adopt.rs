//! An existing `kube::runtime::Controller`, unchanged, as leader-only work. It labels each ConfigMap of the
//! default Namespace that asks for it.

use std::sync::Arc;
use std::time::Duration;

use clap::Parser;
use futures::StreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{Api, Patch};
use kube::runtime::{Controller, controller::Action, watcher};
use kube::{Client, ResourceExt};

#[derive(Parser)]
struct Flags {
    /// How long each reconcile pretends to work, in milliseconds.
    #[arg(long, default_value_t = 0)]
    work: u64,
    #[command(flatten)]
    regent: regent::Options,
}

async fn reconcile(map: Arc<ConfigMap>, data: Arc<(Client, Duration)>) -> kube::Result<Action> {
    tracing::info!("adopting {}", map.name_any());
    tokio::time::sleep(data.1).await;
    let done = Patch::Merge(serde_json::json!({"metadata": {"labels": {"adopt": "done"}}}));
    Api::<ConfigMap>::default_namespaced(data.0.clone())
        .patch(&map.name_any(), &Default::default(), &done)
        .await?;
    Ok(Action::await_change())
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    tracing_subscriber::fmt().init();
    let Flags { work, regent } = Flags::parse();
    let mut manager = regent.manager("adopt").await?;
    manager.while_leading("adopt", move |task| async move {
        let (maps, asking) =
            (Api::default_namespaced(task.client()), watcher::Config::default().labels("adopt=me"));
        let data = Arc::new((task.client(), Duration::from_millis(work)));
        Controller::new(maps, asking)
            .graceful_shutdown_on(task.stopping())
            .run(reconcile, |_, _, _| Action::requeue(Duration::from_secs(5)), data)
            .for_each(async |_| ())
            .await;
        anyhow::Ok(())
    });
    Ok(manager.run().await?)
}
