//! The command line of the real binary.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use regent::sandbox::{File, Program, User};
use serde_json::Value;

use crate::harness::{Cluster, unique};
use crate::serving::{idle, serving};

#[tokio::test]
async fn the_table_has_every_flag_of_stock_with_its_default() {
    let help =
        Command::new(Program::ControllerManager.locate().await.unwrap()).arg("--help").output().unwrap();
    let help = String::from_utf8(help.stdout).unwrap();
    let entries =
        help.lines().filter_map(|line| line.strip_prefix("      --").or(line.strip_prefix("  -v, --")));
    let mut stock: BTreeMap<_, _> = entries.map(|entry| (entry.split(' ').next().unwrap(), entry)).collect();
    stock.remove("version");
    // A unit test holds this page to the table.
    let rows = include_str!("../../docs/flags.md").lines().filter_map(|line| line.strip_prefix("| `--"));
    let mut only_ours = Vec::new();
    for row in rows {
        let cells: Vec<_> = row.split('|').map(|cell| cell.trim_matches([' ', '`'])).collect();
        let Some(entry) = stock.remove(cells[0]) else {
            only_ours.push(cells[0]);
            continue;
        };
        let default =
            entry.rsplit_once("(default ").map(|(_, value)| value.trim_matches([')', '[', ']', '"']));
        if let Some(default) = default.filter(|_| cells[1] == "honoured" && cells[0] != "kube-api-qps") {
            assert_eq!(cells[2], default, "the default of --{}", cells[0]);
        }
    }
    assert!(stock.is_empty(), "not in the table: {:?}", stock.keys());
    let (own, hidden) = (
        ["fencing", "shadow", "shadow-patience", "takeover-after"],
        ["allow-untagged-cloud", "node-sync-period"],
    );
    let of_later_releases = [
        "concurrent-device-taint-eviction-syncs",
        "concurrent-disruption-syncs",
        "concurrent-resourceclaim-syncs",
        "controller-shutdown-timeout",
        "min-compatibility-version",
        "tls-curve-preferences",
    ];
    let expected = own.into_iter().chain(hidden).chain(of_later_releases);
    assert_eq!(BTreeSet::from_iter(only_ours), expected.collect());

    // Each gate is accepted with its default, and so passes to the next mistake.
    let gates = help.lines().filter_map(|line| {
        let (name, rest) = line.trim_start().strip_prefix("kube:")?.split_once("=true|false")?;
        (!name.starts_with("All") || name.starts_with("Allow"))
            .then(|| format!("{name}={}", rest.contains("default=true")))
    });
    let gates = Vec::from_iter(gates);
    let flags = [format!("--feature-gates={}", gates.join(",")), "--controllers=nothing".into()];
    let said =
        String::from_utf8(Command::new(env!("CARGO_BIN_EXE_regent")).args(flags).output().unwrap().stderr)
            .unwrap();
    assert!(gates.len() > 100 && said.contains("no controller called"), "{said}");
}

#[test]
fn bad_input_ends_with_code_2_and_one_line_that_names_the_flag_and_the_fix() {
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("broken"), "users: hunter2\n").unwrap();
    let cases = [
        ("--kubeconfg=x", "did you mean --kubeconfig?"),
        ("--secure-port=70000", "from 0 to 65535"),
        ("--secure-port", "needs a value"),
        ("--leader-elect=yes", "use true or false"),
        ("--leader-elect-lease-duration=5s", "must be over the renew deadline"),
        ("--takeover-after=1500ms", "a whole number of seconds from 2 up"),
        ("--leader-elect-resource-lock=endpoints", "To migrate"),
        ("--node-monitor-period=5\n", "with units"),
        ("--controllers=deploymnet", "no controller called \"deploymnet\""),
        ("--fencing=maybe", "auto, required or off"),
        ("--controllers=storage-version-gc", "feature gate that Regent lacks"),
        ("--controllers=route", "a cloud-controller-manager does that work"),
        ("--cluster-signing-cert-file=a", "set both"),
        ("--cluster-cidr=10.0.0.0", "a range such as"),
        ("--feature-gates=PodDeletionCost=false", "set PodDeletionCost=true"),
        ("--feature-gates=PodDeletoinCost=true", "did you mean PodDeletionCost?"),
        ("--emulated-version=1.30", "from 1.31 to 1.37"),
        ("--cloud-provider=aws", "use external"),
        ("--tls-cert-file=a", "also set --tls-private-key-file"),
        ("--master=https://me:hunter2@localhost", "no user or password"),
        ("--kubeconfig=", "set it, or --master"),
        ("--kubeconfig=broken", "line 1"),
    ];
    for (flag, fix) in cases {
        let mut command = Command::new(env!("CARGO_BIN_EXE_regent"));
        command.env_clear().current_dir(&directory).args(["--secure-port=0", "--controllers=", flag]);
        let output = command.output().unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        assert_eq!((output.status.code(), said.lines().count()), (Some(2), 1), "{flag}: {said}");
        assert!(said.contains(flag.split('=').next().unwrap()) && said.contains(fix), "{flag}: {said}");
        assert!(!said.contains("hunter2"), "{said}");
    }
}

