//! Steps that are taken on both sides, and checkpoints that compare them.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use kube::ResourceExt;
use kube::api::{ListParams, Patch};
use regent::sandbox::User;
use serde_json::{Value, json};

use super::World;
use super::diff::differences;
use super::rig::{Rig, Station};
use super::side::Side;
use crate::harness::{Auth, PATIENCE, Replica, ensure, eventually, holds, unique};

const POLL: Duration = Duration::from_millis(200);
/// How long both sides must stay equal and unchanged.
const REST: Duration = Duration::from_millis(600);
/// How long both may stay different and unchanged. Stock's longest timer in these scenarios is 8 s.
const STALEMATE: Duration = Duration::from_secs(20);
const LINES_SHOWN: usize = 15;

/// What every scenario compares.
const KINDS: &[(&str, &str)] = &[
    ("apps/v1", "Deployment"),
    ("apps/v1", "ReplicaSet"),
    ("v1", "ConfigMap"),
    ("v1", "Event"),
    ("v1", "Namespace"),
    ("v1", "Pod"),
    ("v1", "ReplicationController"),
    ("v1", "Secret"),
    ("v1", "ServiceAccount"),
];

pub struct Scenario {
    rig: &'static Rig,
    pub namespace: String,
    /// Stock, then the candidate.
    pub sides: [Side<'static>; 2],
}

impl Scenario {
    /// Makes a Namespace on both sides, and waits until pods can be created in it.
    pub async fn new(name: &str) -> Self {
        Self::on(Rig::shared().await, name).await
    }

    /// For a scenario whose objects, or the controllers that it needs, would disturb the others.
    pub async fn secluded(name: &str) -> Self {
        Self::on(Rig::secluded().await, name).await
    }

