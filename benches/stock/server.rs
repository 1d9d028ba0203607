//! What each kind of write costs the API server, and what a standby's watch and the fence add to it.

use std::process::Command;
use std::time::Duration;

use futures::future::join_all;
use http::Method;
use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::ServiceAccount;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use regent::sandbox::{File, Process, User};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::harness::{MANAGER_LEASE, unique};
use crate::report::Grid;
use crate::rollout::{PODS_PER_DEPLOYMENT, manifest};
use crate::stage::Stage;

/// Requests at a time, each on objects of its own.
const LANES: u32 = 8;
const PODS_PER_ROUND: u32 = 1250;
const WRITER: &str = "writer";
const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";
const JSON: &str = "application/json";
const PODS: &str = "/api/v1/namespaces/default/pods";
const SETS: &str = "/apis/apps/v1/namespaces/default/replicasets";
const DEPLOYMENTS: &str = "/apis/apps/v1/namespaces/default/deployments";
const SLICES: &str = "/apis/discovery.k8s.io/v1/namespaces/default/endpointslices";
/// For a watch to open, and for a policy to take effect.
const SETTLING: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
enum Write {
    CreatePod,
    DeletePod,
    SetStatus,
    DeploymentStatus,
    Slice,
    Event,
}

const WRITES: [(Write, &str); 6] = [
    (Write::CreatePod, "Create a pod"),
    (Write::DeletePod, "Delete a pod"),
    (Write::SetStatus, "Update a ReplicaSet's status"),
    (Write::DeploymentStatus, "Update a Deployment's status"),
    (Write::Slice, "Update an EndpointSlice of 20"),
    (Write::Event, "Create an Event"),
];

const HTTP_1: &str = "--http1.1";
const HTTP_2: &str = "--http2";

#[derive(Clone, Copy)]
struct Setup {
    /// The protocol of each replica that watches.
    watchers: &'static [&'static str],
    is_stamped: bool,
    has_policy: bool,
}

const TWO: Setup = Setup { watchers: &[HTTP_1; 2], is_stamped: false, has_policy: false };
const SETUPS: [(Setup, &str); 6] = [
    (Setup { watchers: &[HTTP_1], ..TWO }, "one watch"),
    (TWO, "two watches"),
    (Setup { watchers: &[HTTP_2; 2], ..TWO }, "two on HTTP/2"),
    (Setup { is_stamped: true, ..TWO }, "two, and a stamp"),
    (Setup { has_policy: true, ..TWO }, "two, and the policy"),
    (Setup { is_stamped: true, has_policy: true, ..TWO }, "two, and both"),
];

struct Bench {
    watches: Vec<Process>,
    stage: Stage,
    client: kube::Client,
    setup: Setup,
}

/// Each set-up has a control plane, and all work at once, so that a change in the machine's speed hits them alike.
pub async fn run(writes: u32) -> String {
    let writes = writes.next_multiple_of(LANES);
    let mut benches = join_all(SETUPS.map(|(setup, _)| Bench::new(setup))).await;
    sleep(SETTLING).await;
    let mut costs = Grid::new("The server's CPU for one write (ms)");
    for (write, row) in WRITES {
        let before = Vec::from_iter(benches.iter().map(|bench| bench.stage.server_cpu()));
        join_all(benches.iter().map(|bench| bench.repeat(write, writes))).await;
        for ((bench, before), (_, column)) in benches.iter().zip(before).zip(SETUPS) {
            costs.put(row, column, (bench.stage.server_cpu() - before) * 1000. / f64::from(writes));
        }
    }
    let mut watches = benches.iter().flat_map(|bench| &bench.watches);
    assert!(watches.all(|watch| watch.exit_status().is_none()), "a watch has ended early");
    benches.truncate(1);
    format!(
        "{costs}
{}",
        benches[0].lists(10 * writes).await
    )
}

impl Bench {
    async fn new(setup: Setup) -> Self {
        let stage = Stage::new(0).await;
        if setup.has_policy {
            stage.install_fence().await;
        }
        let kubectl = stage.kubectl("default");
        kubectl
            .run(&format!("create clusterrolebinding writer --clusterrole=cluster-admin --user={WRITER}"))
            .await;
        stage.create::<ServiceAccount>("default", json!({"metadata": {"name": "default"}})).await;
        let lease = json!({"metadata": {"name": MANAGER_LEASE}, "spec": {"holderIdentity": WRITER}});
        stage.create::<Lease>("kube-system", lease).await;
        for name in (0..LANES).map(|lane| format!("web-{lane}")) {
            stage.create::<ReplicaSet>("default", manifest(&name, 0)).await;
            stage.create::<Deployment>("default", manifest(&name, 0)).await;
            stage.create::<EndpointSlice>("default", slice(&name, 0)).await;
        }
        let client = stage.client(&User::named(WRITER)).unwrap();
        let mut bench = Self { watches: Vec::new(), client, stage, setup };
        // In the forms that Regent asks for.
        for (path, form) in [(PODS, PROTOBUF), (SETS, JSON), (DEPLOYMENTS, JSON), (SLICES, JSON)] {
            for protocol in setup.watchers {
                bench.watches.push(bench.curl(protocol, &format!("{path}?watch=true"), form));
            }
        }
        bench
    }