#[tokio::test]
async fn a_value_cannot_forge_a_log_line_in_either_format() {
    let directory = tempfile::tempdir().unwrap();
    let flag = format!("--cert-dir={}/a\nforged", directory.path().display());
    let text = serving(&[&flag]).await;
    assert!(text.logged("self-signed").await.contains("a\\nforged"));

    let json = serving(&[&format!("{flag}2"), "--logging-format=json"]).await;
    let line: Value = serde_json::from_str(&json.logged("self-signed").await).unwrap();
    assert_eq!(line["level"], "INFO");
    assert!(line["message"].as_str().unwrap().contains("a\nforged2"));
}

#[tokio::test]
async fn master_overrides_the_server_of_the_kubeconfig() {
    let cluster = Cluster::shared().await;
    let dead = regent::sandbox::Port::reserve().unwrap();
    let kubeconfig = cluster.kubeconfig_via(&User::admin(), dead.address()).unwrap();
    let launch =
        idle(cluster.regent()).kubeconfig(kubeconfig).flag(format!("--master={}", cluster.address()));
    launch.start().await.leads().await;
}

/// A private mount namespace puts the pod's files where a pod has them.
#[cfg(target_os = "linux")]
#[tokio::test]
#[ignore = "needs unshare(1) and user namespaces; run it with --ignored"]
async fn in_a_pod_its_service_account_is_used() {
    let cluster = Cluster::shared().await;
    let namespace = cluster.namespace("pod").await;
    let kubectl = cluster.kubectl(&namespace);
    kubectl.run("create serviceaccount regent").await;
    let grant = format!("create clusterrolebinding {} --clusterrole=cluster-admin", unique("pod"));
    kubectl.run(&format!("{grant} --serviceaccount={namespace}:regent")).await;
    let files = tempfile::tempdir().unwrap();
    std::fs::write(files.path().join("token"), kubectl.run("create token regent").await.trim()).unwrap();
    std::fs::write(files.path().join("namespace"), &namespace).unwrap();
    std::fs::copy(cluster.path(File::CaCertificate), files.path().join("ca.crt")).unwrap();

    let script = "mount -t tmpfs none /var/run && mkdir -p /var/run/secrets/kubernetes.io && \
                  ln -s \"$0\" /var/run/secrets/kubernetes.io/serviceaccount && exec \"$@\"";
    let port = std::sync::Arc::new(regent::sandbox::Port::reserve().unwrap());
    let launch = cluster.program("/usr/bin/unshare").port(port.clone()).bare();
    let launch = launch
        .flags(["--map-root-user", "--mount", "/bin/sh", "-c", script, files.path().to_str().unwrap()])
        .flags([
            env!("CARGO_BIN_EXE_regent"),
            "--bind-address=127.0.0.1",
            &format!("--secure-port={}", port.number()),
        ])
        .env("PATH", "/usr/bin:/bin")
        .env("KUBERNETES_SERVICE_HOST", "127.0.0.1")
        .env("KUBERNETES_SERVICE_PORT", cluster.address().port().to_string());
    idle(launch).start().await.leads().await;
}

#[test]
fn help_and_version_are_commands_too_and_a_misspelt_command_gets_a_suggestion() {
    let run = |words: &str| {
        let output = Command::new(env!("CARGO_BIN_EXE_regent")).args(words.split(' ')).output().unwrap();
        (output.status.code(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    };
    for (command, flag) in
        [("help", "--help"), ("version", "--version"), ("help host check", "host check --help")]
    {
        assert_eq!(run(command), (Some(0), run(flag).1), "{command}");
    }
    let help = run("help").1;
    for command in ["check", "dev", "fence", "host", "status", "help", "version"] {
        let is_described =
            |line: &str| line.trim_start().strip_prefix(command).is_some_and(|rest| rest.starts_with("  "));
        assert!(help.lines().any(is_described), "{command} has no line in {help}");
    }
    let mistakes = [
        ("stauts", "did you mean status?"),
        ("help stauts", "did you mean status?"),
        ("--v=2 status", "must come before"),
        ("--leader-elect false", "--flag=false"),
    ];
    for (words, advice) in mistakes {
        let (code, text) = run(words);
        assert!(code == Some(2) && text.contains(advice), "{words}: {text}");
    }
}
