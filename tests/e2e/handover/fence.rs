//! The API server refuses the writes of a term that is over.

use std::time::Duration;

use k8s_openapi::api::apps::v1::ReplicaSet;
use regent::sandbox::Signal;
use serde_json::json;

use crate::controllers::objects::workload;
use crate::harness::{Auth, Cluster, Fault, Launch, Match, Replica, Verb, eventually, holds, throughout};
use crate::lifecycle::{BRISK, GLACIAL};

/// Delays a leader's pod create until `successor` leads, and returns the status code that it then gets.
async fn late_write(cluster: &Cluster, fencing: &str, successor: Launch<'_>) -> u16 {
    let (seat, proxy) = (cluster.stocks_seat(), cluster.proxy());
    let leader =
        seat.worker(cluster.regent(), BRISK).flag(format!("--fencing={fencing}")).via(&proxy).start().await;
    leader.fence_is(if fencing == "off" { "off" } else { "live" }).await;
    let delayed = proxy.inject(Match::request(http::Method::POST, "/pods").times(1), Fault::DelayRequest);
    let namespace = cluster.ask_for_a_pod().await;
    delayed.hit().await;
    leader.signal(Signal::Kill);
    let successor = seat.candidate(successor, BRISK).start().await;
    successor.leads().await;
    seat.is_renewed(1).await;

    delayed.release();
    let code = eventually("the late write arrives", async || {
        let mut writes = cluster.audit_since(&mut 0, &format!("/namespaces/{namespace}/pods?")).into_iter();
        Ok(writes
            .find(|write| write.verb == Verb::Create && write.source() == proxy.source())
            .ok_or("not yet")?
            .code())
    })
    .await;
    cluster.kubectl(&namespace).run("delete replicaset/web").await;
    stop(successor).await;
    code
}

async fn stop(replica: Replica) {
    replica.signal(Signal::Terminate);
    replica.exit_code().await;
}

#[tokio::test]
async fn a_dead_leaders_late_write_is_refused_unless_fencing_is_off() {
    let cluster = Cluster::dedicated().await;
    cluster.install_fence().await;
    assert_eq!(late_write(&cluster, "off", cluster.regent()).await, 201);
    assert_eq!(late_write(&cluster, "auto", cluster.regent()).await, 403);
    assert_eq!(late_write(&cluster, "auto", cluster.stock()).await, 403);
}

