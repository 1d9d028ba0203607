//! The TLS settings of an HTTPS probe. Errors name the key and not the path, which may come from a variable.

use std::sync::Arc;

use regent_base::reload::{FileError, certificates, read_file};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};

use crate::config::Tls;
use crate::environment::{Environment, Template};

pub(super) fn client(files: &Tls, values: &Environment) -> Result<ClientConfig, String> {
    let read = |key: &str, path: &Template| {
        read_file(&files.directory.join(path.text(values))).map_err(|error| match error {
            FileError::Read { source, .. } => format!("cannot read `tls.{key}`: {source}"),
            FileError::Invalid { reason, .. } => format!("cannot use `tls.{key}`: {reason}"),
        })
    };
    let bundle =
        |key, path| certificates(&read(key, path)?).map_err(|why| format!("cannot use `tls.{key}`: {why}"));
    let provider = Arc::new(regent_base::crypto::provider());
    let anyone = Arc::new(Anyone(provider.signature_verification_algorithms));
    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let builder = builder.map_err(|error| error.to_string())?;
    let builder = match &files.ca {
        Some(path) => {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(bundle("ca", path)?);
            builder.with_root_certificates(roots)
        }
        None => builder.dangerous().with_custom_certificate_verifier(anyone),
    };
    let Some((certificate, key)) = files.cert.as_ref().zip(files.key.as_ref()) else {
        return Ok(builder.with_no_client_auth());
    };
    let key = PrivateKeyDer::from_pem_slice(&read("key", key)?)
        .map_err(|_| "`tls.key` holds no PEM-encoded key")?;
    let config = builder.with_client_auth_cert(bundle("cert", certificate)?, key);
    config.map_err(|_| "`tls.key` is of an unsupported kind, or is not the key of `tls.cert`".into())
}

/// For servers that sign their own certificates, as kubelet and the controller manager do by default.
#[derive(Debug)]
struct Anyone(WebPkiSupportedAlgorithms);

impl ServerCertVerifier for Anyone {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}
