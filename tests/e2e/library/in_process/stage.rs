//! What these tests share.

use std::future::{Ready, ready};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use k8s_openapi::api::rbac::v1::{Role, RoleBinding};
use regent::kube::Client;
use regent::kube::api::{Api, Patch, PatchParams};
use regent::sandbox::{ControlPlane, Port, Replica, User};
use regent::{Action, Election, Manager};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::OnceCell;

const RBAC: &str = "rbac.authorization.k8s.io/v1";

/// A Namespace on the shared control plane, and the story of what happens there.
#[derive(Clone)]
pub struct Stage {
    pub plane: &'static ControlPlane,
    pub name: &'static str,
    pub story: Arc<Mutex<Vec<String>>>,
}

impl Stage {
    pub async fn new(name: &'static str) -> Self {
        static PLANE: OnceCell<ControlPlane> = OnceCell::const_new();
        let plane = PLANE.get_or_init(async || ControlPlane::builder().start().await.unwrap()).await;
        let stage = Self { plane, name, story: Arc::default() };
        let namespace = serde_json::from_value(json!({"metadata": {"name": name}})).unwrap();
        Api::<Namespace>::all(stage.client()).create(&Default::default(), &namespace).await.unwrap();
        stage
    }

    pub fn client(&self) -> Client {
        self.plane.client(&User::admin()).unwrap()
    }

    pub fn maps(&self) -> Api<ConfigMap> {
        Api::namespaced(self.client(), self.name)
    }

    pub async fn create(&self, manifest: Value) {
        self.maps().create(&Default::default(), &serde_json::from_value(manifest).unwrap()).await.unwrap();
    }

    pub async fn patch(&self, name: &str, change: Value) {
        self.maps().patch(name, &Default::default(), &Patch::Merge(change)).await.unwrap();
    }

    /// Lets a user of the stage's name use these core resources in its Namespace, and hold its Lease.
    pub async fn grant(&self, resources: &[&str]) {
        let rules = json!([{"apiGroups": ["", "coordination.k8s.io"], "resources": ([resources, &["leases"]].concat()), "verbs": ["*"]}]);
        let (head, options) = (json!({"name": "operator"}), PatchParams::apply("test"));
        let role = json!({"apiVersion": RBAC, "kind": "Role", "metadata": head, "rules": rules});
        Api::<Role>::namespaced(self.client(), self.name)
            .patch("operator", &options, &Patch::Apply(role))
            .await
            .unwrap();
        let binding = json!({
            "apiVersion": RBAC, "kind": "RoleBinding", "metadata": head,
            "roleRef": {"kind": "Role", "name": "operator"}, "subjects": [{"kind": "User", "name": self.name}],
        });
        Api::<RoleBinding>::namespaced(self.client(), self.name)
            .patch("operator", &options, &Patch::Apply(binding))
            .await
            .unwrap();
        let maps =
            Api::<ConfigMap>::namespaced(self.plane.client(&User::named(self.name)).unwrap(), self.name);
        self.until(async || maps.list(&Default::default()).await.is_ok()).await;
    }

    pub fn start(&self, add: impl FnOnce(&mut Manager, Self) + Send + 'static) -> Replica {
        self.start_as(User::admin(), add)
    }

    pub fn start_as(&self, user: User, add: impl FnOnce(&mut Manager, Self) + Send + 'static) -> Replica {
        let stage = self.clone();
        Replica::start(async move {
            let mut manager = Manager::new(stage.plane.config(&user)?)?;
            manager.election(Some(Election::new(stage.name, "lease")));
            add(&mut manager, stage);
            anyhow::Ok(manager)
        })
    }

    pub fn tell(&self, line: impl Into<String>) {
        self.story.lock().unwrap().push(line.into());
    }

    /// For a reconcile that does nothing else.
    pub fn done(&self, line: impl Into<String>) -> Ready<anyhow::Result<Action>> {
        self.tell(line);
        ready(Ok(Action::await_change()))
    }

    pub fn count(&self, line: &str) -> usize {
        self.story.lock().unwrap().iter().filter(|told| *told == line).count()
    }

    pub async fn until(&self, condition: impl AsyncFn() -> bool) {
        let waiting = async {
            while !condition().await {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        };
        let outcome = tokio::time::timeout(Duration::from_secs(90), waiting).await;
        assert!(outcome.is_ok(), "it never came to that: {:?}", self.story.lock().unwrap());
    }

    pub async fn hears(&self, line: &str, times: usize) {
        self.until(async || self.count(line) >= times).await;
    }

    pub async fn holder(&self) -> String {
        let lease = Api::<Lease>::namespaced(self.client(), self.name).get("lease").await.unwrap();
        lease.spec.unwrap().holder_identity.unwrap_or_default()
    }
}

pub async fn get(port: &Port, path: &str) -> String {
    let (mut answer, request) = (String::new(), format!("GET {path} HTTP/1.0\r\n\r\n"));
    if let Ok(mut stream) = tokio::net::TcpStream::connect(port.address()).await {
        stream.write_all(request.as_bytes()).await.unwrap();
        stream.read_to_string(&mut answer).await.unwrap();
    }
    answer
}