#[tokio::test]
async fn the_controllers_fence_leaves_out_only_bindings_and_updates_of_leases() {
    let cluster = Cluster::dedicated().await;
    let namespace = cluster.inhabitable("spared").await;
    cluster.install_fence().await;
    cluster.regent().flag("--controllers=").start().await.fence_is("live").await;
    let kubectl = cluster.kubectl(&namespace);
    kubectl.run("run web --image=web").await;
    kubectl
        .apply(json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": "beat"}}))
        .await;

    let mut config = cluster.config(&regent::sandbox::User::admin()).unwrap();
    let stamp = [
        ("regent-lease", "kube-system/kube-controller-manager"),
        ("regent-holder", "gone"),
        ("regent-term", "1"),
    ];
    config.auth_info.impersonate = Some("stale".into());
    config.auth_info.impersonate_groups = Some(vec!["system:masters".into()]);
    config.auth_info.impersonate_user_extra =
        Some(stamp.map(|(name, value)| (name.into(), vec![value.into()])).into());
    let client = kube::Client::try_from(config).unwrap();
    let (pod, lease) = (
        format!("/api/v1/namespaces/{namespace}/pods/web"),
        format!("/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases/beat"),
    );
    let (label, binding) = (
        json!({"metadata": {"labels": {"a": "b"}}}),
        json!({"metadata": {"name": "web"}, "target": {"name": "node"}}),
    );
    for (method, path, body, is_refused) in [
        ("PATCH", lease.clone(), &label, false),
        ("POST", format!("{pod}/binding"), &binding, false),
        ("DELETE", lease, &json!({}), true),
        ("PATCH", format!("{pod}/status"), &label, true),
    ] {
        let form = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let request = http::Request::builder().method(method).uri(&path).header("content-type", form);
        let refusal = client.request_text(request.body(body.to_string().into()).unwrap()).await.err();
        assert_eq!(
            refusal.map(|it| it.to_string().contains("term of this write is over")),
            is_refused.then_some(true),
            "{method} {path}"
        );
    }
}

#[tokio::test]
async fn a_write_that_the_fence_refuses_is_lease_loss_and_no_other_403_is() {
    let cluster = Cluster::dedicated().await;
    let (seat, proxy) = (cluster.stocks_seat(), cluster.proxy());
    cluster.install_fence().await;
    proxy.inject(Match::watch("/leases"), Fault::HoldEvents);
    let leader = seat.worker(cluster.regent(), GLACIAL).via(&proxy).start().await;
    leader.fence_is("live").await;

    // Pod Security quotes this annotation in its refusal, so a tenant can put the fence's words into a 403.
    let policy = "regent-fence.kube-system.kube-controller-manager";
    let words = format!(
        "ValidatingAdmissionPolicy '{policy}' with binding '{policy}' denied request: the term of this write \
         is over: the Lease has been released or has passed to another holder"
    );
    let namespace = cluster.inhabitable("tenant").await;
    let kubectl = cluster.kubectl(&namespace);
    kubectl.run(&format!("label namespace/{namespace} pod-security.kubernetes.io/enforce=baseline")).await;
    let mut set = workload("web", 1);
    set["spec"]["template"]["spec"]["securityContext"] = json!({"seLinuxOptions": {"type": words}});
    cluster.create::<ReplicaSet>(&namespace, set).await;
    eventually("the refusal is reported", async || {
        holds!(kubectl.run("get replicaset/web --output=jsonpath={.status}").await.contains(&words))
    })
    .await;
    kubectl.run("delete replicaset/web").await;
    assert!(cluster.gets_a_pod().await);

    // Its watch is blind and its next renewal is far off, so only the fence can tell it.
    seat.patch(json!({"spec": {"holderIdentity": "usurper"}})).await;
    let witness = seat.regent(GLACIAL).start().await;
    witness.fence_is("live").await;
    let namespace = cluster.ask_for_a_pod().await;
    assert_eq!(leader.exit_code().await, Some(3));
    assert!(leader.logged("lost the Lease").await.contains("fence refused"));
    assert!(cluster.pods(&namespace).await.is_empty());
}

#[tokio::test]
async fn auto_follows_the_fence_as_it_comes_and_goes_and_says_so_once() {
    let cluster = Cluster::dedicated().await;
    let leader = cluster.regent().start().await;
    let warnings = || leader.log().matches("only the local gate protects").count();
    leader.fence_is("absent").await;
    assert!(!cluster.gets_a_pod().await);
    cluster.stocks_seat().is_renewed(3).await;
    assert_eq!(warnings(), 1);
    assert!(
        cluster.audit().iter().all(|event| !event.user_agent.starts_with("regent/") || event.code() != 403)
    );

    cluster.install_fence().await;
    leader.fence_is("live").await;
    assert!(cluster.gets_a_pod().await);

    cluster.remove_fence().await;
    cluster.gets_a_pod().await;
    leader.fence_is("absent").await;
    assert!(!cluster.gets_a_pod().await);
    assert!(
        leader.log().rsplit("the fence is live").next().unwrap().contains("only the local gate protects")
    );
}

#[tokio::test]
async fn required_does_no_leader_work_without_the_fence() {
    let cluster = Cluster::dedicated().await;
    let (seat, proxy) = (cluster.stocks_seat(), cluster.proxy());
    let required = || seat.worker(cluster.regent(), BRISK).flag("--fencing=required").via(&proxy);
    let work =
        || proxy.seen(&Match::write("/namespaces/").and(|write| !write.path.contains("/leases"))).len();
    let stays_idle = async |replica: &Replica| {
        let (before, namespace) = (work(), cluster.ask_for_a_pod().await);
        throughout(Duration::from_secs(3), "nothing is written", async || holds!(work() == before)).await;
        assert!(replica.get("/readyz", Auth::Anonymous).await.unwrap().body.contains("[-]fence failed"));
        namespace
    };
    let leader = required().start().await;
    leader.logged("no leader work is done").await;
    let namespace = stays_idle(&leader).await;
    assert_eq!(seat.holder().await, "", "a replica that can work may want the Lease");
    cluster.install_fence().await;
    cluster.has_pods(&namespace, 1).await;
    leader.passes("/readyz").await;

    cluster.kubectl("default").run("delete validatingadmissionpolicybindings --all").await;
    leader.fence_is("not-enforced").await;
    stays_idle(&leader).await;
    leader.signal(Signal::Terminate);
    assert_eq!(leader.exit_code().await, Some(0));
}
