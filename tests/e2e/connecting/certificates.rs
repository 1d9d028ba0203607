//! Certificates as `openssl` makes them, of the API server, of Regent, and of Regent's callers.

use k8s_openapi::api::certificates::v1::CertificateSigningRequest;
use regent::sandbox::ControlPlane;
use tempfile::TempDir;

use super::*;
use crate::differential::cluster_manifests::{KUBELET_CLIENT, NODE_SUBJECT, signing_request};
use crate::harness::{eventually, openssl};
use crate::serving::serving;

const P256: &str = "-newkey ec -pkeyopt ec_paramgen_curve:P-256";
const P384: &str = "-newkey ec -pkeyopt ec_paramgen_curve:P-384";
const P521: &str = "-newkey ec -pkeyopt ec_paramgen_curve:P-521";
const RSA: &str = "-newkey rsa:2048";

/// A name, its key, its issuer with the digest, and one extension.
const CLIENTS: [[&str; 4]; 6] = [
    ["version-1", RSA, "p256", ""],
    ["sha-512", P256, "p256 -sha512", ""],
    ["p-384", P384, "p521 -sha384", ""],
    ["p-521", P521, "p521 -sha512", ""],
    ["any-usage", P256, "p521", "extendedKeyUsage=anyExtendedKeyUsage"],
    ["also-a-ca", P256, "p256", "basicConstraints=CA:TRUE"],
];

/// Holds `NAME.crt` and `NAME.key` for each name. Every subject is an administrator, and a server for `NAME.test`.
struct Pki(TempDir);

impl Pki {
    /// With the authorities `p256` and `p521`, which the file `bundle.crt` holds beside the shared cluster's.
    async fn new() -> Self {
        let pki = Self(tempfile::tempdir().unwrap());
        pki.self_signed("p256", P256);
        pki.self_signed("p521", P521);
        let files =
            [pki.file("p256.crt"), pki.file("p521.crt"), Cluster::shared().await.path(File::CaCertificate)];
        std::fs::write(pki.file("bundle.crt"), files.map(|it| std::fs::read(it).unwrap()).concat()).unwrap();
        CLIENTS.into_iter().for_each(|client| pki.issue(client));
        pki
    }

