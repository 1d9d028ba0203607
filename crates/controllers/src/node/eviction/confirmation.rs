//! Reads a node's taints from the server before its pods are evicted. One read serves all that are due together.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use regent_base::lifecycle::Moment;
use regent_runtime::Cache;
use regent_runtime::api::{Api, Error, Resource};
use regent_runtime::view::{IndexKey, Text, Version, decodable_only};

use crate::confirm;
use crate::workload::node::Node;
use crate::workload::pod::Pod;

const VALIDITY: Duration = Duration::from_secs(1);

/// By node. Its workers take turns at the inner lock.
#[derive(Default)]
pub(super) struct Confirmations(Mutex<HashMap<Text, Arc<tokio::sync::Mutex<Option<Reading>>>>>);

struct Reading {
    began: Moment,
    /// Of the cached node.
    version: Version,
    /// The pods that were there before it. A later one may have come because the taint has gone.
    pods: HashSet<Text>,
    is_same: bool,
}

impl Reading {
    fn is_recent(&self) -> bool {
        Moment::now().since(self.began) < VALIDITY
    }
}

impl Confirmations {
    /// Fails unless the server's node has the taints of the cached one.
    pub(super) async fn confirm(
        &self,
        api: &Api,
        (nodes, node): (&Resource, &Node),
        (pods, pod): (&Cache<Pod>, &Pod),
    ) -> Result<(), Error> {
        let key = &node.meta.key;
        let entry = {
            let mut all = self.0.lock();
            all.retain(|_, entry| {
                Arc::strong_count(entry) > 1
                    || entry.try_lock().is_ok_and(|it| it.as_ref().is_some_and(Reading::is_recent))
            });
            all.entry(key.name.clone()).or_default().clone()
        };
        let mut last = entry.lock().await;
        let serves = |it: &&Reading| {
            it.is_recent() && it.version == node.meta.version && it.pods.contains(&pod.meta.uid)
        };
        if let Some(reading) = last.as_ref().filter(serves) {
            return confirm::require(reading.is_same, nodes, key);
        }
        let pods = decodable_only(|| pods.find([IndexKey::OnNode(&key.name)]))
            .iter()
            .map(|pod| pod.meta.uid.clone())
            .collect();
        let began = Moment::now();
        let live = confirm::live::<Node>(api, nodes, key).await?;
        let is_same = live.is_some_and(|live| live.meta.uid == node.meta.uid && live.taints == node.taints);
        *last = Some(Reading { began, version: node.meta.version.clone(), pods, is_same });
        confirm::require(is_same, nodes, key)
    }
}
