//! Compares the flags with those in the running manager's static pod.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1;
use regent_controllers::Selection;
use regent_runtime::unstable::status::{Severity, Topic};
use serde::Deserialize;

use super::{Findings, Survey};
use crate::api::Resource;
use crate::cli::config::Config;
use crate::cli::flags::{self, Difference};
use crate::view::WireMeta;

/// With another value of one of these, nodes, tokens, certificates or volumes stop working.
const VITAL: [&str; 10] = [
    "allocate-node-cidrs",
    "cluster-cidr",
    "enable-garbage-collector",
    "enable-hostpath-provisioner",
    "node-cidr-mask-size",
    "node-cidr-mask-size-ipv4",
    "node-cidr-mask-size-ipv6",
    "root-ca-file",
    "service-account-private-key-file",
    "service-cluster-ip-range",
];

#[derive(Default, Deserialize)]
#[serde(default)]
struct Pod {
    metadata: WireMeta,
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    containers: Vec<Container>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Container {
    command: Vec<String>,
    args: Vec<String>,
}

/// Returns whether there was a command line to compare with.
pub(super) async fn compare(survey: &Survey, findings: &mut Findings) -> bool {
    let pods = findings
        .list::<Pod>(Topic::Flags, &survey.api, Resource::of::<v1::Pod>().collection("kube-system"))
        .await;
    let mut lines = BTreeSet::new();
    for Pod { metadata, spec } in pods.into_iter().flatten() {
        // A hosted control plane may run other clusters' managers here, but never as static pods.
        let is_static = metadata.split().0.controller().is_some_and(|owner| &*owner.kind == "Node");
        for Container { command, args } in spec.containers.into_iter().filter(|_| is_static) {
            let is_program = |word: &String| {
                word.rsplit('/').next() == Some("kube-controller-manager") && !word.starts_with('-')
            };
            let mut words = command.into_iter().chain(args).skip_while(|word| !is_program(word));
            lines.extend(words.next().map(|_| Vec::from_iter(words)));
        }
    }
    let mut has_compared = false;
    for line in lines {
        let Some((theirs, refused)) = flags::read_leniently(line) else {
            let summary = "the command line in the running manager's static pod cannot be read";
            findings.add(Severity::Unchecked, Topic::Flags, summary, "compare the flags by hand");
            continue;
        };
        has_compared = true;
        let summary = "the running manager has flags that Regent refuses";
        findings.about(
            Severity::Blocker,
            Topic::Flags,
            summary,
            "change them there first, and see that the cluster works",
            refused,
        );
        compare_controllers(survey, &theirs, findings);
        compare_values(survey, &theirs, findings);
    }
    has_compared
}

fn compare_controllers(Survey { config, inspector, .. }: &Survey, theirs: &Config, findings: &mut Findings) {
    let (Ok(ours), Ok(selected)) = (config.selection(), Selection::resolve(&theirs.controllers)) else {
        return;
    };
    let those = |names: Vec<&str>, test: &dyn Fn(&str) -> bool| {
        names.into_iter().filter(|it| test(it)).map(String::from).collect()
    };
    let lease = |it: &Config| it.lease.elect.then(|| (it.lease.namespace.clone(), it.lease.name.clone()));
    if lease(config).is_none() && lease(theirs).is_none() {
        let summary = "neither manager takes a Lease, so nothing keeps them from working at once";
        findings.add(
            Severity::Warning,
            Topic::Flags,
            summary,
            "stop the running manager before Regent starts",
        );
    } else if lease(config) != lease(theirs) {
        let both = those(inspector.names(), &|name| selected.all().contains(&name));
        let summary = "both managers would run these controllers, since they share no Lease";
        return findings.about(
            Severity::Blocker,
            Topic::Flags,
            summary,
            "turn them off in the running manager first",
            both,
        );
    }
    let stopped = those(selected.all(), &|name| !ours.all().contains(&name));
    let remedy = "add them to --controllers, or turn them off in the running manager first";
    findings.about(
        Severity::Blocker,
        Topic::Flags,
        "nobody would run these controllers while Regent leads",
        remedy,
        stopped,
    );
    let started = those(inspector.names(), &|name| !selected.all().contains(&name));
    let summary = "Regent would run controllers that the running manager does not";
    findings.about(
        Severity::Warning,
        Topic::Flags,
        summary,
        "leave them out of --controllers, unless you mean it",
        started,
    );
}

fn compare_values(Survey { config, .. }: &Survey, theirs: &Config, findings: &mut Findings) {
    let selected = config.selection().map(|it| it.all()).unwrap_or_default();
    let mut differences = flags::differences(config, theirs, &selected);
    let publishes = selected.iter().any(|name| {
        ["root-ca-", "serviceaccount-token-", "kube-apiserver-serving-"].iter().any(|it| name.starts_with(it))
    });
    differences.retain(|it| it.flag != "root-ca-file" || publishes);
    let is_key = |it: &mut Difference| {
        it.flag.ends_with("key-file") || it.flag.ends_with("cert-file") || it.flag == "root-ca-file"
    };
    let keys =
        Vec::from_iter(differences.extract_if(.., |it| config.shadow && is_key(it)).map(|it| it.to_string()));
    let remedy = "give them to the leader; `regent check` with its flags shows that they are there";
    findings.about(
        Severity::Unchecked,
        Topic::Flags,
        "this shadow has other keys than the running manager",
        remedy,
        keys,
    );
    let lacks_signer = theirs.signers().iter().any(|signer| !config.signers().contains(signer));
    let is_vital = |it: &Difference| {
        VITAL.contains(&it.flag)
            || lacks_signer && it.flag.starts_with("cluster-signing-") && it.flag.ends_with("-file")
    };
    let (vital, others): (Vec<_>, Vec<_>) = differences.into_iter().partition(is_vital);
    let lines = |all: Vec<Difference>| all.iter().map(ToString::to_string).collect();
    let summary = "flags that the cluster depends on differ from the running manager's";
    findings.about(Severity::Blocker, Topic::Flags, summary, "give Regent the same values", lines(vital));
    let summary = "flags differ from the running manager's";
    findings.about(
        Severity::Warning,
        Topic::Flags,
        summary,
        "give Regent the same values, unless you mean it",
        lines(others),
    );
}

#[test]
fn each_vital_flag_is_one_that_is_compared() {
    let config = |value: &str| {
        let value = |name: &str| {
            if name.starts_with("enable-") || name.starts_with("allocate-") {
                (!value.is_empty()).to_string()
            } else {
                value.into()
            }
        };
        flags::read_leniently(VITAL.map(|name| format!("--{name}={}", value(name))).into()).unwrap().0
    };
    let all = Selection::resolve(&["*".into()]).unwrap().all();
    let differing =
        BTreeSet::from_iter(flags::differences(&config("8"), &config(""), &all).iter().map(|it| it.flag));
    assert_eq!(differing, VITAL.into());
}
