//! Administrators' requests: one line of JSON each way, on a socket that only the owner can use.

use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::time::{sleep, timeout};

use super::config::{Checked, ConfigError, Name, Origin};
use super::holds::{self, Hold};
use super::launch::aside;
use super::os;
use super::reload::Changes;
use super::state::{HostState, Shared, Wish};
use super::status::Report;

const MAX_REQUEST_BYTES: u64 = 4 << 10;
const MAX_REPLY_BYTES: u64 = 4 << 20;
const MAX_CALLERS: usize = 32;
const PATIENCE: Duration = Duration::from_secs(15);

#[derive(Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Request {
    Status,
    Reload,
    Restart(Name),
    Hold(Name, Hold),
    Resume(Name),
}

#[derive(Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Reply {
    Status(Report),
    Done(String),
    /// The request or the configuration is at fault.
    Refused(String),
    Failed(String),
}

pub async fn ask(state_dir: &Path, request: &Request) -> io::Result<Reply> {
    let exchange = async {
        let mut stream = os::connect(state_dir).await?;
        send(&mut stream, request).await?;
        receive(&mut stream, MAX_REPLY_BYTES).await
    };
    timeout(PATIENCE, exchange).await?
}

async fn send(stream: &mut (impl AsyncWrite + Unpin), message: &impl Serialize) -> io::Result<()> {
    stream.write_all(&[serde_json::to_vec(message)?, b"\n".into()].concat()).await
}

async fn receive<T: DeserializeOwned>(stream: &mut (impl AsyncRead + Unpin), limit: u64) -> io::Result<T> {
    let mut line = Vec::new();
    BufReader::new(stream.take(limit)).read_until(b'\n', &mut line).await?;
    Ok(serde_json::from_slice(&line)?)
}

pub(super) type Load = Arc<dyn Fn() -> Result<Checked, ConfigError> + Send + Sync>;

pub(super) struct Desk {
    pub(super) host_state: Shared,
    pub(super) load: Load,
    pub(super) listen: Option<SocketAddr>,
    pub(super) state_dir: PathBuf,
    /// Changes take turns, so that an older file or list of holds never overtakes a newer one.
    pub(super) turn: tokio::sync::Mutex<()>,
}

impl Desk {
    pub(super) async fn serve(&self, mut listener: os::Listener) {
        let mut callers = FuturesUnordered::new();
        loop {
            tokio::select! {
                Some(()) = callers.next() => {}
                accepted = listener.accept(), if callers.len() < MAX_CALLERS => match accepted {
                    Ok(stream) => callers.push(self.attend(stream)),
                    Err(error) => {
                        tracing::warn!("cannot accept a control connection: {error}");
                        sleep(Duration::from_millis(250)).await;
                    }
                },
            }
        }
    }

    async fn attend(&self, mut stream: impl AsyncRead + AsyncWrite + Unpin) {
        let reply = match timeout(PATIENCE, receive(&mut stream, MAX_REQUEST_BYTES)).await {
            Ok(Ok(request)) => self.answer(request).await,
            _ => Reply::Refused(
                "the supervisor does not know this request; use its own release of regent".into(),
            ),
        };
        let _ = timeout(PATIENCE, send(&mut stream, &reply)).await;
    }

    pub(super) async fn answer(&self, request: Request) -> Reply {
        let outcome = match request {
            Request::Status => return Reply::Status(self.host_state.lock().report(Instant::now())),
            _ if self.host_state.lock().is_stopping => {
                return Reply::Failed("the supervisor is stopping".into());
            }
            Request::Reload => self.reload().await,
            Request::Restart(name) => self.host_state.update(|host_state| restart(host_state, &name)),
            Request::Hold(name, hold) => self.hold(name, Some(hold)).await,
            Request::Resume(name) => self.hold(name, None).await,
        };
        outcome.inspect(|done| tracing::info!("{done}")).map_or_else(Reply::Refused, Reply::Done)
    }

