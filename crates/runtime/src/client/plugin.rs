//! A credential plugin: the program that a kubeconfig's `exec` names.

use std::io::{ErrorKind, IsTerminal};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use http::HeaderValue;
use jiff::Timestamp;
use kube::config::{ExecConfig, ExecInteractiveMode};
use parking_lot::Mutex;
use regent_base::lifecycle::Moment;
use rustls::ClientConfig;
use serde::Deserialize;
use serde_json::json;

use super::credentials::bearer;
use super::{ConfigError, Error, tls};

/// For a plugin that has no terminal to wait for.
const TIME_LIMIT: Duration = Duration::from_secs(60);
/// Between two runs. It doubles while they fail or their credentials are refused.
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(8);
/// How much of the end of its standard error is shown.
const SHOWN_BYTES: usize = 2000;

pub(super) struct Plugin {
    exec: Arc<ExecConfig>,
    anonymous: Arc<ClientConfig>,
    state: Mutex<State>,
}

type Run = Shared<BoxFuture<'static, Result<Arc<Credential>, String>>>;

#[derive(Default)]
struct State {
    credential: Option<Arc<Credential>>,
    is_refused: bool,
    /// Kept here, so that a caller who gives up does not end a slow plugin for the others.
    running: Option<Run>,
    failure: String,
    ended: Moment,
    pause: Duration,
}

struct Credential {
    token: Option<HeaderValue>,
    tls: Option<Arc<ClientConfig>>,
    expiry: Option<Timestamp>,
    issued: Moment,
}

#[derive(Deserialize)]
struct Answer {
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
    expiration_timestamp: Option<String>,
}

impl Plugin {
    /// It first runs when a request needs it, so a failure at start is retried like any other.
    pub(super) fn new(exec: &ExecConfig, anonymous: Arc<ClientConfig>) -> Result<Arc<Self>, ConfigError> {
        match exec.command.as_deref() {
            None | Some("") => Err(ConfigError::Invalid("its credential plugin has no command".into())),
            Some(_) => {
                Ok(Arc::new(Self { exec: Arc::new(exec.clone()), anonymous, state: Mutex::default() }))
            }
        }
    }

    /// The settings with its latest certificate.
    pub(super) fn tls(&self) -> Arc<ClientConfig> {
        self.state.lock().credential.as_ref().and_then(|it| it.tls.clone()).unwrap_or(self.anonymous.clone())
    }

    /// Runs it if need be. Returns its token, if it gives one.
    pub(super) async fn token(&self) -> Result<Option<HeaderValue>, Error> {
        let run = {
            let state = &mut *self.state.lock();
            let is_wanted = state.is_refused || state.unexpired().is_none();
            if is_wanted && state.running.is_none() && Moment::now() >= state.ended + state.pause {
                state.running = Some(run(self.exec.clone(), self.anonymous.clone()).boxed().shared());
            }
            state.running.clone()
        };
        if let Some(run) = run {
            let outcome = run.clone().await;
            let state = &mut *self.state.lock();
            if state.running.take_if(|running| running.ptr_eq(&run)).is_some() {
                state.take_in(outcome);
            }
        }
        // Whatever it last gave is better than nothing: only the server knows whether that still works.
        let state = self.state.lock();
        let usable = state.unexpired().or(state.credential.as_deref().filter(|_| state.failure.is_empty()));
        usable.map(|it| it.token.clone()).ok_or_else(|| Error::NotSent(state.failure.clone()))
    }

    /// The server has answered 401 to a request that began at `sent`.
    pub(super) fn refused(&self, sent: Moment) {
        let mut state = self.state.lock();
        state.is_refused |= state.credential.as_ref().is_some_and(|it| it.issued <= sent);
    }
}

impl State {
    fn unexpired(&self) -> Option<&Credential> {
        self.credential.as_deref().filter(|it| it.expiry.is_none_or(|expiry| Timestamp::now() < expiry))
    }

    fn take_in(&mut self, outcome: Result<Arc<Credential>, String>) {
        let was_just_now = Moment::now() < self.ended + 2 * LONGEST_PAUSE;
        let is_trouble = was_just_now && (self.is_refused || outcome.is_err());
        self.pause = if is_trouble { LONGEST_PAUSE.min(2 * self.pause) } else { FIRST_PAUSE };
        self.ended = Moment::now();
        match outcome {
            Ok(credential) => {
                (self.credential, self.is_refused, self.failure) = (Some(credential), false, String::new())
            }
            Err(failure) => {
                if failure != self.failure {
                    tracing::warn!("{failure}");
                }
                // The next 401 asks again. Until then the old credential may be good.
                (self.failure, self.is_refused) = (failure, false);
            }
        }
    }
}

