//! A cluster that many scenarios share, each with a Namespace and names of its own.

mod actor;
mod confine;
mod kubelet;
mod manager;
mod mirror;
mod server;
mod slot;

use parking_lot::Mutex;
use regent::sandbox::ControlPlane;
use serde_json::json;
use tempfile::TempDir;

use super::kind::Kind;
use crate::differential::manifests::{WIDGET_API, With, widget_definition};
use crate::harness::{AuditEvent, Cluster, eventually, read_audit};
pub use actor::{Actor, Mode};
pub use manager::{Program, SUCCESSOR};
pub use mirror::{Holdings, Mirror, View};
pub use server::Server;
pub use slot::Slot;

const SERVICE_RANGES: &str = "--service-cluster-ip-range=10.96.0.0/12,fd96::/112";

pub struct Stage {
    pub mirror: Mirror,
    pub server: Server,
    pub cluster: Cluster,
    /// The scenario of each step that had no effect.
    pub void_steps: Mutex<Vec<Slot>>,
    audit: TempDir,
}

pub fn gates() -> Option<&'static str> {
    std::env::var_os("REGENT_GENERATED_GATES").map(|_| crate::differential::LATER_GATES)
}

impl Stage {
    /// With the keys of `twin`, published CA bundles and signatures are equal as they stand.
    pub async fn start(twin: Option<&Cluster>) -> (Cluster, TempDir) {
        let audit = tempfile::tempdir().unwrap();
        let writes = json!({"level": "Metadata", "users": [SUCCESSOR], "verbs": ["create", "update", "patch", "delete", "deletecollection"]});
        let policy = json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"], "rules": [writes]});
        std::fs::write(audit.path().join("policy"), policy.to_string()).unwrap();
        let mut plane = ControlPlane::builder()
            .api_server_flag(SERVICE_RANGES)
            // So that pods can be created before any manager has run.
            .api_server_flag("--disable-admission-plugins=ServiceAccount,LimitRanger")
            // They are not judged, and would be a third of all writes.
            .api_server_flag("--runtime-config=/v1/events=false,events.k8s.io/v1=false")
            .api_server_flag("--enable-priority-and-fairness=false")
            .api_server_flag(format!("--audit-policy-file={}/policy", audit.path().display()))
            .api_server_flag(format!("--audit-log-path={}/log", audit.path().display()));
        if let Some(gates) = gates() {
            plane = plane.api_server_flag(gates).api_server_flag(crate::differential::LATER_APIS);
        }
        if let Some(twin) = twin {
            plane = plane.keys_of(twin);
        }
        (Cluster::unaudited(plane).await, audit)
    }

    pub async fn furnish((cluster, audit): (Cluster, TempDir), slots: usize) -> Self {
        let server = Server::new(cluster.admin());
        server
            .post("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", &widget_definition())
            .await
            .unwrap();
        for zone in ["a", "b"] {
            let node = Kind::Node.object(&format!("node-{zone}")).with(json!({
                "metadata": {"labels": {"topology.kubernetes.io/zone": zone}},
                "status": {"conditions": [{"type": "Ready", "status": "True"}], "capacity": {"cpu": "4"}},
            }));
            server.post(&Kind::Node.collection(None), &node).await.unwrap();
        }
        let info = Kind::ConfigMap.object("cluster-info").with(json!({"data": {"kubeconfig": "a"}}));
        eventually("kube-public exists", async || {
            Ok(server.post(&Kind::ConfigMap.collection(Some("kube-public")), &info).await?)
        })
        .await;
        eventually("Widgets are served", async || {
            Ok(server.get(&format!("/apis/{WIDGET_API}/widgets")).await?)
        })
        .await;
        let cluster = cluster.with_metrics_api().await;
        let mirror = Mirror::new(server.clone(), slots);
        mirror.follow().await;
        Self { mirror, server, cluster, void_steps: Mutex::default(), audit }
    }

    pub fn actor(&self, slot: Slot) -> Actor<'_> {
        Actor { stage: self, slot, last_written: None.into() }
    }

    /// The writes of [`SUCCESSOR`] that the server accepted, whether or not they changed anything.
    pub fn successors_writes(&self) -> Vec<AuditEvent> {
        let mut events = read_audit(&self.audit.path().join("log"), &mut 0, |_| true);
        events.retain(|it| it.is_work() && it.succeeded() && it.object.resource != "events");
        events
    }
}
