//! Shows the memory that a view saves. It caches every pod as metadata, as a view, and whole, and prints how much the
//! process grew for each. It only reads, and needs Linux for the figures.

use clap::Parser;
use k8s_openapi::api::core::v1::Pod;
use regent::view::{Interned, Meta, Metadata, View, from_slice};
use regent::{Cache, Manager, Watch};
use serde::Deserialize;

/// All that a controller which counts the pods of each node has to know.
#[derive(Deserialize)]
struct Placement {
    metadata: Meta,
    spec: Spec,
}

#[derive(Deserialize)]
struct Spec {
    /// Many pods have the same, so it is stored once.
    #[serde(default, rename = "nodeName")]
    node: Interned<str>,
}

impl View for Placement {
    fn decode(json: &[u8]) -> serde_json::Result<Self> {
        from_slice(json)
    }

    fn meta(&self) -> &Meta {
        &self.metadata
    }
}

#[derive(Parser)]
struct Flags {
    #[command(flatten)]
    regent: regent::Options,
}

fn anonymous_kibibytes() -> anyhow::Result<i64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let figure = status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.split_whitespace().next());
    Ok(figure.unwrap_or_default().parse()?)
}

/// The cache is returned, so that the next one cannot reuse its memory.
async fn measure<T: Send + Sync + 'static>(
    flags: &Flags,
    name: &str,
    declare: impl FnOnce(&mut Manager) -> Cache<T>,
) -> anyhow::Result<Cache<T>> {
    let (mut manager, before) = (flags.regent.manager("views").await?, anonymous_kibibytes()?);
    let pods = declare(manager.election(None));
    manager.run_until(pods.synced()).await?;
    println!("{name}: {} pods in {} KiB", pods.keys().len(), anonymous_kibibytes()? - before);
    Ok(pods)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let flags = Flags::parse();
    let _metadata =
        measure(&flags, "metadata", |manager| manager.view::<Metadata>(Watch::<Pod>::all())).await?;
    let views = measure(&flags, "view", |manager| manager.view::<Placement>(Watch::<Pod>::all())).await?;
    let _whole = measure(&flags, "whole", |manager| manager.cache(Watch::<Pod>::all())).await?;
    println!("{} have a node", views.list().iter().filter(|pod| !pod.spec.node.is_empty()).count());
    Ok(())
}
