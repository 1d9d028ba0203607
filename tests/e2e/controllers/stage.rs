//! One leader for the tests that disturb nothing outside their own Namespace and nodes.

use tokio::sync::OnceCell;

use crate::differential::{Side, World};
use crate::harness::{Cluster, Replica, eventually, holds};

pub struct Stage {
    pub leader: Replica,
    pub cluster: Cluster,
}

impl Stage {
    /// With a new Namespace. Nothing there judges whether nodes are alive.
    pub async fn enter(name: &str) -> (&'static Self, Side<'static>) {
        static STAGE: OnceCell<Stage> = OnceCell::const_new();
        let start = async || {
            let cluster = Cluster::dedicated().await.with_nodes(1).await;
            let leader = cluster
                .regent()
                .flags(["--controllers=-nodelifecycle,*", "--leader-elect=false"])
                .start()
                .await;
            Self { leader, cluster }
        };
        let stage = STAGE.get_or_init(start).await;
        let namespace = stage.cluster.inhabitable(name).await;
        (stage, Side::new(&stage.cluster, &namespace, &[("v1", "Pod"), ("v1", "Event")]))
    }
}

pub async fn reaches(side: &mut Side<'_>, what: &str, is_reached: impl Fn(&World) -> bool) {
    eventually(what, async || {
        let world = side.observe().await;
        holds!(is_reached(&world), "it has {}", world.outline())
    })
    .await;
}
