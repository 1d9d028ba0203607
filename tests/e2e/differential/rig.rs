//! The two control planes that scenarios share.

use regent::sandbox::ControlPlane;
use tokio::sync::OnceCell;

use super::manifests;
use crate::harness::{Cluster, Launch, Proxy, Replica, Shadow};

/// For both managers and the shadow.
const FLAGS: &[&str] = &[
    "--kube-api-qps=1000",
    "--kube-api-burst=1000",
    "--horizontal-pod-autoscaler-sync-period=1s",
    "--horizontal-pod-autoscaler-downscale-stabilization=2s",
];

/// Those that Regent follows, and that the tested release has too. For the API servers as well.
pub const LATER_GATES: &str = "--feature-gates=DeploymentReplicaSetTerminatingReplicas=true,\
                               HPAConfigurableTolerance=true,MaxUnavailableStatefulSet=true,\
                               ClusterTrustBundle=true,DRADeviceTaints=true,StorageVersionMigrator=true,\
                               InformerResourceVersion=true";
/// What an API server with those gates must serve.
pub const LATER_APIS: &str = "--runtime-config=certificates.k8s.io/v1alpha1,certificates.k8s.io/v1beta1,\
                              resource.k8s.io/v1alpha3,storagemigration.k8s.io/v1alpha1";

pub struct Rig {
    pub stock: Station,
    pub candidate: Station,
    /// In front of the candidate, for planting bugs.
    pub proxy: Proxy,
    /// Beside stock.
    pub shadow: Shadow,
}

pub struct Station {
    pub replica: Replica,
    pub cluster: Cluster,
}

impl Rig {
    pub async fn shared() -> &'static Self {
        static RIG: OnceCell<Rig> = OnceCell::const_new();
        let controllers = "--controllers=-nodeipam,-nodelifecycle,-taint-eviction-controller,*";
        RIG.get_or_init(|| Box::pin(Self::start("10.96.0.0/12", vec![controllers]))).await
    }

    /// It has both address families, [`LATER_GATES`], and the controllers that judge nodes.
    pub async fn secluded() -> &'static Self {
        static RIG: OnceCell<Rig> = OnceCell::const_new();
        // The simulated node reports every 10 s.
        let flags = [
            "--cluster-cidr=10.244.0.0/16,fd01::/56",
            "--node-monitor-period=1s",
            "--node-monitor-grace-period=30s",
            "--pvclaimbinder-sync-period=2s",
            "--controllers=*,bootstrapsigner,tokencleaner,selinux-warning-controller",
            LATER_GATES,
        ];
        RIG.get_or_init(|| Box::pin(Self::start("10.96.0.0/12,fd96::/112", flags.into()))).await
    }

    async fn start(services: &str, own_flags: Vec<&str>) -> Self {
        let flags = &[FLAGS, &own_flags].concat();
        let plane = || {
            let plane =
                ControlPlane::builder().api_server_flag(format!("--service-cluster-ip-range={services}"));
            if flags.contains(&LATER_GATES) {
                plane.api_server_flag(LATER_GATES).api_server_flag(LATER_APIS)
            } else {
                plane
            }
        };
        let first = prepare(Cluster::start(plane()).await).await;
        // With the same keys, published CA bundles and token headers are equal as they stand.
        let second = prepare(Cluster::start(plane().keys_of(&first)).await).await;
        let proxy = second.proxy();
        let candidate = match std::env::var("REGENT_DIFFERENTIAL").as_deref() {
            Err(_) | Ok("" | "regent") => second.regent(),
            Ok("stock") => second.stock().flag("--kube-api-content-type=application/json"),
            Ok(_) => panic!("REGENT_DIFFERENTIAL must be `regent` or `stock`"),
        };
        let (stock, candidate, shadow) = tokio::join!(
            run(first.stock(), flags),
            run(candidate.via(&proxy), flags),
            Shadow::start(&first, "200ms", flags)
        );
        Self {
            shadow,
            stock: Station { replica: stock, cluster: first },
            candidate: Station { replica: candidate, cluster: second },
            proxy,
        }
    }
}

async fn prepare(cluster: Cluster) -> Cluster {
    // Before the managers start, since stock looks for new kinds only twice a minute.
    let kubectl = cluster.kubectl("default");
    kubectl.apply(manifests::widget_definition()).await;
    crate::harness::eventually("Widgets are served", async || {
        Ok(cluster.admin().list_api_group_resources(manifests::WIDGET_API).await?)
    })
    .await;
    // One node, so that placement is the same on both sides and plays no part in scaling down.
    cluster.with_nodes(1).await.with_metrics_api().await
}

async fn run(launch: Launch<'_>, flags: &[&str]) -> Replica {
    let launch = launch.flags(flags.iter().copied()).flags([
        // A starved machine must not cost every later scenario its leader.
        "--leader-elect-lease-duration=10m",
        "--leader-elect-renew-deadline=9m",
    ]);
    let replica = launch.start().await;
    replica.leads().await;
    replica
}
