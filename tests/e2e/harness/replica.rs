//! A running controller manager, seen from outside.

use std::sync::Arc;
use std::time::Duration;

use http::{HeaderMap, Request};
use regent::sandbox::{ControlPlane, Port, Process, Signal, User};

use super::{Check, PATIENCE, ensure, eventually};

const REQUEST_LIMIT: Duration = Duration::from_secs(15);

/// Killed on drop. If the test has failed by then, the end of its log is printed.
pub struct Replica {
    pub(super) process: Process,
    pub(super) port: Arc<Port>,
    pub(super) plane: Arc<ControlPlane>,
}

/// What a request to a replica presents.
#[derive(Clone)]
pub enum Auth {
    Anonymous,
    Certificate(User),
    Bearer(String),
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: String,
}

impl Replica {
    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    pub fn port(&self) -> Arc<Port> {
        self.port.clone()
    }

    pub fn signal(&self, signal: Signal) {
        self.process.signal(signal).unwrap();
    }

    pub fn is_running(&self) -> bool {
        self.process.exit_status().is_none()
    }

    /// Waits for the end. `None` means that a signal killed it.
    pub async fn exit_code(&self) -> Option<i32> {
        let status = tokio::time::timeout(PATIENCE, self.process.exited()).await;
        status.unwrap_or_else(|_| panic!("the replica still runs after {PATIENCE:?}")).code()
    }

    /// Standard output and standard error so far.
    pub fn log(&self) -> String {
        self.process.log_tail(usize::MAX)
    }

    /// Waits for a line that contains `text`, and returns it.
    pub async fn logged(&self, text: &str) -> String {
        eventually(&format!("the replica logs {text:?}"), async || {
            Ok(self.log().lines().find(|line| line.contains(text)).ok_or("no such line")?.to_owned())
        })
        .await
    }

    /// One HTTPS request on a new connection. Like the kubelet's probe, it trusts any certificate.
    pub async fn get(&self, path: &str, auth: Auth) -> Check<Reply> {
        self.send(Request::get(path).body(String::new())?, auth).await
    }

    pub async fn send(&self, request: Request<String>, auth: Auth) -> Check<Reply> {
        let mut config = kube::Config::new(format!("https://{}", self.port.address()).parse()?);
        config.accept_invalid_certs = true;
        config.root_cert = Some(Vec::new());
        config.default_retry = false;
        match auth {
            Auth::Anonymous => {}
            Auth::Certificate(user) => config.auth_info = self.plane.config(&user)?.auth_info,
            Auth::Bearer(token) => config.auth_info.token = Some(token.into()),
        }
        let exchange = async {
            let request = request.map(|body| body.into_bytes().into());
            let (head, body) = kube::Client::try_from(config)?.send(request).await?.into_parts();
            let body = String::from_utf8(body.collect_bytes().await?.into())?;
            Ok(Reply { status: head.status.as_u16(), headers: head.headers, body })
        };
        tokio::time::timeout(REQUEST_LIMIT, exchange).await?
    }

    /// Waits until `path` answers 200 without credentials.
    pub async fn passes(&self, path: &str) {
        self.while_running(&format!("{path} passes"), async || {
            let reply = self.get(path, Auth::Anonymous).await?;
            ensure!(reply.status == 200, "{}: {}", reply.status, reply.body);
            Ok(())
        })
        .await;
    }

    /// The sum of the samples of `name` that have all of `labels`. An error if there is none.
    pub async fn metric(&self, name: &str, labels: &[(&str, &str)]) -> Check<f64> {
        let reply = self.get("/metrics", Auth::Certificate(User::admin())).await?;
        ensure!(reply.status == 200, "/metrics answers {}: {}", reply.status, reply.body);
        let samples = reply.body.lines().filter_map(|line| {
            let (series, value) = line.strip_prefix(name)?.rsplit_once(' ')?;
            let has = |(key, value): &(&str, &str)| {
                ['{', ','].iter().any(|before| series.contains(&format!("{before}{key}=\"{value}\"")))
            };
            ((series.is_empty() || series.starts_with('{')) && labels.iter().all(has))
                .then(|| value.parse().ok())?
        });
        Ok(samples
            .reduce(|sum: f64, value| sum + value)
            .ok_or(format!("no sample of {name} has {labels:?}"))?)
    }

    /// Waits until the replica says that it leads.
    pub async fn leads(&self) {
        self.while_running("the replica leads", async || {
            ensure!(self.metric("leader_election_master_status", &[]).await? == 1.0, "it is a standby");
            Ok(())
        })
        .await;
    }

    async fn while_running(&self, what: &str, check: impl AsyncFnMut() -> Check) {
        tokio::select! {
            () = eventually(what, check) => {}
            status = self.process.exited() => panic!("waited until {what}, but it ended with {status}"),
        }
    }

    pub fn print_log(&self) {
        let name = self.process.log_file().file_name().unwrap_or_default().display();
        eprintln!("---- the end of {name} ----\n{}", self.process.log_tail(25));
    }
}

impl Drop for Replica {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.print_log();
        }
    }
}