    async fn reload(&self) -> Result<String, String> {
        let (_turn, load) = (self.turn.lock().await, self.load.clone());
        let origins = self.host_state.lock().origins();
        let load = move || {
            let is_whole = || origins.iter().try_for_each(Origin::check_not_truncated);
            let (config, slips) = is_whole().and_then(|()| load())?;
            is_whole().map(|()| (config.awaited(), config, slips))
        };
        let checked = aside(load).await.map_err(|error| error.to_string());
        let adopt = |host_state: &mut HostState| {
            let (awaited, config, slips) = checked?;
            if (config.listen, &config.state_dir) != (self.listen, &self.state_dir) {
                return Err("`listen` and `stateDir` cannot change in a reload; put them back, or restart the supervisor".to_owned());
            }
            let changes = Changes::between(host_state, &config);
            if let Some(slip) = changes.objection(&slips, &awaited) {
                return Err(format!("{slip}; nothing was stopped for it"));
            }
            host_state.adopt(&config);
            Ok((config, slips, changes))
        };
        let (config, slips, changes) = self.host_state.update(|host_state| {
            adopt(host_state).inspect_err(|error| {
                tracing::error!("keeping the old configuration: {error}");
                host_state.rejection = Some(error.clone());
            })
        })?;
        let warnings = slips.iter().map(|slip| format!("; warning: {slip}"));
        Ok([aside(move || changes.describe(&config)).await].into_iter().chain(warnings).collect())
    }

    async fn hold(&self, name: Name, hold: Option<Hold>) -> Result<String, String> {
        let _turn = self.turn.lock().await;
        let holds = self
            .host_state
            .update(|host_state| set_hold(host_state, &name, hold).map(|()| host_state.holds.clone()))?;
        let done = if hold.is_some() { format!("{name} is on hold") } else { format!("{name} is resumed") };
        let state_dir = self.state_dir.clone();
        Ok(match aside(move || holds::save(&state_dir, holds)).await {
            Ok(()) => done,
            Err(error) => {
                format!("{done}, but only until the supervisor stops: cannot write in stateDir: {error}")
            }
        })
    }
}

fn unknown(name: &Name) -> String {
    format!("no process or monitor is called {name}; `regent host status` lists them")
}

fn restart(host_state: &mut HostState, name: &Name) -> Result<String, String> {
    if host_state.holds.contains_key(name) {
        return Err(format!("{name} is on hold; resume it first"));
    }
    match host_state.process(name) {
        Some(process) => process.restart(),
        None => wish(host_state, name, Wish::Restart)?,
    }
    Ok(format!("restarting {name}"))
}

fn set_hold(host_state: &mut HostState, name: &Name, hold: Option<Hold>) -> Result<(), String> {
    let is_process = host_state.process(name).is_some();
    // The hold of an entry that has been removed can still be lifted.
    if !is_process && host_state.monitor(name).is_none() && !host_state.holds.contains_key(name) {
        return Err(unknown(name));
    }
    match hold {
        Some(Hold::Stopped) if !is_process => {
            return Err(format!(
                "the service manager owns {name}; hold it without --stop, and stop it there"
            ));
        }
        Some(hold) => {
            host_state.holds.insert(name.clone(), hold);
            host_state.monitor(name).into_iter().for_each(|monitor| monitor.wish = None);
        }
        None => {
            host_state.holds.remove(name);
            host_state
                .process(name)
                .into_iter()
                .for_each(|process| (process.not_before, process.setbacks) = (None, 0));
            let _ = wish(host_state, name, Wish::RenewBudget);
        }
    }
    Ok(())
}

fn wish(host_state: &mut HostState, name: &Name, wish: Wish) -> Result<(), String> {
    let monitor = host_state.monitor(name).ok_or_else(|| unknown(name))?;
    monitor.wish = monitor.wish.max(Some(wish));
    monitor.wake.notify_one();
    Ok(())
}
