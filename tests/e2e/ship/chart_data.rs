//! Holds the chart's data to its sources. `src/cli/chart_data.rs` does so for the list of controllers.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding};
use kube::Api;
use regent::sandbox::ControlPlane;
use serde_json::json;

use super::{shipped, text_of, tools, yaml};
use crate::differential::{LATER_APIS, LATER_GATES};
use crate::harness::Cluster;
use crate::host::rig::REGENT;

const COMMAND: &str = "UPDATE_DOCS=1 cargo test --test e2e chart_data";

fn hold(name: &str, source: &str, content: &str) {
    let path = format!("charts/regent/data/{name}");
    let content = format!("# Written by `{COMMAND}`, from {source}.\n{content}");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(shipped(&path), &content).unwrap();
    }
    assert!(text_of(&path) == content, "run `{COMMAND}`");
}

#[test]
fn the_alerts_are_the_shipped_ones() {
    let source = "manifests/monitoring/alerts.yaml";
    hold("alerts.yaml", source, &text_of(source));
}

#[tokio::test]
async fn the_fence_is_the_programs_own() {
    let mut command = Command::new(REGENT);
    command.args(["fence", "manifest", "--lease=kube-system/the-lease"]);
    let manifest = tools::output(command).await.unwrap();
    let policy: Vec<_> =
        manifest.split("---\n").filter(|it| it.contains("kind: ValidatingAdmission")).collect();
    hold("fence.yaml", "`regent fence manifest`", &policy.join("---\n"));
}

#[test]
fn only_the_token_controller_needs_rules_of_the_charts_own() {
    let controllers = yaml(&text_of("charts/regent/data/controllers.yaml"));
    let all = controllers.as_object().unwrap().iter();
    let accountless = all.filter(|(_, it)| it["built"] == true && it["account"].is_null());
    let names: Vec<_> = accountless.map(|(name, _)| name).collect();
    assert_eq!(names, ["serviceaccount-token-controller"], "give the others rules in templates/rbac.yaml");
}

#[tokio::test]
async fn the_roles_are_the_api_servers_own() {
    // The server makes the roles of a feature only with its gate.
    let gates = format!("{LATER_GATES},PodCertificateRequest=true");
    let cluster =
        Cluster::start(ControlPlane::builder().api_server_flag(gates).api_server_flag(LATER_APIS)).await;
    let admin = cluster.admin();
    let bindings = Api::<ClusterRoleBinding>::all(admin.clone()).list(&Default::default()).await.unwrap();
    let mut file = String::new();
    for binding in bindings.into_iter().filter(|it| it.role_ref.name.starts_with("system:controller:")) {
        let role = Api::<ClusterRole>::all(admin.clone()).get(&binding.role_ref.name).await.unwrap();
        let mut reads = BTreeMap::<_, BTreeSet<_>>::new();
        for rule in role.rules.iter().flatten().filter(|rule| rule.resource_names.is_none()) {
            let allows = |verb: &&str| rule.verbs.iter().any(|it| it == verb || it == "*");
            let groups = rule.api_groups.iter().flatten().filter(|group| *group != "extensions");
            for (group, resource) in
                groups.flat_map(|group| rule.resources.iter().flatten().map(move |it| (group, it)))
            {
                let named = |resource: &str| format!("{resource}.{group}").trim_end_matches('.').to_owned();
                for verb in ["get", "list", "watch"].into_iter().filter(allows) {
                    reads.entry(named(resource)).or_default().insert(verb);
                }
            }
        }
        let account = &binding.subjects.unwrap()[0].name;
        file += &format!("{account}:\n  reads: {}\n", json!(reads));
    }
    hold("roles.yaml", "the roles system:controller:*", &file);
}
