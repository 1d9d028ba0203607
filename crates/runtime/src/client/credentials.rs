//! The headers of the identity that a kubeconfig names, kept current as files change and tokens expire.

use std::convert::Infallible;
use std::sync::Arc;

use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderValue, Request, Response};
use kube::client::ConfigExt;
use kube::config::AuthInfo;
use regent_base::reload::{FileError, Reloaded};
use rustls::ClientConfig;
use secrecy::ExposeSecret;
use tokio::sync::Mutex;
use tower::util::BoxService;
use tower::{BoxError, Service, ServiceBuilder, ServiceExt};

use super::Error;
use super::plugin::Plugin;

#[derive(Debug, thiserror::Error)]
pub(crate) enum ConfigError {
    #[error(transparent)]
    File(#[from] FileError),
    #[error("{0}")]
    Invalid(String),
}

enum Token {
    Fixed(HeaderValue),
    File(Reloaded<HeaderValue>),
    Plugin(Arc<Plugin>),
}

pub(super) struct Credentials {
    token: Option<Token>,
    /// kube's layers for impersonation, passwords and auth providers, around a service that hands the headers back.
    layers: Mutex<BoxService<Request<String>, Response<HeaderMap>, BoxError>>,
}

impl Credentials {
    /// `tls` is `None` for a server without TLS.
    pub(super) fn new(config: &kube::Config, tls: Option<&Arc<ClientConfig>>) -> Result<Self, ConfigError> {
        let mut config = config.clone();
        let token = take_token(&mut config.auth_info, tls)?;
        // kube's errors may quote a provider's output.
        let invalid = |error| match error {
            kube::Error::Auth(_) => {
                ConfigError::Invalid("its auth-provider failed; use a credential plugin".into())
            }
            other => ConfigError::Invalid(format!("its impersonation cannot be sent: {other}")),
        };
        let layers = ServiceBuilder::new()
            .option_layer(config.auth_layer().map_err(invalid)?)
            .layer(config.extra_headers_layer().map_err(invalid)?)
            .map_err(|never: Infallible| BoxError::from(never))
            .service_fn(|request: Request<String>| async {
                Ok(Response::new(request.into_parts().0.headers))
            });
        Ok(Self { token, layers: Mutex::new(layers.boxed()) })
    }

    pub(super) fn plugin(&self) -> Option<&Arc<Plugin>> {
        match &self.token {
            Some(Token::Plugin(plugin)) => Some(plugin),
            _ => None,
        }
    }

    pub(super) async fn add_to(&self, headers: &mut HeaderMap) -> Result<(), Error> {
        let failed =
            |_| Error::NotSent("cannot refresh the credentials of the kubeconfig's auth-provider".into());
        let reply = self.layers.lock().await.ready().await.map_err(failed)?.call(Request::default());
        headers.extend(reply.await.map_err(failed)?.into_body());
        let token = match &self.token {
            Some(Token::Fixed(token)) => Some(token.clone()),
            Some(Token::File(file)) => Some(HeaderValue::clone(&file.get())),
            Some(Token::Plugin(plugin)) => plugin.token().await?,
            None => None,
        };
        token.into_iter().for_each(|token| drop(headers.insert(AUTHORIZATION, token)));
        Ok(())
    }
}

/// Leaves only what kube's layers are to send.
fn take_token(auth: &mut AuthInfo, tls: Option<&Arc<ClientConfig>>) -> Result<Option<Token>, ConfigError> {
    for text in [&mut auth.username, &mut auth.token_file, &mut auth.impersonate, &mut auth.impersonate_uid] {
        text.take_if(|text| text.is_empty());
    }
    let inline = auth.token.take().filter(|token| !token.expose_secret().is_empty());
    let inline = inline.map(|token| bearer(token.expose_secret().as_bytes()).map_err(ConfigError::Invalid));
    let file =
        auth.token_file.take().map(|path| Reloaded::load(vec![path.into()], |files| bearer(&files[0])));
    // As in client-go, a plugin is for a user who has nothing else.
    let others = [&auth.username, &auth.client_certificate, &auth.client_certificate_data];
    let has_other = others.into_iter().flatten().any(|text| !text.is_empty());
    let plugin = auth.exec.take().filter(|_| !has_other).zip(tls);
    Ok(match (file, inline) {
        (Some(Ok(file)), _) => Some(Token::File(file)),
        (_, Some(token)) => Some(Token::Fixed(token?)),
        (Some(Err(error)), None) => return Err(error.into()),
        (None, None) => {
            plugin.map(|(exec, tls)| Plugin::new(&exec, tls.clone())).transpose()?.map(Token::Plugin)
        }
    })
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
