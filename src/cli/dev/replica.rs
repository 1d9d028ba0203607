//! One of the demonstration's replicas: this same program, with kubeadm's flags and identity.

use std::path::PathBuf;
use std::time::Duration;

use regent_host::status::{EntryReport, State};
use regent_sandbox::{self as sandbox, ControlPlane, File, Port, User};
use serde_json::{Value, json};

use super::{Error, say};

/// A frozen replica accepts connections, and never answers.
const ANSWER_LIMIT: Duration = Duration::from_secs(2);
const LEADER_METRIC: &str = "leader_election_master_status";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Starting,
    Standby,
    Leader,
    Silent,
}

pub(super) struct Replica {
    name: &'static str,
    /// Its entry in the supervisor's configuration.
    pub(super) entry: Value,
    pid: Option<u32>,
    role: Role,
    log: PathBuf,
    port: Port,
    client: kube::Client,
}

impl Replica {
    pub(super) fn new(name: &'static str, plane: &ControlPlane) -> Result<Self, Error> {
        let program = std::env::current_exe().map_err(|error| Error::Io("find this program", error))?;
        let (port, log) = (Port::reserve()?, plane.directory().join(format!("{name}.log")));
        let flags = flags(plane, &port)?.into_iter().map(|flag| flag.replace('$', "$$"));
        let command: Vec<_> = [program.display().to_string()].into_iter().chain(flags).collect();
        let entry = json!({
            "name": name,
            "command": command,
            // A proxy would send loopback traffic elsewhere.
            "env": {"HTTPS_PROXY": "", "https_proxy": ""},
            "restartDelay": "200ms",
            "log": {"file": log.display().to_string()},
        });
        let mut config = plane.config(&User::admin())?;
        let url = format!("https://{}", port.address());
        config.cluster_url = url.parse().map_err(|e| Error::Io("form a URL", std::io::Error::other(e)))?;
        config.default_retry = false;
        let client = config.try_into().map_err(|error| Error::Api("make a client", Box::new(error)))?;
        Ok(Self { name, entry, pid: None, role: Role::Starting, log, port, client })
    }

    pub(super) fn url(&self) -> String {
        format!("https://{}", self.port.address())
    }

    /// Tells what has changed, from the supervisor's `report` and the replica's own metrics.
    pub(super) async fn narrate(&mut self, report: &EntryReport) {
        if report.pid != self.pid {
            if self.pid.is_some() {
                self.report(&format!("ended with {}", report.last_exit.as_deref().unwrap_or_default()));
            }
            (self.pid, self.role) = (report.pid, Role::Starting);
            if self.pid.is_some() {
                self.report(&format!(
                    "serves https://{} and logs to {}",
                    self.port.address(),
                    self.log.display()
                ));
            }
        }
        if self.pid.is_none() {
            if report.state == State::CrashLoop
                && std::mem::replace(&mut self.role, Role::Silent) != Role::Silent
            {
                say(format!(
                    "{} keeps ending, so its restarts are delayed; see {}",
                    self.name,
                    self.log.display()
                ));
            }
            return;
        }
        let role = match tokio::time::timeout(ANSWER_LIMIT, self.ask()).await {
            Ok(Some(role)) => role,
            Err(_) if self.role != Role::Starting => Role::Silent,
            _ => self.role,
        };
        if std::mem::replace(&mut self.role, role) != role {
            self.report(match role {
                Role::Leader => "leads",
                Role::Standby => "stands by",
                Role::Starting | Role::Silent => "does not answer",
            });
        }
    }

    async fn ask(&self) -> Option<Role> {
        let request = http::Request::get("/metrics").body(Vec::new()).ok()?;
        let metrics = self.client.request_text(request).await.ok()?;
        let sample = metrics.lines().find(|line| line.starts_with(LEADER_METRIC))?;
        Some(if sample.ends_with(" 1") { Role::Leader } else { Role::Standby })
    }

    fn report(&self, news: &str) {
        say(format!("{} (PID {}) {news}", self.name, self.pid.unwrap_or_default()));
    }
}

fn flags(plane: &ControlPlane, port: &Port) -> Result<Vec<String>, sandbox::Error> {
    let kubeconfig = plane.kubeconfig(&User::controller_manager())?;
    let paths = [
        ("kubeconfig", kubeconfig.clone()),
        ("authentication-kubeconfig", kubeconfig.clone()),
        ("authorization-kubeconfig", kubeconfig),
        ("client-ca-file", plane.path(File::CaCertificate)),
        ("requestheader-client-ca-file", plane.path(File::FrontProxyCaCertificate)),
        ("root-ca-file", plane.path(File::CaCertificate)),
        ("service-account-private-key-file", plane.path(File::ServiceAccountKey)),
        ("tls-cert-file", plane.path(File::ServingCertificate)),
        ("tls-private-key-file", plane.path(File::ServingKey)),
    ];
    let fixed = ["--bind-address=127.0.0.1", "--use-service-account-credentials"];
    let paths = paths.iter().map(|(flag, path)| format!("--{flag}={}", path.display()));
    Ok(paths.chain(fixed.map(String::from)).chain([format!("--secure-port={}", port.number())]).collect())
}
