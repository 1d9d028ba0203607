//! How long work waits when the leader is alive and something around it is broken. All times are in milliseconds.

use std::net::{Ipv4Addr, TcpListener};
use std::time::Duration;

use jiff::Timestamp;
use regent::sandbox::Signal;
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::harness::{Cluster, Fault, Match, eventually, holds};
use crate::pair::{Pair, Setup};
use crate::record::{Record, milliseconds};

#[derive(Clone, Copy, Debug)]
pub enum Stall {
    /// Open connections pass nothing more, and new ones work.
    FrozenConnections,
    /// The others befall every watch of ReplicaSets, also later ones.
    FrozenWatches,
    CutWatches,
    RefusedWatches,
}

impl Stall {
    pub const ALL: [(Self, &str); 4] = [
        (Self::FrozenConnections, "open connections freeze"),
        (Self::FrozenWatches, "watches of ReplicaSets deliver nothing"),
        (Self::CutWatches, "watches of ReplicaSets end at once"),
        (Self::RefusedWatches, "watches of ReplicaSets get 403"),
    ];

    /// From the fault to a new ReplicaSet's first pod, by either replica. Infinite if none comes within `limit`.
    pub async fn provoke(self, setup: Setup<'_>, limit: Duration) -> f64 {
        let proxy = setup.cluster.proxy();
        let mut pair = Pair::led_by(setup, setup.launch().via(&proxy)).await;
        let job = pair.prepare().await;
        let mut record = Record::from_now(setup.cluster);
        let (began, watches) = (Timestamp::now(), Match::watch("/replicasets"));
        match self {
            Self::FrozenConnections => proxy.freeze_connections(),
            Self::FrozenWatches => drop(proxy.inject(watches, Fault::HoldEvents)),
            Self::CutWatches | Self::RefusedWatches => {
                let is_cut = matches!(self, Self::CutWatches);
                proxy.inject(watches, if is_cut { Fault::EmptyWatch } else { Fault::Refuse(403, None) });
                proxy.close_connections();
            }
        }
        job.ask_for(1).await;
        let first = record.until("there is a pod", |record| Some(record.pods(&job).next()?.stage_time));
        timeout(limit, first).await.map_or(f64::INFINITY, |first| milliseconds(began, first))
    }
}

/// Defines kinds whose preferred version needs a conversion webhook, which hangs for as long as the listener lives.
pub async fn hanging_kinds(cluster: &Cluster, count: u32) -> TcpListener {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let url = format!("https://{}/", listener.local_addr().unwrap());
    let webhook = json!({"clientConfig": {"url": url}, "conversionReviewVersions": ["v1"]});
    let version = |name| json!({"name": name, "served": true, "storage": name == "v1", "schema": {"openAPIV3Schema": {"type": "object"}}});
    let definition = |number| {
        json!({
            "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("kind{number}s.example.com")},
            "spec": {
                "group": "example.com", "scope": "Cluster", "versions": [version("v1"), version("v2")],
                "names": {"kind": format!("Kind{number}"), "plural": format!("kind{number}s")},
                "conversion": {"strategy": "Webhook", "webhook": webhook},
            },
        })
    };
    let kubectl = cluster.kubectl("default");
    kubectl.apply(json!({"apiVersion": "v1", "kind": "List", "items": Value::from_iter((0..count).map(definition))})).await;
    let client = cluster.admin();
    for number in 0..count {
        let object = json!({"apiVersion": "example.com/v1", "kind": format!("Kind{number}"), "metadata": {"name": "one"}});
        eventually("the kind is served", async || {
            let create = http::Request::post(format!("/apis/example.com/v1/kind{number}s"))
                .header(http::header::CONTENT_TYPE, "application/json");
            holds!(!client.request_text(create.body(object.to_string().into())?).await?.is_empty())
        })
        .await;
    }
    listener
}

/// From the takeover after SIGKILL to the successor's first pod.
pub async fn after_takeover(setup: Setup<'_>) -> f64 {
    let (mut pair, mut record) = (Pair::start(setup).await, Record::from_now(setup.cluster));
    let job = pair.prepare().await;
    let old = record.holder().await;
    pair.leader.signal(Signal::Kill);
    job.ask_for(1).await;
    let first = record.successors_first_pod(&old, &job).await;
    milliseconds(record.takeover(&old).unwrap().stage_time, first)
}