    async fn repeat(&self, write: Write, count: u32) {
        let lanes = (0..LANES).map(async |lane| {
            for turn in 0..count / LANES {
                let (method, path, body) = write.request(&format!("web-{lane}"), turn);
                let request = http::Request::builder().method(method).uri(path);
                let mut request = request.header("content-type", JSON).header("accept", PROTOBUF);
                if self.setup.is_stamped {
                    request = request
                        .header("impersonate-user", WRITER)
                        .header("impersonate-extra-regent-lease", format!("kube-system/{MANAGER_LEASE}"))
                        .header("impersonate-extra-regent-holder", WRITER)
                        .header("impersonate-extra-regent-term", "1");
                }
                let request = request.body(body.to_string().into_bytes().into()).unwrap();
                let (head, body) = self.client.send(request).await.unwrap().into_parts();
                let body = body.collect_bytes().await.unwrap();
                assert!(head.status.is_success(), "{}", String::from_utf8_lossy(&body));
            }
        });
        join_all(lanes).await;
    }

    /// The ways to fill or check a cache of pods, in turns.
    async fn lists(&self, pods: u32) -> Grid {
        let rounds = pods.div_ceil(PODS_PER_ROUND);
        self.repeat(Write::CreatePod, pods).await;
        let stream = "watch=true&sendInitialEvents=true&resourceVersionMatch=NotOlderThan&timeoutSeconds=2";
        let metadata = format!("{PROTOBUF};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1");
        let ways = [
            ("A list", "", PROTOBUF),
            ("A streamed list", stream, PROTOBUF),
            ("A list of metadata", "", &metadata),
        ];
        let protocols = [("HTTP/1.1", HTTP_1), ("HTTP/2", HTTP_2)];
        let mut cells =
            Vec::from_iter(ways.iter().flat_map(|way| protocols.map(|protocol| (way, protocol, 0.))));
        for _ in 0..rounds {
            for ((_, query, form), (_, protocol), seconds) in &mut cells {
                let before = self.stage.server_cpu();
                let curl = self.curl(protocol, &format!("{PODS}?{query}"), form);
                assert!(curl.exited().await.success(), "{}", curl.log_tail(5));
                *seconds += self.stage.server_cpu() - before;
            }
        }
        let mut grid = Grid::new(&format!("The server's CPU to send {pods} pods (ms)"));
        for ((row, ..), (column, _), seconds) in cells {
            grid.put(row, column, seconds * 1000. / f64::from(rounds));
        }
        grid
    }

    /// curl, since it speaks both versions of HTTP.
    fn curl(&self, protocol: &str, path: &str, form: &str) -> Process {
        let (name, credentials) = (unique("curl"), self.stage.credentials(&User::named(WRITER)).unwrap());
        let identity = self.stage.directory().join(format!("{name}.pem"));
        std::fs::write(&identity, credentials.certificate + &credentials.key).unwrap();
        let mut curl = Command::new("curl");
        curl.args([
            protocol,
            "--silent",
            "--show-error",
            "--fail",
            "--noproxy",
            "*",
            "--output",
            "/dev/null",
        ]);
        curl.arg("--cacert").arg(self.stage.path(File::CaCertificate)).arg("--cert").arg(identity);
        curl.args([
            "--header",
            &format!("Accept: {form}"),
            &format!("https://{}{path}", self.stage.address()),
        ]);
        Process::spawn(curl, self.stage.directory().join(format!("{name}.log")))
            .expect("this part needs curl")
    }
}

impl Write {
    fn request(self, owner: &str, turn: u32) -> (Method, String, Value) {
        let (name, mut workload) = (format!("{owner}-{turn}"), manifest(owner, 0));
        workload["status"] = json!({"replicas": turn + 1});
        match self {
            Self::CreatePod => {
                let mut pod = workload["spec"]["template"].take();
                pod["metadata"]["name"] = name.into();
                (Method::POST, PODS.into(), pod)
            }
            Self::DeletePod => (Method::DELETE, format!("{PODS}/{name}"), json!({})),
            Self::SetStatus => (Method::PUT, format!("{SETS}/{owner}/status"), workload),
            Self::DeploymentStatus => (Method::PUT, format!("{DEPLOYMENTS}/{owner}/status"), workload),
            Self::Slice => (Method::PUT, format!("{SLICES}/{owner}"), slice(owner, turn + 1)),
            Self::Event => {
                let subject = json!({"kind": "ReplicaSet", "namespace": "default", "name": owner});
                let event = json!({"metadata": {"name": name}, "involvedObject": subject, "reason": "SuccessfulCreate", "message": "Created a pod"});
                (Method::POST, "/api/v1/namespaces/default/events".into(), event)
            }
        }
    }
}

fn slice(name: &str, turn: u32) -> Value {
    let endpoint = |number| {
        let pod = json!({"kind": "Pod", "namespace": "default", "name": format!("{name}-{number}")});
        let conditions = json!({"ready": number != turn % PODS_PER_DEPLOYMENT});
        json!({"addresses": [format!("10.244.0.{}", number + 1)], "conditions": conditions, "nodeName": "node", "targetRef": pod})
    };
    json!({"metadata": {"name": name}, "addressType": "IPv4", "endpoints": Value::from_iter((0..PODS_PER_DEPLOYMENT).map(endpoint))})
}
