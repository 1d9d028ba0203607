//! The client's side of TLS: whom it trusts, and which certificate it shows.

use std::path::PathBuf;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use kube::client::ConfigExt;
use regent_base::crypto::{self, Authorities, Purpose};
use regent_base::reload::{self, Reloaded};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::sign::SingleCertAndKey;
use rustls::{ClientConfig, DigitallySignedStruct, SignatureScheme};
use secrecy::ExposeSecret;

use super::ConfigError;
use super::plugin::Plugin;

pub(super) enum Tls {
    Fixed(Arc<ClientConfig>),
    Files(Reloaded<ClientConfig>),
    Plugin(Arc<Plugin>),
}

impl Tls {
    /// With the kubeconfig's client certificate, if it has one.
    pub(super) fn new(config: &kube::Config, anonymous: &Arc<ClientConfig>) -> Result<Self, ConfigError> {
        let (auth, anonymous) = (&config.auth_info, anonymous.clone());
        let key_data = auth.client_key_data.as_ref().map(ExposeSecret::expose_secret);
        let parts = [
            Part::new(
                "client-certificate",
                auth.client_certificate_data.as_deref(),
                &auth.client_certificate,
            )?,
            Part::new("client-key", key_data, &auth.client_key)?,
        ];
        let [Some(certificate), Some(key)] = parts else {
            return match parts {
                [Some(_), None] => {
                    Err(ConfigError::Invalid("it has a client certificate and no client-key".into()))
                }
                _ => Ok(Self::Fixed(anonymous)),
            };
        };
        let paths: Vec<PathBuf> = [&certificate, &key].into_iter().filter_map(Part::path).collect();
        let is_fixed = paths.is_empty();
        let settings = move |files: &[Vec<u8>]| {
            let mut files = files.iter();
            let [certificate, key] = [&certificate, &key].map(|part| match part {
                Part::Data(data) => data.as_slice(),
                Part::File(_) => files.next().map_or(&[][..], Vec::as_slice),
            });
            showing(&anonymous, certificate, key)
        };
        Ok(match is_fixed {
            true => Self::Fixed(Arc::new(settings(&[]).map_err(ConfigError::Invalid)?)),
            false => Self::Files(Reloaded::load(paths, settings)?),
        })
    }

    pub(super) fn current(&self) -> Arc<ClientConfig> {
        match self {
            Self::Fixed(settings) => settings.clone(),
            Self::Files(files) => files.get(),
            Self::Plugin(plugin) => plugin.tls(),
        }
    }
}

enum Part {
    Data(Vec<u8>),
    File(PathBuf),
}

impl Part {
    fn new(name: &str, data: Option<&str>, path: &Option<String>) -> Result<Option<Self>, ConfigError> {
        let Some(data) = data.filter(|data| !data.is_empty()) else {
            return Ok(path.as_ref().filter(|path| !path.is_empty()).map(|path| Self::File(path.into())));
        };
        let data = BASE64_STANDARD.decode(String::from_iter(data.split_whitespace()));
        data.map(|data| Some(Self::Data(data)))
            .map_err(|_| ConfigError::Invalid(format!("its {name}-data is not base64")))
    }

    fn path(&self) -> Option<PathBuf> {
        match self {
            Self::File(path) => Some(path.clone()),
            Self::Data(_) => None,
        }
    }
}

/// The same settings with a client certificate.
pub(super) fn showing(
    anonymous: &ClientConfig,
    certificate: &[u8],
    key: &[u8],
) -> Result<ClientConfig, String> {
    let chain =
        reload::certificates(certificate).map_err(|problem| format!("the client certificate: {problem}"))?;
    let pair = crypto::key_pair(chain, key).map_err(|problem| format!("the client key: {problem}"))?;
    let mut settings = anonymous.clone();
    settings.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(pair));
    // A resumed session would keep the identity of whoever began it.
    settings.resumption = Default::default();
    Ok(settings)
}

/// Settings that trust the server as the kubeconfig says, and show no certificate.
pub(super) fn anonymous(config: &kube::Config) -> Result<Arc<ClientConfig>, ConfigError> {
    // Fails only if the program has chosen a provider already, and then its choice stands.
    let _ = crypto::provider().install_default();
    let trust = match (&config.root_cert_file, &config.root_cert) {
        _ if config.accept_invalid_certs => None,
        (Some(path), _) => Some(Trust::File(Reloaded::load(vec![path.clone()], |files| {
            reload::certificates(&files[0]).map(Authorities)
        })?)),
        (None, roots) => roots.as_ref().map(|roots| {
            Trust::Fixed(Arc::new(Authorities(roots.iter().cloned().map(Into::into).collect())))
        }),
    };
    // kube supplies the machine's own authorities, and the verifier that accepts anything.
    let mut bare = kube::Config::new(config.cluster_url.clone());
    bare.accept_invalid_certs = config.accept_invalid_certs;
    bare.root_cert = (trust.is_some() || config.accept_invalid_certs).then(Vec::new);
    let mut settings =
        bare.rustls_client_config().map_err(|error| ConfigError::Invalid(error.to_string()))?;
    if let Some(trust) = trust {
        settings.dangerous().set_certificate_verifier(Arc::new(trust));
    }
    Ok(Arc::new(settings))
}

#[derive(Debug)]
enum Trust {
    Fixed(Arc<Authorities>),
    File(Reloaded<Authorities>),
}

impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let authorities = match self {
            Self::Fixed(authorities) => authorities.clone(),
            Self::File(file) => file.get(),
        };
        let verdict = authorities.verify(leaf, intermediates, Purpose::Server(name), now);
        verdict
            .map(|()| ServerCertVerified::assertion())
            .map_err(|why| rustls::Error::General(why.to_string()))
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, leaf, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, leaf, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        crypto::provider().signature_verification_algorithms.supported_schemes()
    }
}
