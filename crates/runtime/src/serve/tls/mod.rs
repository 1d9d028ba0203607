//! The server's side of TLS.

mod certificates;
mod self_signed;
mod suites;

use std::io;
use std::sync::Arc;

use rustls::client::danger::HandshakeSignatureValid;
use rustls::crypto::WebPkiSupportedAlgorithms;
use rustls::pki_types::{CertificateDer, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{DigitallySignedStruct, DistinguishedName, ServerConfig, SignatureScheme};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use self::certificates::{Certificates, Resolver};
pub(crate) use self::suites::CipherSuite;
pub use self::suites::TlsVersion;
use super::{Error, Options};
use futures::future::BoxFuture;
use regent_base::crypto::{verify_tls12_signature, verify_tls13_signature};
use regent_base::serve::{ALPN_HTTP2, Handshake};

const ALPN_HTTP1: &[u8] = b"http/1.1";

pub(super) struct Acceptor {
    config: ServerConfig,
    certificates: Arc<Certificates>,
}

impl Acceptor {
    pub(super) fn load(options: &Options) -> Result<Self, Error> {
        let provider = suites::provider(&options.tls)?;
        let certificates = Arc::new(Certificates::load(options)?);
        let verifier = Arc::new(ProofOfKey(provider.signature_verification_algorithms));
        let mut config = ServerConfig::builder_with_provider(Arc::new(provider))
            .with_protocol_versions(rustls::ALL_VERSIONS)?
            .with_client_cert_verifier(verifier)
            .with_cert_resolver(Arc::new(Resolver {
                certificates: certificates.clone(),
                local: options.address,
            }));
        config.alpn_protocols =
            options.http2.then_some(ALPN_HTTP2).into_iter().chain([ALPN_HTTP1]).map(Vec::from).collect();
        Ok(Self { config, certificates })
    }
}

impl Handshake for Acceptor {
    fn accept(&self, stream: TcpStream) -> BoxFuture<'_, io::Result<TlsStream<TcpStream>>> {
        Box::pin(async move {
            stream.set_nodelay(true)?;
            // A client that dials an address sends no name, so the address it reached picks the certificate.
            let local = stream.local_addr()?.ip().to_canonical();
            let mut config = self.config.clone();
            config.cert_resolver = Arc::new(Resolver { certificates: self.certificates.clone(), local });
            TlsAcceptor::from(Arc::new(config)).accept(stream).await
        })
    }
}

/// Checks only that a client holds the key of the certificate that it shows.
///
/// Who signed that certificate is judged for each request, so that expiry and a replaced CA also apply to
/// open connections, and a stranger gets a 401 rather than a broken handshake.
#[derive(Debug)]
struct ProofOfKey(WebPkiSupportedAlgorithms);

impl ClientCertVerifier for ProofOfKey {
    fn client_auth_mandatory(&self) -> bool {
        false
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &[]
    }

    fn verify_client_cert(
        &self,
        _leaf: &CertificateDer<'_>,
        _intermediates: &[CertificateDer<'_>],
        _now: UnixTime,
    ) -> Result<ClientCertVerified, rustls::Error> {
        Ok(ClientCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, leaf, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, leaf, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
