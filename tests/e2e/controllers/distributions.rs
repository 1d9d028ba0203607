//! The command lines with which distributions start kube-controller-manager.

use regent::sandbox::{ControlPlane, File, Signal};

use crate::harness::Cluster;

#[tokio::test]
async fn the_command_lines_of_kubeadm_k3s_rke2_and_k0s_start_every_controller() {
    let cluster = Cluster::dedicated().await;
    let file = |flag: &str, file| format!("--{flag}={}", cluster.path(file).display());
    let words = |text: &str| Vec::from_iter(text.split(' ').map(String::from));
    let signers =
        ["kube-apiserver-client", "kubelet-client", "kubelet-serving", "legacy-unknown"].map(|signer| {
            [("cert", File::CaCertificate), ("key", File::CaKey)]
                .map(|(kind, it)| file(&format!("cluster-signing-{signer}-{kind}-file"), it))
        });
    let k3s = [
        words("--controllers=*,tokencleaner,-service,-route,-cloud-node-lifecycle --configure-cloud-routes=false --profiling=false"),
        words("--cluster-cidr=10.42.0.0/16,fd42::/56 --service-cluster-ip-range=10.43.0.0/16,fd43::/112 --vmodule=a=2"),
        words("--cluster-signing-cert-file= --cluster-signing-key-file="),
        vec![file("tls-cert-file", File::ServingCertificate), file("tls-private-key-file", File::ServingKey)],
        signers.concat(),
    ]
    .concat();
    let rke2 = [
        k3s.clone(),
        words(
            "--permit-port-sharing=true --profiling=false --terminated-pod-gc-threshold=1 --terminated-pod-gc-threshold=1000",
        ),
    ]
    .concat();
    let k0s = words(
        "--cluster-cidr=10.244.0.0/16,fd00::/108 --node-cidr-mask-size-ipv4=24 --node-cidr-mask-size-ipv6=117",
    );
    let repeated = words("--controllers=* --controllers=-ttl --controllers=tokencleaner");
    for flags in [Vec::new(), k3s, rke2, k0s, words("--node-cidr-mask-size=24 --v=1 --vmodule="), repeated] {
        let leader = cluster.regent().flags(flags.clone()).start().await;
        leader.leads().await;
        for controller in ["certificatesigningrequest-signing", "node-ipam", "token-cleaner"] {
            leader.logged(&format!("controller started controller=\"{controller}-controller\"")).await;
        }
        leader.signal(Signal::Terminate);
        assert_eq!(leader.exit_code().await, Some(0), "{flags:?}");
        assert!(!leader.log().contains("Regent supports"));
        let notices = leader.log().matches("--configure-cloud-routes has no effect").count();
        assert_eq!(
            notices,
            usize::from(flags.iter().any(|it| it.starts_with("--configure-cloud-routes"))),
            "{flags:?}"
        );
    }
}

#[tokio::test]
async fn the_command_lines_of_kind_kops_talos_and_kamaji_start_and_kops_gets_its_log_file() {
    let cluster = Cluster::dedicated().await;
    let (runner, log) = (cluster.directory().join("go-runner"), cluster.directory().join("kops.log"));
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_regent"), &runner).unwrap();
    std::fs::write(&log, "earlier\n").unwrap();
    let wrapper =
        ["/usr/local/bin/kube-controller-manager", "--also-stdout", &format!("--log-file={}", log.display())];
    let kops = wrapper.into_iter().fold(cluster.program(&runner), |launch, word| launch.subcommand(word));
    for (launch, flags) in [
        (cluster.regent(), "--enable-hostpath-provisioner=true --feature-gates=KubeletInUserNamespace=true"),
        (
            kops,
            "--attach-detach-reconcile-sync-period=1m0s --cloud-provider=external --configure-cloud-routes=false \
             --cloud-config=/etc/kubernetes/in-tree-cloud.config --enable-leader-migration=true --v=2",
        ),
        (
            cluster.regent().without("--client-ca-file").subcommand("--use-service-account-credentials"),
            "--tls-min-version=VersionTLS13 --profiling=false --terminated-pod-gc-threshold=100 --controllers=*",
        ),
        // Those of later releases.
        (
            cluster.regent(),
            "--controllers=*,-podgroup-protection-controller --min-compatibility-version=1.33 --tls-curve-preferences=29 \
             --concurrent-resourceclaim-syncs=9 --concurrent-disruption-syncs=9 --emulated-version=1.32",
        ),
        (cluster.regent(), "--cluster-name=tenant --allocate-node-cidrs=true --cloud-config="),
    ] {
        let leader = launch.flags(flags.split(' ')).start().await;
        leader.logged("controller started controller=\"node-ipam-controller\"").await;
        leader.signal(Signal::Terminate);
        assert_eq!(leader.exit_code().await, Some(0), "{flags}");
    }
    let log = std::fs::read_to_string(log).unwrap();
    assert!(log.starts_with("earlier\n") && log.contains("released the Lease"), "{log}");
    let other = cluster.program(&runner).subcommand("/usr/local/bin/kube-scheduler").start().await;
    assert_eq!((other.exit_code().await, other.log().contains("starts only")), (Some(2), true));
}

#[tokio::test]
async fn a_server_outside_the_supported_releases_is_warned_of() {
    let cluster = Cluster::start(ControlPlane::builder().api_server_flag("--emulated-version=1.32")).await;
    assert!(
        cluster
            .regent()
            .start()
            .await
            .logged("Regent supports 1.33 to 1.37")
            .await
            .contains("Kubernetes 1.32")
    );
}
