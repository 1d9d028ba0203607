//! The harness does what other tests rely on: each fault is real, and the audit log names the writer.

use std::pin::pin;
use std::time::Duration;

use futures::StreamExt;
use http::Method;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{ObjectMeta, WatchEvent};
use kube::{Api, ResourceExt};
use regent::sandbox::{Signal, User};
use tokio::time::timeout;

use crate::harness::{Auth, Cluster, Fault, Match, Proxy, Verb, ensure, eventually};

/// How long to look for something that must not happen.
const GLANCE: Duration = Duration::from_millis(300);

struct Bench {
    proxy: Proxy,
    direct: Api<ConfigMap>,
    proxied: Api<ConfigMap>,
}

impl Bench {
    async fn new() -> Self {
        let cluster = Cluster::shared().await;
        let (namespace, proxy) = (cluster.namespace("faults").await, cluster.proxy());
        let proxied = Api::namespaced(proxy.client(&User::admin()), &namespace);
        Self { proxy, direct: cluster.api(&namespace), proxied }
    }

    async fn exists(&self, name: &str) -> bool {
        self.direct.get_opt(name).await.unwrap().is_some()
    }

    async fn appears(&self, name: &str) {
        eventually("the write commits", async || Ok(self.direct.get(name).await?)).await;
    }
}

async fn create(api: &Api<ConfigMap>, name: &str) -> kube::Result<ConfigMap> {
    let metadata = ObjectMeta { name: Some(name.into()), ..Default::default() };
    api.create(&Default::default(), &ConfigMap { metadata, ..Default::default() }).await
}

#[tokio::test]
async fn a_delayed_request_commits_after_its_client_has_gone_and_a_swallowed_one_never() {
    let bench = Bench::new().await;
    let mut rules = Vec::new();
    for (name, fault) in [("swallowed", Fault::Swallow), ("late", Fault::DelayRequest)] {
        let rule = bench.proxy.inject(Match::request(Method::POST, "/configmaps").times(1), fault);
        tokio::select! {
            reply = create(&bench.proxied, name) => panic!("answered: {reply:?}"),
            () = rule.hit() => rules.push(rule),
        }
    }
    create(&bench.proxied, "prompt").await.unwrap();
    assert!(!bench.exists("late").await);

    rules.iter().for_each(|rule| rule.release());

    bench.appears("late").await;
    assert!(!bench.exists("swallowed").await);
    assert_eq!(bench.proxy.seen(&Match::write("/configmaps")).len(), 3);
}

#[tokio::test]
async fn a_write_commits_although_its_reply_is_cut_or_held() {
    let bench = Bench::new().await;
    bench.proxy.inject(Match::any().times(1), Fault::CutReply);
    assert!(create(&bench.proxied, "cut").await.is_err());
    assert!(bench.exists("cut").await);

    let rule = bench.proxy.inject(Match::any(), Fault::HoldReply);
    let mut reply = pin!(create(&bench.proxied, "held"));
    tokio::select! {
        reply = &mut reply => panic!("answered: {reply:?}"),
        () = bench.appears("held") => {}
    }
    assert!(timeout(GLANCE, &mut reply).await.is_err());
    rule.release();
    reply.await.unwrap();
}

#[tokio::test]
async fn held_events_arrive_on_release_and_are_lost_on_expiry() {
    let bench = Bench::new().await;
    let mut events = pin!(bench.proxied.watch(&Default::default(), "0").await.unwrap());
    let mut next = async || loop {
        match events.next().await.map(Result::unwrap) {
            Some(WatchEvent::Added(object)) => break object.name_any(),
            Some(WatchEvent::Error(status)) => break status.code.to_string(),
            None => break "end".into(),
            Some(_) => {}
        }
    };
    assert_eq!(bench.proxy.open_watches(), 1);

    let rule = bench.proxy.inject(Match::watch("/configmaps"), Fault::HoldEvents);
    create(&bench.direct, "held").await.unwrap();
    rule.hit().await;
    assert!(timeout(GLANCE, next()).await.is_err());
    rule.release();
    assert_eq!(next().await, "held");

    let rule = bench.proxy.inject(Match::watch("/configmaps"), Fault::HoldEvents);
    create(&bench.direct, "lost").await.unwrap();
    rule.hit().await;
    rule.expire();
    assert_eq!([next().await, next().await], ["410", "end"]);
    assert_eq!(bench.proxy.open_watches(), 0);
}

#[tokio::test]
async fn frozen_connections_stay_open_and_silent_while_new_ones_work() {
    let bench = Bench::new().await;
    let mut events = pin!(bench.proxied.watch(&Default::default(), "0").await.unwrap());

    bench.proxy.freeze_connections();
    create(&bench.proxied, "on-a-new-connection").await.unwrap();
    timeout(GLANCE, events.next()).await.unwrap_err();

    bench.proxy.restore();
    assert!(matches!(events.next().await, Some(Ok(_))));
}

#[tokio::test]
async fn nothing_passes_a_refusing_proxy_or_a_blackhole() {
    let bench = Bench::new().await;
    bench.proxy.refuse();
    assert!(create(&bench.proxied, "refused").await.is_err());
    bench.proxy.restore();

    bench.proxy.blackhole();
    let mut reply = pin!(create(&bench.proxied, "stalled"));
    assert!(timeout(GLANCE, &mut reply).await.is_err());
    assert!(bench.proxy.seen(&Match::any()).is_empty());
    bench.proxy.restore();
    reply.await.unwrap();
}

#[tokio::test]
async fn stock_works_through_the_proxy_under_its_own_identities() {
    let cluster = Cluster::dedicated().await.with_nodes(2).await;
    let proxy = cluster.proxy();
    let stock =
        cluster.stock().via(&proxy).flag("--controllers=deployment,replicaset,serviceaccount").start().await;
    stock.passes("/healthz").await;
    stock.leads().await;

    let kubectl = cluster.kubectl("default");
    kubectl.run("create deployment web --image=web --replicas=2").await;
    kubectl.run("rollout status deployment/web").await;

    for (resource, user) in [
        ("leases", "system:kube-controller-manager"),
        ("pods", "system:serviceaccount:kube-system:replicaset-controller"),
    ] {
        eventually("the audit log shows the write", async || {
            let mut creates = cluster.audit();
            creates.retain(|e| e.verb == Verb::Create && e.succeeded() && e.source() == proxy.source());
            ensure!(creates.iter().any(|e| e.object.resource == resource && e.user.username == user));
            Ok(())
        })
        .await;
    }
    let token = kubectl.run("create token default").await.trim().to_owned();
    for (auth, status) in
        [(Auth::Anonymous, 403), (Auth::Bearer(token), 403), (Auth::Bearer("x".into()), 401)]
    {
        assert_eq!(stock.get("/metrics", auth).await.unwrap().status, status);
    }
    assert!(stock.metric("workqueue_adds_total", &[("name", "deployment")]).await.unwrap() > 0.0);
    assert!(stock.metric("workqueue_adds_total", &[("name", "job")]).await.is_err());

    stock.signal(Signal::Kill);
    assert_eq!(stock.exit_code().await, None);
}