async fn run(exec: Arc<ExecConfig>, anonymous: Arc<ClientConfig>) -> Result<Arc<Credential>, String> {
    let outcome = output(&exec).await.and_then(|output| read(&output, &anonymous));
    // Neither its arguments nor its output, which may hold secrets.
    let command = exec.command.as_deref().unwrap_or_default();
    outcome.map(Arc::new).map_err(|problem| format!("the credential plugin {command:?} {problem}"))
}

async fn output(exec: &ExecConfig) -> Result<Vec<u8>, String> {
    let is_interactive =
        exec.interactive_mode != Some(ExecInteractiveMode::Never) && std::io::stdin().is_terminal();
    let mut spec = json!({"interactive": is_interactive});
    if exec.provide_cluster_info {
        spec["cluster"] = json!(exec.cluster);
    }
    let mut command = tokio::process::Command::new(exec.command.as_deref().unwrap_or_default());
    command.args(exec.args.iter().flatten()).kill_on_drop(true).stdout(Stdio::piped());
    command.envs(exec.env.iter().flatten().filter_map(|it| it.get("name").zip(it.get("value"))));
    let info = json!({"apiVersion": exec.api_version, "kind": "ExecCredential", "spec": spec});
    command.env("KUBERNETES_EXEC_INFO", info.to_string());
    exec.drop_env.iter().flatten().for_each(|name| _ = command.env_remove(name));
    if !is_interactive {
        command.stdin(Stdio::null()).stderr(Stdio::piped());
    }
    let child = command.spawn().map_err(|error| match (error.kind(), &exec.install_hint) {
        (ErrorKind::NotFound, Some(hint)) => format!("was not found: {:?}", hint.trim()),
        _ => format!("cannot be run: {error}; install it, or correct the kubeconfig"),
    })?;
    let limit = if is_interactive { Duration::MAX } else { TIME_LIMIT };
    let output = tokio::time::timeout(limit, child.wait_with_output()).await;
    let output =
        output.map_err(|_| format!("did not end within {limit:?}"))?.map_err(|error| error.to_string())?;
    let said = String::from_utf8_lossy(&output.stderr[output.stderr.len().saturating_sub(SHOWN_BYTES)..]);
    if !output.status.success() {
        return Err(format!("failed with {}: {:?}", output.status, said.trim()));
    }
    if !said.trim().is_empty() {
        tracing::info!("the credential plugin says: {:?}", said.trim());
    }
    Ok(output.stdout)
}

fn read(output: &[u8], anonymous: &ClientConfig) -> Result<Credential, String> {
    let Answer { status } = serde_saphyr::from_slice(output)
        .map_err(|_| "printed no ExecCredential with a status; run it by hand to see what it prints")?;
    let [token, certificate, key, expiry] =
        [status.token, status.client_certificate_data, status.client_key_data, status.expiration_timestamp]
            .map(|text| text.filter(|text| !text.is_empty()));
    let unusable = |problem| format!("gave a credential that cannot be used: {problem}");
    let token = token.map(|token| bearer(token.as_bytes())).transpose().map_err(unusable)?;
    let pair = certificate
        .zip(key)
        .map(|(certificate, key)| tls::showing(anonymous, certificate.as_bytes(), key.as_bytes()));
    let tls = pair.transpose().map_err(unusable)?.map(Arc::new);
    if token.is_none() && tls.is_none() {
        return Err("gave neither a token nor a certificate with its key".into());
    }
    let expiry = expiry
        .map(|time| crate::json::parse_time(&time).ok_or("gave an expirationTimestamp that is no time"));
    Ok(Credential { token, tls, expiry: expiry.transpose()?, issued: Moment::now() })
}

#[cfg(all(test, unix))]
#[tokio::test]
async fn a_failure_leaves_a_token_in_use_until_it_expires() {
    let exec = ExecConfig { command: Some("false".into()), ..ExecConfig::default() };
    let mut config = kube::Config::new(http::Uri::from_static("https://localhost"));
    config.accept_invalid_certs = true;
    let token = Some(HeaderValue::from_static("Bearer old"));
    for (left, expected) in [(600, Some(token.clone())), (-1, None)] {
        let plugin = Plugin::new(&exec, tls::anonymous(&config).unwrap()).unwrap();
        let expiry = Some(Timestamp::now() + jiff::SignedDuration::from_secs(left));
        let credential = Credential { token: token.clone(), tls: None, expiry, issued: Moment::now() };
        plugin.state.lock().credential = Some(credential.into());
        plugin.refused(Moment::now());
        assert_eq!(plugin.token().await.ok(), expected);
        assert!(plugin.state.lock().failure.contains("failed with"));
    }
}
