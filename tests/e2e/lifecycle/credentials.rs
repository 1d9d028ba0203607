//! Files that are replaced while the process runs.

use std::fs;
use std::path::Path;

use k8s_openapi::api::core::v1::ConfigMap;
use regent::sandbox::{File, User};
use serde_json::{Value, json};

use super::seat::{BRISK, Seat};
use crate::harness::{Cluster, Replica, ensure, eventually, unique};

/// Replaces `path` as a rename does, then as a symlink swap does, then cuts it off. After each step,
/// `is_in_use` waits until the numbered one of `contents` is what the replica goes by.
async fn replace_three_ways(
    replica: &Replica,
    path: &Path,
    contents: [String; 3],
    is_in_use: impl AsyncFn(usize),
) {
    is_in_use(0).await;
    let (staged, target) = (path.with_extension("staged"), path.with_extension("target"));
    fs::write(&staged, &contents[1]).unwrap();
    fs::rename(&staged, path).unwrap();
    is_in_use(1).await;

    fs::write(&target, &contents[2]).unwrap();
    std::os::unix::fs::symlink(&target, &staged).unwrap();
    fs::rename(&staged, path).unwrap();
    is_in_use(2).await;

    fs::write(&target, &contents[0][..100]).unwrap();
    let warning = replica.logged("keeping the last good value").await;
    assert!(warning.contains(path.to_str().unwrap()), "{warning}");
    is_in_use(2).await;
    let log = replica.log();
    assert!(contents.iter().all(|secret| !log.contains(&secret[60..90])), "the log quotes the file");
}

/// Runs a leader whose kubeconfig has `user`, and replaces `path` under it. `names` are the three identities.
async fn renews_as_each(
    cluster: &Cluster,
    user: Value,
    path: &Path,
    contents: [String; 3],
    names: [String; 3],
) {
    fs::write(path, &contents[0]).unwrap();
    let server = json!({"server": format!("https://{}", cluster.address()), "certificate-authority": cluster.path(File::CaCertificate)});
    let kubeconfig = json!({
        "clusters": [{"name": "it", "cluster": server}],
        "users": [{"name": "it", "user": user}],
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
        "current-context": "it",
    });
    let file = path.with_extension("kubeconfig");
    fs::write(&file, kubeconfig.to_string()).unwrap();
    let seat = Seat::new(cluster);
    let leader =
        seat.regent(BRISK).flags([format!("--kubeconfig={}", file.display()), "--v=10".into()]).start().await;
    leader.leads().await;
    replace_three_ways(&leader, path, contents, async |index| {
        seat.is_renewed(2).await;
        eventually("the Lease is renewed under that identity", async || {
            let user = seat.writes().pop().ok_or("no write")?.user.username;
            ensure!(user == names[index], "it is renewed by {user}");
            Ok(())
        })
        .await;
    })
    .await;
}

#[tokio::test]
async fn a_replaced_client_certificate_is_used_without_a_restart() {
    let cluster = Cluster::shared().await;
    let names = ["first", "second", "third"].map(String::from);
    let contents = names.clone().map(|name| {
        let credentials = cluster.credentials(&User::named(name).in_group("system:masters")).unwrap();
        credentials.certificate + &credentials.key
    });
    let path = cluster.directory().join(unique("client"));
    renews_as_each(cluster, json!({"client-certificate": path, "client-key": path}), &path, contents, names)
        .await;
}

#[tokio::test]
async fn a_replaced_token_file_is_used_without_a_restart() {
    let cluster = Cluster::shared().await;
    let namespace = cluster.namespace("tokens").await;
    let kubectl = cluster.kubectl(&namespace);
    let group = format!("system:serviceaccounts:{namespace}");
    kubectl
        .run(&format!("create clusterrolebinding {namespace} --clusterrole=cluster-admin --group={group}"))
        .await;
    let mut contents = [const { String::new() }; 3];
    for (index, token) in contents.iter_mut().enumerate() {
        kubectl.run(&format!("create serviceaccount account-{index}")).await;
        *token = kubectl.run(&format!("create token account-{index}")).await;
    }
    let names = [0, 1, 2].map(|index| format!("system:serviceaccount:{namespace}:account-{index}"));
    let path = cluster.directory().join(unique("token"));
    renews_as_each(cluster, json!({"tokenFile": path}), &path, contents, names).await;
}

#[tokio::test]
async fn a_replaced_root_ca_is_published_without_a_restart() {
    let cluster = Cluster::dedicated().await;
    let files = [File::CaCertificate, File::FrontProxyCaCertificate, File::ServingCertificate];
    let contents = files.map(|file| fs::read_to_string(cluster.path(file)).unwrap());
    let path = cluster.directory().join("root-ca");
    fs::write(&path, &contents[0]).unwrap();
    let leader = cluster.regent().flag(format!("--root-ca-file={}", path.display())).start().await;
    replace_three_ways(&leader, &path, contents.clone(), async |index| {
        // One Namespace that was there before the change, and one that was not.
        for namespace in ["default".into(), cluster.namespace("later").await] {
            eventually("the bundle is published", async || {
                let map = cluster.api::<ConfigMap>(&namespace).get("kube-root-ca.crt").await?;
                ensure!(map.data.unwrap()["ca.crt"] == contents[index]);
                Ok(())
            })
            .await;
        }
    })
    .await;
}
