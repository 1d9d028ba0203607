//! A client whose every TLS setting and header byte is the test's to choose.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, Error, SignatureScheme, SupportedProtocolVersion};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use crate::harness::{Check, Replica};

pub struct Caller {
    pub host: &'static str,
    pub version: &'static SupportedProtocolVersion,
    pub alpn: &'static [&'static str],
    /// The PEM of a certificate and of its key.
    pub identity: Option<(String, String)>,
}

impl Default for Caller {
    fn default() -> Self {
        Self { host: "127.0.0.1", version: &rustls::version::TLS13, alpn: &[], identity: None }
    }
}

impl Caller {
    pub async fn connect(&self, replica: &Replica) -> Check<TlsStream<TcpStream>> {
        #[allow(deprecated, reason = "the server is built on ring too")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let builder =
            ClientConfig::builder_with_provider(provider).with_protocol_versions(&[self.version])?;
        let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(AnyServer));
        let mut config = match &self.identity {
            Some((certificate, key)) => builder.with_client_auth_cert(
                vec![CertificateDer::from_pem_slice(certificate.as_bytes())?],
                PrivateKeyDer::from_pem_slice(key.as_bytes())?,
            )?,
            None => builder.with_no_client_auth(),
        };
        config.alpn_protocols = self.alpn.iter().map(|name| name.as_bytes().to_vec()).collect();
        let stream = TcpStream::connect(replica.port().address()).await?;
        Ok(TlsConnector::from(Arc::new(config)).connect(self.host.try_into()?, stream).await?)
    }

    pub async fn certificate(&self, replica: &Replica) -> CertificateDer<'static> {
        self.connect(replica).await.unwrap().get_ref().1.peer_certificates().unwrap()[0].clone()
    }

    /// The whole answer, status line included. Each of `headers` ends in CRLF.
    pub async fn get(&self, replica: &Replica, path: &str, headers: &str) -> String {
        let mut stream = self.connect(replica).await.unwrap();
        let request = format!("GET {path} HTTP/1.1\r\nHost: regent\r\nConnection: close\r\n{headers}\r\n");
        // A server that refuses a request may close before it has read all of it.
        let _ = stream.write_all(request.as_bytes()).await;
        let mut answer = Vec::new();
        let _ = stream.read_to_end(&mut answer).await;
        String::from_utf8(answer).unwrap()
    }
}

#[derive(Debug)]
struct AnyServer;

type Signed = Result<HandshakeSignatureValid, Error>;

impl ServerCertVerifier for AnyServer {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(&self, _: &[u8], _: &CertificateDer<'_>, _: &DigitallySignedStruct) -> Signed {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn verify_tls13_signature(&self, _: &[u8], _: &CertificateDer<'_>, _: &DigitallySignedStruct) -> Signed {
        Ok(HandshakeSignatureValid::assertion())
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        vec![SignatureScheme::ECDSA_NISTP256_SHA256, SignatureScheme::ECDSA_NISTP384_SHA384]
    }
}
