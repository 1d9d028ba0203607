//! An operator for a CRD of its own: each Greeting gets a ConfigMap.
//!
//! `greeter --print-crd | kubectl apply -f -`, then `greeter`. A standby on the same host needs a
//! `--health-address` of its own.

use std::sync::Arc;
use std::time::Duration;

use clap::Parser;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{Api, Patch, PatchParams};
use kube::{CustomResource, CustomResourceExt, Resource, ResourceExt};
use regent::{Action, Context, Controller, Terminal, Watch};
use serde_json::json;

#[derive(Clone, Debug, CustomResource, serde::Deserialize, serde::Serialize, schemars::JsonSchema)]
#[kube(group = "example.com", version = "v1", kind = "Greeting", namespaced)]
struct GreetingSpec {
    whom: String,
}

#[derive(Parser)]
struct Flags {
    #[arg(long)]
    print_crd: bool,
    #[arg(long, default_value = "default")]
    namespace: String,
    #[command(flatten)]
    regent: regent::Options,
}

async fn reconcile(greeting: Arc<Greeting>, context: Context) -> anyhow::Result<Action> {
    let (name, whom) = (greeting.name_any(), &greeting.spec.whom);
    if whom.is_empty() {
        return Err(Terminal::new("spec.whom is empty").into());
    }
    let owner = greeting.controller_owner_ref(&());
    let metadata = json!({"name": name, "labels": {"app": "greeter"}, "ownerReferences": [owner]});
    let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"hello": whom}});
    let maps = Api::<ConfigMap>::namespaced(context.client(), &greeting.namespace().unwrap_or_default());
    maps.patch(&name, &PatchParams::apply("greeter").force(), &Patch::Apply(map)).await?;
    context.note("Greeted", format!("Said hello to {whom}"));
    Ok(Action::await_change())
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let flags = Flags::parse();
    if flags.print_crd {
        return Ok(serde_json::to_writer(std::io::stdout(), &Greeting::crd())?);
    }
    tracing_subscriber::fmt().init();
    let mut manager = flags.regent.manager("greeter").await?;
    let greetings = manager.cache(Watch::<Greeting>::namespaced(&flags.namespace));
    let maps = manager.cache(Watch::<ConfigMap>::namespaced(&flags.namespace).label("app", "greeter"));
    manager.controller(
        Controller::new("greeter", &greetings, reconcile).owns(&maps).timeout(Duration::from_secs(30)),
    );
    Ok(manager.run().await?)
}
