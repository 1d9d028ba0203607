use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::CipherSuite::TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256;
use rustls::pki_types::CertificateDer;
use rustls::version::TLS12;

use super::caller::Caller;
use super::{idle, serving};
use crate::harness::{Cluster, Replica, ensure, eventually};

/// Writes a new certificate and its key to one file.
fn issue(path: &Path, host: &str) -> CertificateDer<'static> {
    let pair = rcgen::generate_simple_self_signed([host.to_owned()]).unwrap();
    fs::write(path, pair.cert.pem() + &pair.signing_key.serialize_pem()).unwrap();
    pair.cert.der().clone()
}

async fn comes_to_serve(replica: &Replica, certificate: &CertificateDer<'_>) {
    eventually("the new certificate is served", async || {
        ensure!(Caller::default().certificate(replica).await == *certificate, "it is another");
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_replaced_certificate_is_served_and_a_truncated_one_is_not() {
    let directory = tempfile::tempdir().unwrap();
    let [live, next, target] = ["live", "next", "target"].map(|name| directory.path().join(name));
    let first = issue(&live, "a");
    let flags = ["cert", "private-key"].map(|kind| format!("--tls-{kind}-file={}", live.display()));
    let replica = serving(&[&flags[0], &flags[1]]).await;
    comes_to_serve(&replica, &first).await;

    let renamed = issue(&next, "b");
    fs::rename(&next, &live).unwrap();
    comes_to_serve(&replica, &renamed).await;

    let linked = issue(&target, "c");
    symlink(&target, &next).unwrap();
    fs::rename(&next, &live).unwrap();
    comes_to_serve(&replica, &linked).await;

    fs::File::options().write(true).open(&target).unwrap().set_len(200).unwrap();
    eventually("the bad file is reported", async || {
        assert_eq!(Caller::default().certificate(&replica).await, linked);
        ensure!(replica.log().contains("keeping the last good value"), "no warning");
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn a_self_signed_certificate_in_a_directory_is_private_and_is_kept() {
    let directory = tempfile::tempdir().unwrap();
    let flag = format!("--cert-dir={}/new", directory.path().display());
    let first = Caller::default().certificate(&serving(&[&flag]).await).await;
    assert_eq!(Caller::default().certificate(&serving(&[&flag]).await).await, first);
    let key = fs::metadata(directory.path().join("new/kube-controller-manager.key")).unwrap();
    assert_eq!(key.permissions().mode() & 0o777, 0o600);
}

#[tokio::test]
async fn the_name_that_a_client_asks_for_picks_the_certificate() {
    let directory = tempfile::tempdir().unwrap();
    let [wild, exact] = ["wild", "exact"].map(|name| directory.path().join(name));
    let flags = [(&wild, ":*.test,127.0.0.1"), (&exact, "")]
        .map(|(path, names)| format!("--tls-sni-cert-key={0},{0}{names}", path.display()));
    let (wild, exact) = (issue(&wild, "unused"), issue(&exact, "a.test"));
    let replica = serving(&[&flags[0], &flags[1]]).await;
    let served = async |host| Caller { host, ..Caller::default() }.certificate(&replica).await;
    assert_eq!(served("a.test").await, exact);
    assert_eq!(served("b.test").await, wild);
    assert_eq!(served("127.0.0.1").await, wild);
    assert!(![wild, exact].contains(&served("unused").await));
}

#[tokio::test]
async fn the_minimum_version_and_the_suites_limit_the_handshake() {
    let old = Caller { version: &TLS12, ..Caller::default() };
    assert!(old.connect(&serving(&["--tls-min-version=VersionTLS13"]).await).await.is_err());
    let suites = "--tls-cipher-suites=TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305,TLS_RSA_WITH_RC4_128_SHA";
    let replica = serving(&[suites]).await;
    let suite = old.connect(&replica).await.unwrap().get_ref().1.negotiated_cipher_suite().unwrap();
    assert_eq!(suite.suite(), TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256);
    replica.logged("not offered: TLS_RSA_WITH_RC4_128_SHA").await;
}

#[tokio::test]
async fn http2_is_served_unless_it_is_disabled() {
    let caller = Caller { alpn: &["h2", "http/1.1"], ..Caller::default() };
    let replica = serving(&["--http2-max-streams-per-connection=7"]).await;
    let stream = TokioIo::new(caller.connect(&replica).await.unwrap());
    let (mut sender, mut connection) =
        hyper::client::conn::http2::handshake(TokioExecutor::new(), stream).await.unwrap();
    let request = http::Request::get("https://regent/healthz").body(String::new()).unwrap();
    tokio::select! {
        answer = sender.send_request(request) => assert_eq!(answer.unwrap().status(), 200),
        end = &mut connection => panic!("the connection ended: {end:?}"),
    }
    assert_eq!(connection.current_max_send_streams(), 7);
    let replica = serving(&["--disable-http2-serving"]).await;
    assert_eq!(caller.connect(&replica).await.unwrap().get_ref().1.alpn_protocol(), Some(&b"http/1.1"[..]));
}

#[tokio::test]
async fn unusable_tls_settings_end_with_code_2() {
    for flag in ["--tls-cipher-suites=TLS_RSA_WITH_RC4_128_SHA", "--tls-sni-cert-key=absent,absent"] {
        let replica = idle(Cluster::shared().await.regent()).flag(flag).start().await;
        assert_eq!(replica.exit_code().await, Some(2));
        assert!(replica.log().lines().last().unwrap().contains(flag.split_once('=').unwrap().0));
    }
}

#[tokio::test]
async fn the_curves_limit_the_key_exchange() {
    let replica = serving(&["--tls-curve-preferences=4588,24"]).await;
    let connection = Caller::default().connect(&replica).await.unwrap();
    assert_eq!(
        connection.get_ref().1.negotiated_key_exchange_group().unwrap().name(),
        rustls::NamedGroup::secp384r1
    );
}
