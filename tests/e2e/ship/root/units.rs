//! The shipped units, under a real systemd.

use super::node::{Node, TAKES_OVER_QUICKLY};

#[tokio::test]
#[ignore = "needs root, systemd and .ci/ship"]
async fn regent_leads_and_comes_back_after_a_lost_lease_or_a_missed_watchdog() {
    let node = Node::boot().await.with_control_plane().await;
    assert_eq!(node.sh("systemd-analyze verify release/manifests/systemd/*.service 2>&1").await, "");
    node.sh("systemctl enable --now regent").await;
    node.is("regent", "StatusText", "leading").await;
    node.controllers_work("started").await;
    node.until(TAKES_OVER_QUICKLY).await;
    let owner = node.sh("stat --format=%u /proc/$(systemctl show --value --property=MainPID regent)").await;
    assert_ne!(owner, "0");

    let first = node.leader_after("").await;
    node.sh("systemctl restart regent").await;
    node.logs("--unit=regent", "released the Lease").await;
    let second = node.leader_after(&first).await;

    let theft = r#"{"spec": {"holderIdentity": "thief", "leaseDurationSeconds": 1}}"#;
    node.sh(&format!("kubectl -n kube-system patch lease kube-controller-manager --patch='{theft}'")).await;
    node.logs("--unit=regent", "code=exited, status=3").await;
    node.is("regent", "NRestarts", "1").await;
    node.is("regent", "StatusText", "leading").await;
    let third = node.leader_after("thief").await;
    assert_ne!(third, second);

    // Had it not been fed, the watchdog would have no later time than the start.
    node.until(&fed("regent")).await;
    node.sh("systemctl kill --kill-who=main --signal=STOP regent").await;
    node.logs("--unit=regent", "Failed with result 'watchdog'").await;
    node.leader_after(&third).await;
    node.controllers_work("revived").await;

    node.sh("systemctl stop regent").await;
    node.is("regent", "Result", "success").await;
    let holder =
        "kubectl -n kube-system get lease kube-controller-manager -o jsonpath={.spec.holderIdentity}";
    assert_eq!(node.sh(holder).await, "");

    node.try_sh("echo REGENT_FLAGS=--no-such-flag >/etc/regent/regent.env; systemctl start regent")
        .await
        .unwrap_err();
    node.is("regent", "ActiveState", "failed").await;
    node.is("regent", "ExecMainStatus", "2").await;
}

#[tokio::test]
#[ignore = "needs root, systemd, containerd and .ci/ship"]
async fn a_container_outlives_a_restart_a_missed_watchdog_and_a_stop_of_regent_host() {
    let node = Node::boot().await.with_control_plane().await.with_kubelet().await;
    node.deploy("release/manifests/static-pod.yaml").await;
    node.static_pod_after("").await;
    let daemons = "pgrep --exact 'containerd|kubelet'";
    // The shim is in the unit's own cgroup, so it is what systemd would kill.
    let survivors = "pgrep --full '^kube-controller-manager|^[^ ]*containerd-shim'";
    let (first, before) = (node.sh(daemons).await, node.sh(survivors).await);
    assert_eq!(before.lines().count(), 2);

    node.sh("systemctl reload regent-host && systemctl restart regent-host").await;
    let second = node.sh(daemons).await;
    assert!(second.lines().all(|id| !first.lines().any(|old| old == id)), "{first} {second}");
    assert_eq!(node.sh(survivors).await, before);

    node.until(&fed("regent-host")).await;
    node.sh("systemctl kill --kill-who=main --signal=STOP regent-host").await;
    node.logs("--unit=regent-host", "Failed with result 'watchdog'").await;
    node.is("regent-host", "NRestarts", "1").await;
    node.is("regent-host", "ActiveState", "active").await;
    assert_eq!(node.sh(daemons).await.lines().count(), 2);
    assert!(node.sh("ctr --namespace=k8s.io tasks list").await.contains("RUNNING"));

    node.sh("systemctl stop regent-host").await;
    node.is("regent-host", "Result", "success").await;
    assert!(node.try_sh(daemons).await.is_err());
    assert_eq!(node.sh(survivors).await, before);
    node.leads_on(10257).await;
}

#[tokio::test]
#[ignore = "needs root, systemd and .ci/ship"]
async fn systemd_leaves_the_order_of_the_stop_and_each_scope_to_regent_host() {
    let node = Node::boot().await;
    let child = "trap \"sleep $2; echo $1 >>/run/order; exit\" TERM; setsid sleep $3 & touch /run/$1; wait";
    node.rig.write("child.sh", child);
    let entry = |name: &str, arguments: &str, more: &str| {
        let command = format!("[sh, {}, {name}, {arguments}]", node.rig.path("child.sh").display());
        format!(
            "  - {{name: {name}, command: {command}, probe: {{exec: [test, -e, /run/{name}]}}, {more}}}\n"
        )
    };
    // If both were signalled at once, the base would end first.
    let base = entry("base", "'0', '1001'", "stop: {scope: process}");
    let top = entry("top", "'1', '1002'", "stop: {scope: tree}, after: [base]");
    node.rig.write("order.yaml", format!("processes:\n{base}{top}"));
    node.sh("echo REGENT_HOST_CONFIG=$PWD/order.yaml >/etc/regent/regent-host.env
             systemctl start regent-host && systemctl stop regent-host")
        .await;
    assert_eq!(node.sh("cat /run/order").await, "top\nbase");
    assert_eq!(node.sh("ps -C sleep -o args=").await, "sleep 1001");
}

/// A script that passes once systemd has heard from the unit's watchdog since it became ready.
fn fed(unit: &str) -> String {
    let time = |name| format!("$(systemctl show --value --property={name}TimestampMonotonic {unit})");
    format!("(( {} > {} ))", time("Watchdog"), time("ActiveEnter"))
}
