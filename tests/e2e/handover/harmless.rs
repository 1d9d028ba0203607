//! The fence refuses nobody else, never locks the rightful leader out, and grants no new power.

use k8s_openapi::api::core::v1::ConfigMap;
use regent::sandbox::{Signal, User};
use regent::{Election, FenceManifest};
use serde_json::json;

use super::regent;
use crate::harness::{Cluster, Replica, eventually, holds};
use crate::lifecycle::{BRISK, Seat};

async fn others_can_write(cluster: &Cluster) {
    let namespace = cluster.namespace("bystander").await;
    cluster.create::<ConfigMap>(&namespace, json!({"metadata": {"name": "mine"}})).await;
    cluster.kubectl(&namespace).run("delete configmap/mine").await;
}

async fn replace(cluster: &Cluster, leader: Replica) -> Replica {
    leader.signal(Signal::Terminate);
    assert_eq!(leader.exit_code().await, Some(0));
    cluster.regent().start().await
}

#[tokio::test]
async fn a_missing_lease_a_reinstalled_policy_and_a_restarted_server_lock_nobody_out() {
    let cluster = Cluster::dedicated().await;
    let seat = cluster.stocks_seat();
    cluster.install_fence().await;
    let leader = cluster.regent().start().await;
    leader.fence_is("live").await;

    seat.api().delete(&seat.name, &Default::default()).await.unwrap();
    assert_eq!(leader.exit_code().await, Some(3));
    others_can_write(&cluster).await;
    let leader = cluster.regent().start().await;
    leader.fence_is("live").await;
    assert!(cluster.gets_a_pod().await);

    // The server's copy of the Lease now stays as it is, naming a holder that is about to leave.
    cluster.remove_fence().await;
    leader.fence_is("absent").await;
    cluster.install_fence().await;
    let leader = replace(&cluster, leader).await;
    assert!(leader.logged("the fence is not enforced").await.contains("restart the API servers"));
    assert!(cluster.gets_a_pod().await);
    others_can_write(&cluster).await;

    let patient = seat.worker(cluster.regent(), [120, 100, 1]);
    leader.signal(Signal::Terminate);
    leader.exit_code().await;
    let leader = patient.start().await;
    leader.leads().await;
    cluster.stop_api_server().await.unwrap();
    cluster.start_api_server().await.unwrap();
    others_can_write(&cluster).await;
    assert!(cluster.gets_a_pod().await);
    leader.fence_is("live").await;
}

#[tokio::test]
async fn fences_for_other_leases_and_identities_keep_to_their_own() {
    let cluster = Cluster::dedicated().await;
    let kubectl = cluster.kubectl("kube-system");
    cluster.install_fence().await;
    let first = cluster.regent().flag("--controllers=replicaset").start().await;

    // A user in a group, with a name that YAML must not interpret, by the command.
    let user = User::named("o'brien: #1").in_group("operators");
    kubectl.run("create rolebinding operators --role=system::leader-locking-kube-controller-manager --group=operators").await;
    kubectl.run("create clusterrolebinding as-stock --clusterrole=system:kube-controller-manager --group=operators").await;
    let printed = regent(&[
        "fence",
        "manifest",
        "--lease=kube-system/second",
        "--user=o'brien: #1",
        "--group=operators",
    ])
    .await;
    kubectl.apply(String::from_utf8(printed.stdout).unwrap()).await;
    let own_identity =
        cluster.regent().flags(["--controllers=serviceaccount", "--use-service-account-credentials=false"]);
    let second = Seat::named(&cluster, "second")
        .worker(own_identity, BRISK)
        .flag(format!("--kubeconfig={}", cluster.kubeconfig(&user).unwrap().display()));
    let second = second.start().await;

    // A ServiceAccount, by the library.
    let account = "system:serviceaccount:kube-system:third";
    kubectl.run("create rolebinding third --role=system::leader-locking-kube-controller-manager --serviceaccount=kube-system:third").await;
    kubectl.apply(FenceManifest::new(&Election::new("kube-system", "third"), account)).await;
    let kubeconfig = cluster.kubeconfig(&User::named(account)).unwrap();
    let third = Seat::named(&cluster, "third")
        .regent(BRISK)
        .flag(format!("--kubeconfig={}", kubeconfig.display()))
        .start()
        .await;

    for replica in [&first, &second, &third] {
        replica.fence_is("live").await;
    }
    third.signal(Signal::Terminate);
    assert_eq!(third.exit_code().await, Some(0));
    assert!(cluster.gets_a_pod().await);
    let namespace = cluster.namespace("second").await;
    eventually("the second leader writes, stamped and in its group", async || {
        let writes = cluster.audit_since(&mut 0, &format!("/namespaces/{namespace}/serviceaccounts?"));
        let stamped = writes
            .iter()
            .filter(|write| write.succeeded())
            .find_map(|write| write.impersonated_user.as_ref());
        holds!(stamped.is_some_and(|user| user.groups.contains(&"operators".into())))
    })
    .await;
}

#[tokio::test]
async fn the_advice_for_a_missing_fence_works_as_pasted() {
    let cluster = Cluster::dedicated().await;
    let user = User::named("o'brien $(false)").in_group("on call");
    let binding = ["create", "rolebinding", "leases", "--clusterrole=cluster-admin", "--group=on call"];
    assert!(cluster.kubectl("kube-system").attempt(&binding, "").await.success);
    let flags = ["--controllers=", "--leader-elect-resource-name=own"];
    let replica = cluster.regent().kubeconfig(cluster.kubeconfig(&user).unwrap()).flags(flags).start().await;
    cluster.paste(replica.logged("the fence is not installed").await.split('`').nth(1).unwrap()).await;
    replica.fence_is("live").await;
}

#[tokio::test]
async fn the_fence_lets_the_manager_act_only_as_those_it_could_already() {
    let cluster = Cluster::dedicated().await;
    let admin = cluster.kubectl("kube-system");
    let manager =
        crate::harness::Kubectl::new(cluster.kubeconfig(&User::controller_manager()).unwrap(), "kube-system");
    let can_be = async |who: &str| {
        manager
            .attempt(&["auth", "whoami"].into_iter().chain(who.split(' ')).collect::<Vec<_>>(), "")
            .await
            .success
    };
    let own_account = "--as=system:serviceaccount:kube-system:replicaset-controller";
    // It can get any account's token as it is, which is all that impersonating one amounts to.
    admin.run("create serviceaccount replicaset-controller").await;
    manager.run("create token replicaset-controller").await;
    assert!(!can_be(own_account).await);

    cluster.install_fence().await;
    eventually("it may stamp", async || {
        holds!(can_be(own_account).await && can_be("--as=system:kube-controller-manager").await)
    })
    .await;
    for other in [
        "--as=admin",
        "--as=system:kube-controller-manager --as-group=system:masters",
        "--as=system:kube-controller-manager --as-uid=1",
        "--as=system:serviceaccount:kube-system:route-controller",
        "--as=system:serviceaccount:default:replicaset-controller",
    ] {
        assert!(!can_be(other).await, "{other}");
    }

    // Another identity gets no controller's account unless that is asked for.
    let printed = regent(&["fence", "manifest", "--user=someone"]).await;
    assert!(
        printed.status.success() && !String::from_utf8_lossy(&printed.stdout).contains("serviceaccounts")
    );
}