    async fn on(rig: &'static Rig, name: &str) -> Self {
        let namespace = unique(name);
        let sides =
            [&rig.stock, &rig.candidate].map(|station| Side::new(&station.cluster, &namespace, KINDS));
        let mut scenario = Self { rig, namespace: namespace.clone(), sides };
        scenario
            .create(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}))
            .await;
        scenario
            .checkpoint("new", |w| w.has("ServiceAccount/default") && w.has("ConfigMap/kube-root-ca.crt"))
            .await;
        scenario
    }

    /// Creates an object. Owner references without a UID get that of the object that they name.
    pub async fn create(&mut self, manifest: Value) {
        for side in &mut self.sides {
            side.create(manifest.clone()).await;
        }
    }

    /// Merges `patch` into the object `Kind/name`.
    pub async fn patch(&self, key: &str, patch: Value) {
        for side in &self.sides {
            side.patch(key, "", &patch).await;
        }
    }

    pub async fn delete(&self, key: &str) {
        for side in &self.sides {
            side.delete(key).await;
        }
    }

    pub async fn attach(&self) {
        for side in &self.sides {
            side.attach().await;
        }
    }

    pub async fn patch_status(&self, key: &str, status: Value) {
        for side in &self.sides {
            side.patch(key, "status", &json!({"status": status})).await;
        }
    }

    pub fn replicas(&self) -> [&Replica; 2] {
        [&self.rig.stock.replica, &self.rig.candidate.replica]
    }

    /// Also compares a kind that only a controller creates.
    pub fn comparing(mut self, api_version: &str, kind: &str) -> Self {
        self.sides.iter_mut().for_each(|side| side.also_observe(api_version, kind));
        self
    }

    /// Waits until the candidate exports each metric that stock does under `prefix`, with the same label names.
    pub async fn has_stocks_metrics(&self, prefix: &str) {
        let families = async |station: &Station| {
            let page = station.replica.get("/metrics", Auth::Certificate(User::admin())).await.unwrap().body;
            let family =
                |line: &str| line.rsplit_once(' ').unwrap().0.split('"').step_by(2).collect::<String>();
            page.lines().filter(|line| line.starts_with(prefix)).map(family).collect::<BTreeSet<_>>()
        };
        let rig = self.rig;
        let stock = families(&rig.stock).await;
        assert!(!stock.is_empty(), "stock has no metric {prefix}*");
        eventually("the candidate has stock's metrics", async || {
            let missing = &stock - &families(&rig.candidate).await;
            holds!(missing.is_empty(), "it lacks {missing:?}")
        })
        .await;
    }

    /// Merges `patch` into any `count` pods that match `selector`, which must all be alike.
    pub async fn patch_pods(&self, selector: &str, count: usize, patch: Value) {
        for api in self.sides.iter().map(|side| side.api("Pod")) {
            let pods = api.list(&ListParams::default().labels(selector)).await.unwrap().items;
            for pod in &pods[..count] {
                api.patch(&pod.name_any(), &Default::default(), &Patch::Merge(&patch)).await.unwrap();
            }
        }
    }

    /// Merges `status` into any `count` running pods that match `selector`, which must all be alike.
    pub async fn patch_running_pods(&self, selector: &str, count: usize, status: Value) {
        for side in &self.sides {
            let running = ListParams::default().labels(selector).fields("status.phase=Running");
            for pod in &side.api("Pod").list(&running).await.unwrap().items[..count] {
                side.patch(&format!("Pod/{}", pod.name_any()), "status", &json!({"status": status})).await;
            }
        }
    }

    pub async fn end_pods(&self, selector: &str, count: usize, exit_code: i32) {
        self.patch_running_pods(selector, count, Self::ended(exit_code)).await;
    }

    /// The status of a pod that ended long ago, so that no backoff is waited for.
    pub fn ended(exit_code: i32) -> Value {
        let state = json!({"terminated": {"exitCode": exit_code, "finishedAt": "2020-01-01T00:00:00Z"}});
        json!({
            "phase": if exit_code == 0 { "Succeeded" } else { "Failed" },
            "conditions": [{"type": "Ready", "status": "False"}],
            "containerStatuses": [{"name": "app", "image": "v1", "imageID": "", "ready": false, "restartCount": 0, "state": state}],
        })
    }

    /// Runs a command that must succeed and print the same on both sides, and returns what it printed.
    pub async fn kubectl(&self, command: &str) -> String {
        self.kubectl_filtered(command, |output| output).await
    }

    /// Like [`Scenario::kubectl`], for output of which only a part can be equal.
    pub async fn kubectl_filtered(&self, command: &str, filter: impl Fn(String) -> String) -> String {
        let run = async |side: &Side<'_>| filter(side.normalizer.text(&side.kubectl.run(command).await));
        let (stock, candidate) = tokio::join!(run(&self.sides[0]), run(&self.sides[1]));
        assert!(
            stock == candidate,
            "kubectl {command} printed under stock:\n{stock}\nbut here:\n{candidate}"
        );
        stock
    }

    /// Waits until `reached` holds on each side, and compares nothing. For states in which stock itself varies.
    pub async fn pass(&mut self, name: &str, reached: impl Fn(&World) -> bool) {
        for (side, who) in self.sides.iter_mut().zip(["stock", "the candidate"]) {
            eventually(&format!("{who} passes {name:?}"), async || {
                let world = side.observe().await;
                ensure!(reached(&world), "it has {}", world.outline());
                Ok(())
            })
            .await;
        }
    }

    /// Waits until both sides rest in the same state, one for which `reached` holds.
    pub async fn checkpoint(&mut self, name: &str, reached: impl Fn(&World) -> bool) {
        let rig = self.rig;
        self.agree(name, reached).await;
        eventually(&format!("the shadow agrees with stock at {name:?}"), async || {
            let summary = rig.shadow.summary().await?;
            holds!(summary.about(&self.namespace).is_empty(), "{:#?}", summary.about(&self.namespace))
        })
        .await;
    }

    async fn agree(&mut self, name: &str, reached: impl Fn(&World) -> bool) {
        let Err(mut lines) = self.compare(STALEMATE, reached).await else { return };
        if lines.len() > LINES_SHOWN {
            let more = lines.split_off(LINES_SHOWN).len();
            lines.push(format!("and {more} more"));
        }
        self.rig.candidate.replica.print_log();
        panic!("checkpoint {name:?} in {}:\n  {}\n", self.namespace, lines.join("\n  "));
    }

    /// Gives up, with the differences, once neither side has changed for `stalemate`.
    pub async fn compare(
        &mut self,
        stalemate: Duration,
        reached: impl Fn(&World) -> bool,
    ) -> Result<(), Vec<String>> {
        let start = Instant::now();
        let (mut last, mut since) = (Default::default(), start);
        loop {
            let [stock, candidate] = &mut self.sides;
            let worlds = tokio::join!(stock.observe(), candidate.observe());
            if worlds != last {
                (last, since) = (worlds, Instant::now());
            }
            let (stock, candidate) = &last;
            if stock == candidate && reached(stock) {
                if since.elapsed() >= REST {
                    return Ok(());
                }
            } else if since.elapsed() >= stalemate || start.elapsed() >= PATIENCE {
                let mut lines = differences(stock, candidate);
                if !reached(stock) {
                    lines.insert(
                        0,
                        format!("stock itself has not reached the checkpoint; it has {}", stock.outline()),
                    );
                }
                return Err(lines);
            }
            assert!(start.elapsed() < PATIENCE + stalemate, "{} never comes to rest", self.namespace);
            tokio::time::sleep(POLL).await;
        }
    }
}
