//! Kubeconfig files as people write them.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::*;

fn yaml(cluster: &Cluster, authority: &str, user: &str) -> String {
    format!(
        "clusters:\n- name: it\n  cluster:\n    server: https://{}\n    {authority}\n\
         users:\n- name: it\n  user:\n    {user}\n\
         contexts:\n- {{name: it, context: {{cluster: it, user: it}}}}\n- {{name: unused, context: {{user: it}}}}\n\
         current-context: it\n",
        cluster.address()
    )
}

/// Wrapped as the `base64` program wraps it.
fn block(name: &str, content: &str) -> String {
    let encoded = BASE64_STANDARD.encode(content);
    let lines =
        encoded.as_bytes().chunks(76).map(|line| format!("\n      {}", str::from_utf8(line).unwrap()));
    format!("{name}-data: |{}", String::from_iter(lines))
}

#[tokio::test]
async fn yaml_blocks_an_unused_context_and_a_windows_editor_change_nothing() {
    let cluster = Cluster::shared().await;
    let credentials = cluster.credentials(&User::admin()).unwrap();
    let authority = std::fs::read_to_string(cluster.path(File::CaCertificate)).unwrap();
    let user = [block("client-certificate", &credentials.certificate), block("client-key", &credentials.key)];
    let file = yaml(cluster, &block("certificate-authority", &authority), &user.join("\n    "));
    both_connect(cluster, &file, &[]).await;
    both_connect(cluster, format!("\u{feff}---\n# Ours.\n{file}\n").replace('\n', "\r\n"), &[]).await;

    // client-go would send the line break.
    let token = admin_token(cluster).await;
    let file =
        yaml(cluster, &block("certificate-authority", &authority), &format!("token: |\n      {token}"));
    let replica = regent(&Seat::new(cluster), &save(cluster, file), &[]).await;
    replica.leads().await;
    assert!(!replica.log().contains(&token));

    // And the byte order mark.
    let saved = save(cluster, format!("\u{feff}{token}\r\n"));
    let file = yaml(
        cluster,
        &block("certificate-authority", &authority),
        &format!("tokenFile: {}", saved.display()),
    );
    regent(&Seat::new(cluster), &save(cluster, file), &[]).await.leads().await;
}

#[tokio::test]
async fn an_empty_string_means_unset() {
    let cluster = Cluster::shared().await;
    let empty = |names: &str| Value::from_iter(names.split(' ').map(|name| (name, "")));
    let server = empty("tls-server-name proxy-url certificate-authority-data");
    let user = empty(
        "username password token tokenFile as as-uid client-certificate client-certificate-data client-key client-key-data",
    );
    for identity in [json!({"token": admin_token(cluster).await}), admin(cluster)] {
        both_connect(cluster, kubeconfig(cluster, server.clone(), user.clone().with(identity)), &[]).await;
    }
}

#[tokio::test]
async fn pem_files_may_hold_blank_lines_remarks_and_other_blocks() {
    let cluster = Cluster::shared().await;
    let pem = |file| std::fs::read_to_string(cluster.path(file)).unwrap();
    let bundle = format!(
        "\n\nFront proxy\n{}\n\n{}\n\n",
        pem(File::FrontProxyCaCertificate),
        pem(File::CaCertificate)
    );
    let credentials = cluster.credentials(&User::admin()).unwrap();
    let public = rcgen::KeyPair::from_pem(&credentials.key).unwrap().public_key_pem();
    let user = json!({
        "client-certificate": save(cluster, credentials.certificate.replace('\n', "\r\n")),
        "client-key": save(cluster, credentials.key + &public),
    });
    let server = json!({"certificate-authority": save(cluster, bundle)});
    both_connect(cluster, kubeconfig(cluster, server, user), &[]).await;
}

#[tokio::test]
async fn what_cannot_work_is_refused_with_its_true_cause() {
    let cluster = Cluster::shared().await;
    for (server, user, cause) in [
        (json!({"certificate-authority": save(cluster, "text")}), json!({}), "holds no whole certificate"),
        (json!({}), json!({"client-key": cluster.path(File::CaKey)}), "does not belong to the certificate"),
        (
            json!({}),
            json!({"client-key": cluster.path(File::CaCertificate)}),
            "no whole, unencrypted private key",
        ),
        (json!({"insecure-skip-tls-verify": true}), json!({}), "and insecure-skip-tls-verify; remove one"),
        (json!({"proxy-url": "ftp://127.0.0.1:1"}), json!({}), "the proxy in proxy-url is not"),
        (json!({"tls-server-name": "other.example"}), json!({}), "not for the name other.example"),
        (
            json!({"certificate-authority": cluster.path(File::FrontProxyCaCertificate)}),
            json!({}),
            "not signed by a trusted authority",
        ),
    ] {
        both_refuse(cluster, kubeconfig(cluster, server, admin(cluster).with(user)), cause).await;
    }
}