    fn file(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn request(&self, name: &str, options: &str) {
        let subject = format!("-subj /O=system:masters/CN={name} -addext subjectAltName=DNS:{name}.test");
        openssl(self.0.path(), &format!("req -nodes -keyout {name}.key {subject} {options}"));
    }

    fn self_signed(&self, name: &str, key: &str) {
        self.request(name, &format!("{key} -x509 -out {name}.crt"));
    }

    fn issue(&self, [name, key, issuer, extension]: [&str; 4]) {
        self.request(name, &format!("{key} -out request"));
        std::fs::write(self.file("extensions"), format!("subjectAltName=DNS:{name}.test\n{extension}"))
            .unwrap();
        let extensions = if extension.is_empty() { "" } else { "-extfile extensions" };
        let (issuer, digest) = issuer.split_once(' ').unwrap_or((issuer, ""));
        let issuer = format!("-CA {issuer}.crt -CAkey {issuer}.key");
        openssl(
            self.0.path(),
            &format!("x509 -req -in request -out {name}.crt {issuer} {digest} {extensions}"),
        );
    }

    fn user(&self, name: &str) -> Value {
        json!({"client-certificate": self.file(&format!("{name}.crt")), "client-key": self.file(&format!("{name}.key"))})
    }

    fn server(&self, name: &str, authority: &str) -> Value {
        json!({"tls-server-name": format!("{name}.test"), "certificate-authority": self.file(&format!("{authority}.crt"))})
    }
}

#[tokio::test]
async fn the_api_server_is_reached_with_each_certificate_that_go_accepts_and_no_other() {
    let pki = Pki::new().await;
    pki.self_signed("own-ca", RSA);
    pki.issue(["pinned", P256, "p256", "basicConstraints=CA:FALSE"]);
    pki.issue(["long-digest", P256, "p256 -sha512", "extendedKeyUsage=serverAuth"]);
    pki.issue(["for-clients", P256, "p256", "extendedKeyUsage=clientAuth"]);
    pki.issue(["by-a-leaf", P256, "pinned", "extendedKeyUsage=serverAuth"]);
    pki.issue(["sha-1", P256, "p256 -sha1", "extendedKeyUsage=serverAuth"]);
    let servers = [
        ("sha-1", "p256", Some("issue one with SHA-256 or better")),
        ("own-ca", "own-ca", None),
        ("p521", "p521", None),
        ("pinned", "pinned", None),
        ("long-digest", "p256", None),
        ("any-usage", "p521", None),
        ("also-a-ca", "bundle", None),
        ("for-clients", "p256", Some("extended key usage")),
        ("by-a-leaf", "pinned", Some("not allowed to sign")),
        ("own-ca", "bundle", Some("not signed by a trusted authority")),
    ];
    let mut plane = ControlPlane::builder()
        .keys_of(Cluster::shared().await)
        .api_server_flag(format!("--client-ca-file={}", pki.file("bundle.crt").display()));
    for (name, ..) in servers {
        let stem = pki.file(name).display().to_string();
        plane = plane.api_server_flag(format!("--tls-sni-cert-key={stem}.crt,{stem}.key:{name}.test"));
    }
    let cluster = &Cluster::unaudited(plane).await;

    for [name, ..] in CLIENTS {
        both_connect(cluster, kubeconfig(cluster, json!({}), pki.user(name)), &[]).await;
    }
    for (name, authority, refusal) in servers {
        let kubeconfig = kubeconfig(cluster, pki.server(name, authority), admin(cluster));
        match refusal {
            None => both_connect(cluster, kubeconfig, &[]).await,
            Some(cause) => drop(both_refuse(cluster, kubeconfig, cause).await),
        }
    }

    let (server, trusted) = (pki.server("own-ca", "own-ca"), pki.file("own-ca.crt").display().to_string());
    let unnamed = kubeconfig(cluster, server.with(json!({"certificate-authority": ""})), admin(cluster));
    both_connect(cluster, &unnamed, &[("SSL_CERT_FILE", &trusted)]).await;
    both_refuse(cluster, unnamed, "not signed by a trusted authority").await;

    openssl(pki.0.path(), "pkey -in sha-512.key -out encrypted.key -aes128 -passout pass:word");
    let encrypted = pki.user("sha-512").with(json!({"client-key": pki.file("encrypted.key")}));
    let refused = both_refuse(cluster, kubeconfig(cluster, json!({}), encrypted), "decrypt it with").await;
    assert_eq!(refused.exit_code().await, Some(2));

    let signing = [("cert", "p521.crt"), ("key", "p521.key")]
        .map(|(kind, name)| format!("--cluster-signing-{kind}-file={}", pki.file(name).display()));
    let _leader = cluster.regent().flags(signing).start().await;
    let api = kube::Api::<CertificateSigningRequest>::all(cluster.admin());
    let request =
        signing_request("node", KUBELET_CLIENT, &NODE_SUBJECT, &[], &["digital signature", "client auth"]);
    api.create(&Default::default(), &serde_json::from_value(request).unwrap()).await.unwrap();
    let issued = eventually("an authority on P-521 signs", async || {
        Ok(api.get("node").await?.status.and_then(|it| it.certificate).ok_or("it has not")?.0)
    });
    std::fs::write(pki.file("issued.crt"), issued.await).unwrap();
    openssl(pki.0.path(), "verify -CAfile p521.crt issued.crt");
}

#[tokio::test]
async fn our_own_port_serves_and_accepts_the_same_certificates() {
    let (pki, cluster) = (Pki::new().await, Cluster::shared().await);
    pki.self_signed("stranger", P521);
    pki.issue(["for-servers", P256, "p256", "extendedKeyUsage=serverAuth"]);
    let trusting = format!("--client-ca-file={}", pki.file("bundle.crt").display());
    let showing = format!("--tls-sni-cert-key={0}.crt,{0}.key", pki.file("p521").display());
    let replica = serving(&[&trusting, &showing]).await;
    let server =
        pki.server("p521", "p521").with(json!({"server": format!("https://{}", replica.port().address())}));
    let callers = CLIENTS
        .map(|[name, ..]| (name, true))
        .into_iter()
        .chain([("stranger", false), ("for-servers", false)]);
    for (name, is_let_in) in callers {
        let file = save(cluster, kubeconfig(cluster, server.clone(), pki.user(name)).to_string());
        let output = kubectl(&file, &[]).await;
        assert_eq!(output.status.success(), is_let_in, "{name}: {}", String::from_utf8_lossy(&output.stderr));
    }
}
