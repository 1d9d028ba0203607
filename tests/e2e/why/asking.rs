//! The command line, the list of all that is stuck, and what is read for an answer.

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ConfigMap, PersistentVolumeClaim};
use regent::sandbox::{PodBehavior, Program, User};
use serde_json::{Value, json};

use super::desk::{Desk, behaving, blames, claim, why};
use super::under_regent;
use crate::controllers::objects::workload;
use crate::harness::{Kubectl, Match, eventually, holds};

#[tokio::test]
async fn kubectls_spellings_and_the_plug_in_give_one_answer() {
    let desk = Desk::new(under_regent().await).await;
    desk.put::<Deployment>("web", workload("web", 1)).await;
    let (answer, namespace) = (desk.is_healthy("deploy/web").await, &desk.namespace);
    for object in ["deployment web", "Deployment/web", "deployments.apps/web", "deploy.v1.apps web"] {
        assert_eq!(
            why(&desk.admin, &format!("--namespace={namespace} {object}")).await.text,
            answer,
            "{object}"
        );
    }
    let config = Kubectl::new(desk.admin.clone(), namespace);
    config
        .run(&format!("config set-context shop --cluster=sandbox --user=sandbox --namespace={namespace}"))
        .await;
    assert_eq!(
        why("/nowhere".as_ref(), &format!("deploy/web --context shop --kubeconfig {}", desk.admin.display()))
            .await
            .text,
        answer
    );

    let directory = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_regent"), directory.path().join("kubectl-why")).unwrap();
    let mut kubectl = tokio::process::Command::new(Program::Kubectl.locate().await.unwrap());
    kubectl
        .env_clear()
        .env("PATH", directory.path())
        .env("KUBECONFIG", std::env::join_paths(["/nowhere".as_ref(), &*desk.admin]).unwrap());
    assert_eq!(
        kubectl.args(["why", "deploy/web", &format!("-n{namespace}")]).output().await.unwrap().stdout,
        answer.as_bytes()
    );

    for (words, code, remedy) in [
        ("deploy/wbe", 1, "there is no deployment/wbe in the Namespace default; check the name and -n"),
        ("-n absent", 1, "there is no namespace/absent"),
        ("dploy/web", 2, "`kubectl api-resources` lists them"),
        ("deploy", 2, "as KIND/NAME"),
        ("deploy/../../secrets", 2, "as KIND/NAME"),
        ("deploy/web -A", 2, "regent why --help"),
        ("-n ..", 2, "--namespace: "),
        ("--context=absent", 2, "no context called \"absent\""),
    ] {
        let output = why(&desk.admin, words).await;
        assert!(
            output.code == Some(code) && output.text.contains(remedy) && output.text.lines().count() == 1,
            "{words}: {}",
            output.text
        );
    }
}

#[tokio::test]
async fn without_an_object_all_that_is_stuck_is_listed_by_cause() {
    let desk = Desk::new(under_regent().await).await;
    let (namespace, here) = (&desk.namespace, format!("-n {}", desk.namespace));
    desk.put::<Deployment>("twin", workload("twin", 1)).await;
    desk.is_healthy("deploy/twin").await;
    assert_eq!(
        why(&desk.admin, &here).await.text,
        format!("Nothing is stuck in the Namespace {namespace}.\n")
    );

    for name in ["a", "b"] {
        desk.put::<Deployment>(name, behaving(workload(name, 2), Some(PodBehavior::Unready))).await;
    }
    desk.put::<PersistentVolumeClaim>("data", claim(Some("fsat"))).await;
    desk.put::<ConfigMap>("held", json!({"metadata": {"finalizers": ["example.com/hold"]}})).await;
    desk.delete::<ConfigMap>("held").await;
    let listed = async |words: &str| {
        let survey: Value =
            serde_json::from_str(&why(&desk.admin, &format!("{words} -o json")).await.text).unwrap();
        let groups = survey["groups"].as_array().unwrap().iter();
        let findings =
            groups.flat_map(|group| group["findings"].as_array().unwrap().iter().map(move |it| (group, it)));
        let ours = findings.filter(|(_, it)| it["namespace"] == **namespace);
        Vec::from_iter(ours.map(|(group, it)| {
            format!("{} {}", group["reason"].as_str().unwrap(), it["name"].as_str().unwrap())
        }))
    };
    let expected = ["Finalizer held", "NotReady a", "NotReady b", "NoStorageClass data"];
    eventually("all are listed", async || {
        let listed = listed(&here).await;
        holds!(listed == expected, "{listed:?}")
    })
    .await;
    assert_eq!(listed("-A").await, expected);
    let text = why(&desk.admin, &here).await.text;
    assert!(text.contains("\nNotReady (2)\n  deployment/a: pod/a-"), "{text}");
    eprint!("{text}");
}

#[tokio::test]
async fn it_only_reads_and_only_the_objects_own_pods_and_says_what_it_may_not_read() {
    let desk = Desk::new(under_regent().await).await;
    let (proxy, here) = (desk.cluster.proxy(), format!("-n {}", desk.namespace));
    desk.put::<Deployment>("web", behaving(workload("web", 1), Some(PodBehavior::Unready))).await;
    desk.put::<PersistentVolumeClaim>("data", claim(Some("fsat"))).await;
    blames(&proxy.kubeconfig(&User::admin()), &format!("deploy/web {here}"), "NotReady", &[]).await;
    let seen = proxy.seen(&Match::any());
    assert!(seen.iter().all(|it| it.method == http::Method::GET && !it.is_watch()));
    let lists = Vec::from_iter(seen.iter().filter(|it| it.path.ends_with("/pods")).map(|it| &it.query));
    assert!(!lists.is_empty() && lists.iter().all(|it| it.contains("labelSelector=app%3Dweb")), "{lists:?}");

    let tenant = desk.cluster.kubeconfig(&User::named("tenant")).unwrap();
    let refused = why(&tenant, &format!("deploy/web {here}")).await;
    assert!(
        refused.code == Some(1) && refused.text.contains("cannot read deployments.apps: forbidden"),
        "{}",
        refused.text
    );
    desk.kubectl.run("create rolebinding tenant --clusterrole=view --user=tenant").await;
    blames(&tenant, &format!("deploy/web {here}"), "NotReady", &["Not read: nodes: forbidden"]).await;
    blames(
        &tenant,
        &format!("pvc/data {here}"),
        "Unreadable",
        &["cannot read storageclasses.storage.k8s.io: forbidden"],
    )
    .await;
    assert!(
        why(&tenant, &here)
            .await
            .text
            .lines()
            .any(|it| it.starts_with("Not read: ") && it.contains("secrets"))
    );
}
