//! The identity that a kubeconfig names: its TLS settings and its headers, kept current as files change.

use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderValue, Request, Response};
use kube::client::ConfigExt;
use rustls::ClientConfig;
use tokio::sync::Mutex;
use tower::util::BoxService;
use tower::{BoxError, Service, ServiceBuilder, ServiceExt};

use super::Error;
use crate::reload::{FileError, Reloaded};

#[derive(Debug, thiserror::Error)]
pub(crate) enum ConfigError {
    #[error(transparent)]
    File(#[from] FileError),
    #[error("{0}")]
    Invalid(String),
}

pub(super) enum Tls {
    Fixed(Arc<ClientConfig>),
    Files(Reloaded<ClientConfig>),
}

impl Tls {
    pub(super) fn new(config: &kube::Config) -> Result<Self, ConfigError> {
        // Fails only if the program has chosen a provider already, and then its choice stands.
        let _ = crate::crypto::provider().install_default();
        let auth = &config.auth_info;
        let embedded = auth.client_certificate_data.is_some() || auth.client_key_data.is_some();
        let (Some(certificate), Some(key), false) = (&auth.client_certificate, &auth.client_key, embedded)
        else {
            return tls_settings(config).map(|tls| Self::Fixed(Arc::new(tls))).map_err(ConfigError::Invalid);
        };
        let paths = vec![PathBuf::from(certificate), PathBuf::from(key)];
        let config = config.clone();
        Ok(Self::Files(Reloaded::load(paths, move |files| {
            let mut config = config.clone();
            config.auth_info.client_certificate_data = Some(BASE64_STANDARD.encode(&files[0]));
            config.auth_info.client_key_data = Some(BASE64_STANDARD.encode(&files[1]).into());
            tls_settings(&config)
        })?))
    }

    pub(super) fn current(&self) -> Arc<ClientConfig> {
        match self {
            Self::Fixed(settings) => settings.clone(),
            Self::Files(files) => files.get(),
        }
    }
}

fn tls_settings(config: &kube::Config) -> Result<ClientConfig, String> {
    config.rustls_client_config().map_err(|error| describe(&error))
}

/// kube's errors may quote a key file's lines or a credential plugin's output, so only their kind is told.
fn describe(error: &kube::Error) -> String {
    use kube::client::{AuthError, RustlsTlsError};
    match error {
        kube::Error::Auth(AuthError::AuthExecRun { .. } | AuthError::AuthExecParse(_)) => {
            "the credential plugin failed; run it by hand to see why".into()
        }
        kube::Error::RustlsTls(RustlsTlsError::InvalidIdentityPem(_)) => {
            "the client certificate or key is not valid PEM".into()
        }
        other => other.to_string(),
    }
}

/// Adds the bearer token and impersonation headers of the manager's own identity.
pub(super) struct Credentials {
    /// Read here because kube would take a truncated file for an empty token.
    token_file: Option<Reloaded<HeaderValue>>,
    /// kube's layers for every other method, around a service that hands the headers back.
    layers: Mutex<BoxService<Request<String>, Response<HeaderMap>, BoxError>>,
}

impl Credentials {
    pub(super) fn new(config: &kube::Config) -> Result<Self, ConfigError> {
        let mut config = config.clone();
        let path = config.auth_info.token_file.take();
        let token_file = path.map(|path| Reloaded::load(vec![path.into()], |files| bearer(&files[0])));
        let invalid = |error| ConfigError::Invalid(describe(&error));
        let layers = ServiceBuilder::new()
            .option_layer(config.auth_layer().map_err(invalid)?)
            .layer(config.extra_headers_layer().map_err(invalid)?)
            .map_err(|never: Infallible| BoxError::from(never))
            .service_fn(|request: Request<String>| async {
                Ok(Response::new(request.into_parts().0.headers))
            });
        Ok(Self { token_file: token_file.transpose()?, layers: Mutex::new(layers.boxed()) })
    }

    pub(super) async fn add_to(&self, headers: &mut HeaderMap) -> Result<(), Error> {
        let failed = |_| {
            Error::NotSent("cannot refresh the kubeconfig's credentials; check its plugin by hand".into())
        };
        let reply = self.layers.lock().await.ready().await.map_err(failed)?.call(Request::default());
        headers.extend(reply.await.map_err(failed)?.into_body());
        if let Some(token) = &self.token_file {
            headers.insert(AUTHORIZATION, HeaderValue::clone(&token.get()));
        }
        Ok(())
    }
}

pub(super) fn bearer(token: &[u8]) -> Result<HeaderValue, String> {
    let token = token.trim_ascii();
    let segments = token.split(|&byte| byte == b'.').filter(|segment| !segment.is_empty()).count();
    let is_cut_off_jwt = token.starts_with(b"eyJ") && segments < 3;
    if token.is_empty() || is_cut_off_jwt {
        return Err("the token is empty or cut off".into());
    }
    let mut header = HeaderValue::from_bytes(&[b"Bearer ", token].concat())
        .map_err(|_| "the token holds characters that a header cannot carry")?;
    header.set_sensitive(true);
    Ok(header)
}
