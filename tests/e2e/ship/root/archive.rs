//! The release archive, and the static program in it.

use super::node::Node;

#[tokio::test]
#[ignore = "needs root, systemd and .ci/ship"]
async fn its_checksums_hold_and_its_program_needs_no_other_file() {
    let node = Node::boot().await;
    let checked = node.sh("cd release && sha256sum --check SHA256SUMS | wc -l").await;
    assert_eq!(checked, node.sh("find release -type f ! -name SHA256SUMS | wc -l").await);
    assert!(node.sh("chroot release/bin /regent --version").await.starts_with("Regent v"));
    node.sh("regent host check --offline release/manifests/host/node.yaml").await;
}

const LOOKUPS: &str = "
processes:
  - {name: id, command: [sh, -c, 'id -un; id -Gn; exec sleep 1000'], user: daemon, probe: {tcp: 'named.test:10270'}}
  - {name: stranger, command: [sh, -c, 'id -u; exec sleep 1000'], user: '61234:61234', probe: {tcp: 'served.test:10270'}}
";

#[tokio::test]
#[ignore = "needs root, systemd and .ci/ship"]
async fn it_looks_up_users_and_hosts_whatever_plug_ins_the_machine_names() {
    let node = Node::boot().await;
    node.rig.write("lookups.yaml", LOOKUPS);
    node.sh("printf '%s: systemd compat files\n' passwd group hosts >nsswitch.conf
             echo 127.0.0.1 named.test >hosts
             echo nameserver 127.0.0.1 >resolv.conf
             for file in nsswitch.conf hosts resolv.conf; do cp --remove-destination $file /etc; done
             dnsmasq --conf-file=/dev/null --no-resolv --no-hosts --address=/served.test/127.0.0.1
             echo keepers:x:61235:daemon >>/etc/group
             cp lookups.yaml /etc/regent/host.yaml")
        .await;
    let unknown =
        node.try_sh("sed s/daemon/nemo/ lookups.yaml >unknown.yaml; regent host check unknown.yaml").await;
    assert!(unknown.as_ref().unwrap_err().to_string().contains("there is no user called"), "{unknown:?}");

    node.sh("systemctl start --no-block regent-host").await;
    node.is("regent-host", "StatusText", "2 of 2 ready").await;
    node.logs("--identifier=id", "daemon\ndaemon keepers").await;
    node.logs("--identifier=stranger", "61234").await;
}
