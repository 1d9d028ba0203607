//! The signing keys.

use std::path::Path;

use k8s_openapi::api::certificates::v1::CertificateSigningRequest;
use kube::Api;
use regent::sandbox::File;

use crate::differential::cluster_manifests::{KUBELET_CLIENT, NODE_SUBJECT, signing_request};
use crate::harness::{Cluster, eventually, holds, unique};
use crate::lifecycle::Seat;

/// Whether a fresh request gets a certificate whose signature `authority` bears out.
async fn is_signed_by(cluster: &Cluster, authority: &Path) -> bool {
    let (api, name) = (Api::<CertificateSigningRequest>::all(cluster.admin()), unique("request"));
    let request =
        signing_request(&name, KUBELET_CLIENT, &NODE_SUBJECT, &[], &["digital signature", "client auth"]);
    api.create(&Default::default(), &serde_json::from_value(request).unwrap()).await.unwrap();
    let pem = eventually("it is signed", async || {
        Ok(api.get(&name).await?.status.and_then(|it| it.certificate).ok_or("it is not")?.0)
    })
    .await;
    let [issued, authority] =
        [pem, std::fs::read(authority).unwrap()].map(|pem| x509_parser::pem::parse_x509_pem(&pem).unwrap().1);
    let (issued, authority) = (issued.parse_x509().unwrap(), authority.parse_x509().unwrap());
    let algorithms: [&dyn ring::signature::VerificationAlgorithm; 2] =
        [&ring::signature::RSA_PKCS1_2048_8192_SHA256, &ring::signature::ECDSA_P256_SHA256_ASN1];
    algorithms.into_iter().any(|algorithm| {
        let key = ring::signature::UnparsedPublicKey::new(
            algorithm,
            &authority.public_key().subject_public_key.data,
        );
        key.verify(issued.tbs_certificate.as_ref(), &issued.signature_value.data).is_ok()
    })
}

#[tokio::test]
async fn an_rsa_authority_signs_and_is_replaced_only_by_a_pair_that_matches() {
    let (directory, shared) = (tempfile::tempdir().unwrap(), Cluster::shared().await);
    // Stock makes an RSA key for its own serving certificate, in the PKCS #1 form that kubeadm's has.
    let stock = Seat::new(shared).candidate(shared.stock(), [15, 10, 2]).flag("--controllers=");
    stock.flag(format!("--cert-dir={}", directory.path().display())).start().await.passes("/healthz").await;
    let [certificate, key, rsa] = ["kube-controller-manager.crt", "kube-controller-manager.key", "rsa.crt"]
        .map(|name| directory.path().join(name));
    let chain = std::fs::read_to_string(&certificate).unwrap();
    let first = chain.split_inclusive("-----END CERTIFICATE-----\n").next().unwrap();
    [&certificate, &rsa].iter().for_each(|path| std::fs::write(path, first).unwrap());

    let cluster = Cluster::dedicated().await;
    let files = [("cert", &certificate), ("key", &key)]
        .map(|(kind, path)| format!("--cluster-signing-{kind}-file={}", path.display()));
    let leader = cluster.regent().flags(files).start().await;
    assert!(is_signed_by(&cluster, &rsa).await);

    std::fs::copy(cluster.path(File::CaCertificate), &certificate).unwrap();
    eventually("the mismatch is noticed", async || {
        assert!(is_signed_by(&cluster, &rsa).await);
        holds!(leader.log().contains("the key is not that of the certificate"))
    })
    .await;
    std::fs::copy(cluster.path(File::CaKey), &key).unwrap();
    eventually("the new pair signs", async || holds!(is_signed_by(&cluster, &certificate).await)).await;
}
