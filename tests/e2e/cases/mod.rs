//! The checks that every controller must pass, written once. A controller brings a [`Case`] to `catalog`.
//!
//! `REGENT_CASE=job` runs only the cases of controllers whose names start so.

mod catalog;
mod interrupted;
mod shadow;
mod sweeps;

use serde_json::{Value, json};

use crate::differential::cluster_manifests::approval;
use crate::differential::{Side, World, differences};
use crate::harness::{Cluster, Launch, Replica, ensure, eventually, regents_controllers, unique};

/// A state at rest, and a change to it that the controller must act on.
pub struct Case {
    /// Or several, with spaces between them.
    pub controller: &'static str,
    /// `apiVersion` and kind of what is compared, beyond what the steps create.
    pub kinds: &'static [(&'static str, &'static str)],
    /// It ends by waiting until the manager has settled everything.
    pub setup: Vec<Step>,
    /// It must work without a manager.
    pub drift: Vec<Step>,
    /// The shadow's whole report on the drift, as `verb resource name`, then ` xN` for several, then `: ` and one
    /// line of the diff. `#` stands for any text.
    pub would: &'static [&'static str],
    /// Whether the manager has done all that the drift asks.
    pub repaired: fn(&World) -> bool,
}

/// Objects are named `Kind/name`. In any text, `{ns}` stands for the Namespace.
pub enum Step {
    Create(Value),
    Patch(&'static str, Value),
    Status(&'static str, Value),
    /// In the background, without waiting.
    Delete(&'static str),
    Approve(&'static str),
    /// All volumes, as their driver would.
    Attach,
    Until(fn(&World) -> bool),
}

async fn cases(cluster: &Cluster) -> Vec<Case> {
    let (only, mut cases) = (std::env::var("REGENT_CASE").unwrap_or_default(), Vec::new());
    for case in catalog::all() {
        if case.controller.starts_with(&only) && cluster.has_work_for(case.controller).await {
            cases.push(case);
        }
    }
    assert!(!cases.is_empty(), "REGENT_CASE={only} matches no controller");
    cases
}

#[test]
fn every_controller_has_a_case() {
    let cases = catalog::all();
    // The first two write nothing but events. The others need a server with their gates, so they are in
    // `differential::scenarios::later_controllers` and `controllers::gated`.
    let others = [
        "persistentvolume-expander",
        "selinux-warning",
        "device-taint",
        "kube-apiserver-serving",
        "podcertificaterequest",
        "storage-version",
    ];
    for controller in
        regents_controllers().into_iter().filter(|name| !others.iter().any(|it| name.starts_with(it)))
    {
        let is_covered = cases
            .iter()
            .any(|case| case.controller.split(' ').any(|it| it == controller) && !case.would.is_empty());
        assert!(is_covered || sweeps::CONTROLLERS.contains(&controller), "{controller} has no case");
    }
}

/// One case in one Namespace.
struct Plot<'a> {
    case: &'a Case,
    side: Side<'a>,
}

impl<'a> Plot<'a> {
    async fn set_up(cluster: &'a Cluster, case: &'a Case) -> Self {
        let namespace = unique(case.controller.split("-controller").next().unwrap()) + "x";
        let kinds =
            [&[("v1", "Namespace"), ("v1", "ServiceAccount"), ("v1", "ConfigMap")], case.kinds].concat();
        let mut plot = Self { case, side: Side::new(cluster, &namespace, &kinds) };
        plot.side.normalizer.erase_namespace(&namespace);
        plot.take(&[
            Step::Create(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}})),
            Step::Until(|w| w.has("ServiceAccount/default") && w.has("ConfigMap/kube-root-ca.crt")),
        ])
        .await;
        plot.take(&case.setup).await;
        plot
    }

    async fn take(&mut self, steps: &[Step]) {
        for step in steps {
            match step {
                Step::Create(manifest) => self.side.create(manifest.clone()).await,
                Step::Patch(key, patch) => self.side.patch(key, "", patch).await,
                Step::Status(key, status) => self.side.patch(key, "status", &json!({"status": status})).await,
                Step::Delete(key) => self.side.delete(key).await,
                Step::Approve(key) => self.side.patch(key, "approval", &approval("Approved")).await,
                Step::Attach => self.side.attach().await,
                Step::Until(reached) => drop(self.reaches(*reached).await),
            }
        }
    }

    async fn reaches(&mut self, reached: fn(&World) -> bool) -> World {
        eventually(&format!("{} gets there", self.side.namespace), async || {
            let world = self.side.observe().await;
            ensure!(reached(&world), "it has {}", world.outline());
            Ok(world)
        })
        .await
    }

    async fn comes_to_equal(&mut self, reference: &World, story: &str) {
        eventually(&format!("{}, {story}, ends like the reference", self.side.namespace), async || {
            let lines = differences(reference, &self.side.observe().await);
            ensure!(lines.is_empty(), "(here the reference is called stock) {lines:#?}");
            Ok(())
        })
        .await;
    }
}

/// What both managers run with. Timers are short, so that cases do not wait for them.
const FLAGS: &[&str] = &[
    "--kube-api-qps=1000",
    "--kube-api-burst=1000",
    "--leader-elect=false",
    "--horizontal-pod-autoscaler-sync-period=1s",
    "--node-monitor-period=1s",
    // At a higher rate stock retries a refused taint without a pause, and never gets to the next zone.
    "--node-eviction-rate=1",
    // The cases' nodes have no heartbeat.
    "--node-monitor-grace-period=24h",
    "--node-startup-grace-period=24h",
];

async fn manager(launch: Launch<'_>) -> Replica {
    launch.flags(FLAGS.iter().copied()).start().await
}

async fn cluster() -> Cluster {
    Cluster::dedicated().await.with_nodes(2).await.with_metrics_api().await
}
