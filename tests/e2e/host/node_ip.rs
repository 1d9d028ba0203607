//! `${NODE_IP}`, in a network namespace of the test's own.

use super::rig::Rig;

const NETWORK: &str = "
ip link set lo up
for pair in 'eth0 peer0' 'br0 peer1' 'wan peer2'; do
    set -- $pair \"$@\"
    ip link add $1 type veth peer name $2; ip link set $1 up; ip link set $2 up
    shift 2
done
ip address add 10.1.0.1/24 dev eth0; ip address add 10.3.0.1/24 dev wan
ip route add default via 10.3.0.254
hostname localhost
exec \"$@\"";

#[tokio::test]
#[ignore = "needs user namespaces and iproute2"]
async fn each_source_gives_way_to_the_next_as_the_network_changes() {
    let entries = |node_ip: &str| {
        format!(
            "nodeIP: {node_ip}
processes:
  - {{name: a, command: [./child, '${{NODE_IP}}'], preStart: [[sh, -e, change]], envFile: [variables]}}"
        )
    };
    let rig = Rig::new(&entries("{address: 10.9.9.9, interfaces: [eth0, br0]}"));
    rig.write("change", "");
    rig.write("variables", "");
    let supervisor = rig.spawn(rig.command(&["unshare", "-Urnu", "sh", "-ec", NETWORK, "sh"]));
    rig.shows("events", "start 10.9.9.9").await;
    rig.configure(&entries("{interfaces: [eth0, br0]}"));
    rig.order("reload").await;

    let steps = [
        ("echo NODE_IP=10.8.8.8 >variables", "10.8.8.8"),
        (": >variables", "10.1.0.1"),
        ("ip address flush eth0; ip address add 10.2.0.1/24 dev br0", "10.2.0.1"),
        ("ip address add 10.2.0.2/24 dev br0", "10.3.0.1"),
        ("ip route delete default", "127.0.0.1"),
    ];
    for (change, address) in steps {
        assert!(!rig.read("log").contains("host's name"));
        rig.write("change", change);
        rig.order("restart a").await;
        rig.shows("events", &format!("start {address}\n")).await;
    }
    rig.shows("log", "NODE_IP comes from the host's name").await;
    rig.stop(&supervisor).await;
}
