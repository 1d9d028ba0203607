//! Both of the proxy's TLS ends.

use std::sync::Arc;

use regent::sandbox::{ControlPlane, File, User};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio_rustls::{TlsAcceptor, TlsConnector};

pub(super) fn acceptor(plane: &ControlPlane) -> TlsAcceptor {
    let verifier = WebPkiClientVerifier::builder_with_provider(roots(plane), provider());
    accepting(plane, verifier.allow_unauthenticated().build().unwrap())
}

/// Asks for no certificate.
pub fn open_acceptor(plane: &ControlPlane) -> TlsAcceptor {
    accepting(plane, WebPkiClientVerifier::no_client_auth())
}

fn accepting(plane: &ControlPlane, verifier: Arc<dyn ClientCertVerifier>) -> TlsAcceptor {
    let certificate = CertificateDer::from_pem_file(plane.path(File::ServingCertificate)).unwrap();
    let key = PrivateKeyDer::from_pem_file(plane.path(File::ServingKey)).unwrap();
    let config = ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_client_cert_verifier(verifier);
    Arc::new(config.with_single_cert(vec![certificate], key).unwrap()).into()
}

/// Presents a certificate for the same user as the client's, or none if the client had none.
pub(super) fn connector(plane: &ControlPlane, client: Option<&CertificateDer>) -> TlsConnector {
    let config = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots(plane));
    let Some(client) = client else { return Arc::new(config.with_no_client_auth()).into() };
    let credentials = plane.credentials(&user(client)).unwrap();
    let certificate = CertificateDer::from_pem_slice(credentials.certificate.as_bytes()).unwrap();
    let key = PrivateKeyDer::from_pem_slice(credentials.key.as_bytes()).unwrap();
    Arc::new(config.with_client_auth_cert(vec![certificate], key).unwrap()).into()
}

fn user(certificate: &CertificateDer) -> User {
    let (_, certificate) = x509_parser::parse_x509_certificate(certificate).unwrap();
    let subject = certificate.subject();
    let user = User::named(subject.iter_common_name().next().unwrap().as_str().unwrap());
    subject.iter_organization().fold(user, |user, group| user.in_group(group.as_str().unwrap()))
}

fn roots(plane: &ControlPlane) -> Arc<RootCertStore> {
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_file(plane.path(File::CaCertificate)).unwrap()).unwrap();
    Arc::new(roots)
}

#[allow(deprecated, reason = "ring is the one provider that is compiled in")]
fn provider() -> Arc<CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}
