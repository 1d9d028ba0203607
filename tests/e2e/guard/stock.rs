//! kube-controller-manager under the guard, with kubeadm's flags.

use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet};
use regent::sandbox::Signal;

use crate::controllers::objects::workload;
use crate::harness::{Cluster, Fault, MANAGER_LEASE, Match, Proxy, eventually, holds};
use crate::lifecycle::{BRISK, Seat};

#[tokio::test]
async fn guarded_stock_works_as_its_own_accounts_and_commits_no_stale_write() {
    let cluster = Cluster::dedicated().await;
    cluster.install_fence().await;
    let (seat, namespace) = (Seat::named(&cluster, MANAGER_LEASE), cluster.namespace("stock").await);
    let (link, other_link) = (cluster.proxy(), cluster.proxy());
    let start = async |proxy: &Proxy| {
        let launch = cluster.stock().via(proxy).guarded(MANAGER_LEASE).await;
        let guard = seat.worker(launch, BRISK).start().await;
        guard.passes("/readyz").await;
        guard
    };
    let leader = start(&link).await;
    cluster.create::<Deployment>(&namespace, workload("web", 3)).await;
    cluster.has_pods(&namespace, 3).await;
    let creator = cluster.pod_creations(&namespace).remove(0).impersonated_user.unwrap();
    assert_eq!(creator.username, "system:serviceaccount:kube-system:replicaset-controller");
    leader.fence_is("live").await;

    let successor = start(&other_link).await;
    let delay = link.inject(Match::write("/pods"), Fault::DelayRequest);
    cluster.create::<ReplicaSet>(&namespace, workload("late", 1)).await;
    delay.hit().await;
    link.inject(Match::any().path("/leases"), Fault::Unavailable);
    assert_eq!(leader.exit_code().await, Some(3));
    cluster.has_pods(&namespace, 4).await;
    delay.release();
    let is_refused =
        async || holds!(cluster.audit_since(&mut 0, "/pods").iter().any(|it| it.is_refused_by_the_fence()));
    eventually("the fence has refused the late pod", is_refused).await;
    assert_eq!(cluster.pod_creations(&namespace).len(), 4);

    let (third_link, frozen) = (cluster.proxy(), successor);
    let last = start(&third_link).await;
    cluster.create::<ReplicaSet>(&namespace, workload("many", 200)).await;
    eventually("it is at work", async || holds!(other_link.seen(&Match::write("/pods")).len() > 5)).await;
    frozen.signal(Signal::Stop);
    last.leads().await;
    let taken = seat.writes().into_iter().find(|write| write.source() == third_link.source()).unwrap();
    frozen.signal(Signal::Continue);
    assert_eq!(frozen.exit_code().await, Some(3));
    let committed = cluster.audit().into_iter().filter(|it| it.is_work() && it.succeeded());
    assert!(committed.filter(|it| it.source() == other_link.source()).all(|it| it.received < taken.received));

    last.signal(Signal::Terminate);
    assert_eq!(last.exit_code().await, Some(0));
    assert_eq!(seat.holder().await, "");
    assert!(![leader, frozen, last].iter().any(|guard| guard.log().contains("only the local gate")));
}
