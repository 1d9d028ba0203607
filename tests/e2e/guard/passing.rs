//! What passes through the proxy, for whom, and with which rights.

use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::api::{AttachParams, PostParams, WatchEvent};
use kube::{Api, Client};
use regent::sandbox::User;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::{sleep, timeout};

use super::{IDLE, Puppet, admin, code, map, shell};
use crate::harness::{Cluster, Fault, Kubectl, Match, eventually};
use crate::library::streams::with_echoing_pod;
use crate::lifecycle::Seat;

#[tokio::test]
async fn a_standby_reads_watches_and_asks_as_it_would_without_the_guard() {
    let cluster = Cluster::shared().await;
    let (namespace, seat) = (cluster.namespace("guard").await, Seat::new(cluster));
    let program = Puppet::start(shell(cluster, &seat, admin(cluster), IDLE), &seat).await;
    let copy = cluster.directory().join(format!("{}.conf", seat.name));
    std::fs::write(&copy, std::fs::read(program.guard.programs_kubeconfig().await).unwrap()).unwrap();
    let (direct, guarded) = (cluster.kubectl(&namespace), Kubectl::new(copy, &namespace));
    for index in 0..20 {
        let large =
            json!({"metadata": {"name": format!("large-{index}")}, "data": {"text": "x".repeat(200_000)}});
        cluster.create::<ConfigMap>(&namespace, large).await;
    }

    let odd = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "odd"}, "surplus": 1});
    for (command, shows) in [
        ("get configmaps --field-selector=metadata.name!=kube-root-ca.crt --output=yaml", "large-19"),
        ("get configmap missing", "NotFound"),
        ("get --raw /no/such/path", "NotFound"),
        ("create --dry-run=server --validate=warn --filename=-", "Warning: unknown field"),
        ("create configmap dry --dry-run=server", "configmap/dry created"),
        ("auth whoami --output=jsonpath={.status.userInfo.groups}", "system:masters"),
        ("auth can-i delete pods --as=nobody", "no"),
    ] {
        let words = Vec::from_iter(command.split(' '));
        let output = guarded.attempt(&words, &odd.to_string()).await;
        assert!(output == direct.attempt(&words, &odd.to_string()).await, "{command}: {}", output.stderr);
        assert!((output.stdout + &output.stderr).contains(shows), "{command}: {}", output.stderr);
    }
    let refusal = guarded.attempt(&["create", "configmap", "real"], "").await;
    assert!(refusal.stderr.contains("this replica does not hold the Lease"), "{refusal:?}");

    let maps = Api::<ConfigMap>::namespaced(program.client(), &namespace);
    let version = maps.list_metadata(&Default::default()).await.unwrap().metadata.resource_version.unwrap();
    let mut events = maps.watch(&Default::default(), &version).await.unwrap().boxed();
    direct.run("delete configmap large-0").await;
    while !matches!(events.try_next().await.unwrap().unwrap(), WatchEvent::Deleted(_)) {}
    let agents = cluster.audit_since(&mut 0, &format!("{namespace}/configmaps/missing"));
    assert!(agents.len() == 2 && agents.iter().all(|it| it.user_agent.starts_with("kubectl/")));
}

#[tokio::test]
async fn a_watch_that_is_cut_ends_cleanly_and_a_write_that_is_given_up_in_a_pause_is_never_sent() {
    let cluster = Cluster::shared().await;
    let (namespace, seat, proxy) = (cluster.namespace("guard").await, Seat::new(cluster), cluster.proxy());
    let launch = shell(cluster, &seat, proxy.kubeconfig(&User::admin()), IDLE).flag("--takeover-after=2s");
    let program = Puppet::start(launch, &seat).await;
    program.lead(1000).await;
    let watch = http::Request::get(format!("/api/v1/namespaces/{namespace}/pods?watch=true"));
    let events = program.client().send(watch.body(Vec::new().into()).unwrap()).await.unwrap().into_body();
    proxy.close_connections();
    assert_eq!(events.collect_bytes().await.unwrap(), "");

    let refused = proxy.inject(Match::write("/leases/"), Fault::Unavailable);
    sleep(Duration::from_secs(2)).await;
    assert!(timeout(Duration::from_secs(1), program.write(&namespace)).await.is_err());
    // Time for the guard to see the connection close.
    sleep(Duration::from_secs(1)).await;
    refused.release();
    program.write(&namespace).await.unwrap();
    assert_eq!(proxy.seen(&Match::write("/configmaps")).len(), 1);
}

#[tokio::test]
async fn strangers_are_refused_and_the_program_gains_no_right() {
    let cluster = Cluster::dedicated().await;
    let (namespace, seat) = (cluster.namespace("guard").await, Seat::new(&cluster));
    let kubectl = cluster.kubectl(&namespace);
    for command in [
        "create serviceaccount writer",
        "create serviceaccount idler",
        "create role writer --verb=create --resource=configmaps",
        &format!("create rolebinding writer --role=writer --serviceaccount={namespace}:writer"),
        "create role program --verb=create --resource=configmaps,serviceaccounts/token",
        "create rolebinding program --role=program --user=program",
        "create --namespace=kube-system role program --verb=* --resource=leases,events",
        "create --namespace=kube-system rolebinding program --role=program --user=program",
    ] {
        kubectl.run(command).await;
    }
    let fence = format!("regent fence manifest --lease=kube-system/{} --user=program", seat.name);
    cluster.paste(&format!("{fence} | kubectl apply -f -")).await;
    let launch = shell(&cluster, &seat, cluster.kubeconfig(&User::named("program")).unwrap(), IDLE);
    let program = Puppet::start(launch.without("--authentication-kubeconfig"), &seat).await;
    program.lead(1000).await;
    program.guard.logged("the fence is live").await;
    let write = async |change: &dyn Fn(&mut kube::Config)| {
        let mut config = program.config.clone();
        change(&mut config);
        let maps = Api::<ConfigMap>::namespaced(Client::try_from(config).unwrap(), &namespace);
        maps.create(&PostParams::default(), &map()).await
    };
    let [writer, idler] = [kubectl.run("create token writer").await, kubectl.run("create token idler").await];
    let bearing = |token: &str| {
        let token = token.trim().to_owned();
        move |config: &mut kube::Config| config.auth_info.token = Some(token.clone().into())
    };

    let mode = program.guard.programs_kubeconfig().await.metadata().unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o400);
    assert_eq!(code(write(&|config| config.auth_info.token = None).await), 401);
    assert_eq!(code(write(&bearing("guessed")).await), 401);
    let stranger = |config: &mut kube::Config| {
        bearing(&writer)(config);
        config.tls_server_name = None;
    };
    assert_eq!(code(write(&stranger).await), 401, "a good token is not enough without the kubeconfig");
    assert_eq!(code(write(&|config| config.auth_info.impersonate = Some("somebody".into())).await), 403);
    write(&|_| ()).await.unwrap();

    // The fence does not cover the account yet. The guard says how to mend that, and the write is not lost.
    write(&bearing(&writer)).await.unwrap();
    assert_eq!(code(write(&bearing(&idler)).await), 403);
    let flag = format!("--service-account={namespace}/writer");
    program.guard.logged(&flag).await;
    assert!(!program.guard.log().contains("the fence is not"), "the other writes keep their stamps");
    cluster.paste(&format!("{fence} {flag} --service-account={namespace}/idler | kubectl apply -f -")).await;
    let stamped = eventually("the account's write is stamped", async || {
        write(&bearing(&writer)).await?;
        let last = cluster.audit_since(&mut 0, "/configmaps").into_iter().rfind(|it| it.is_write());
        Ok(last.and_then(|write| write.impersonated_user).ok_or("it has no stamp")?)
    })
    .await;
    assert_eq!(stamped.username, format!("system:serviceaccount:{namespace}:writer"));
    assert_eq!(code(write(&bearing(&idler)).await), 403);
    let posing = |config: &mut kube::Config| {
        bearing(&writer)(config);
        config.auth_info.impersonate = Some("program".into());
    };
    assert_eq!(code(write(&posing).await), 403, "the guard may act as that user, but the token may not");

    let log = program.guard.log();
    let server_name = program.config.tls_server_name.as_deref().unwrap();
    assert!(!log.contains(writer.trim()) && !log.contains(server_name), "{log}");
}

#[tokio::test]
async fn exec_passes_on_the_leader_alone() {
    with_echoing_pod(async |cluster| {
        let seat = Seat::new(cluster);
        let program = Puppet::start(shell(cluster, &seat, admin(cluster), IDLE), &seat).await;
        let pods = Api::<Pod>::default_namespaced(program.client());
        let interactive = AttachParams::default().stdin(true).stderr(false);
        let refusal = pods.exec("web", ["cat"], &interactive).await.err().unwrap();
        assert!(refusal.to_string().contains("503"), "{refusal}");
        program.lead(1000).await;
        let (mut process, mut heard) = (pods.exec("web", ["cat"], &interactive).await.unwrap(), [0; 5]);
        let (mut input, mut output) = (process.stdin().unwrap(), process.stdout().unwrap());
        input.write_all(b"hello").await.unwrap();
        output.read_exact(&mut heard).await.unwrap();
        assert_eq!(&heard, b"hello");
    })
    .await;
}
