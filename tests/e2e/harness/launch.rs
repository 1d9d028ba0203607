//! The command line of a replica.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use regent::sandbox::{File, Port, Process, Program, User};

use super::{Cluster, Proxy, Replica, unique};

/// How to start a replica: by default with the flags and the identity that kubeadm gives it.
/// Starting it again is a restart, on the same port.
pub struct Launch<'a> {
    pub(super) cluster: &'a Cluster,
    /// Stock, if none.
    program: Option<PathBuf>,
    defaults: Vec<String>,
    flags: Vec<String>,
    /// A guard's program, from `--` on.
    command: Vec<String>,
    environment: Vec<(String, String)>,
    port: Arc<Port>,
}

impl Cluster {
    pub fn regent(&self) -> Launch<'_> {
        self.program(super::example::regent())
    }

    pub fn stock(&self) -> Launch<'_> {
        Launch::new(self, None)
    }

    pub fn program(&self, path: impl Into<PathBuf>) -> Launch<'_> {
        Launch::new(self, Some(path.into()))
    }
}

impl<'a> Launch<'a> {
    fn new(cluster: &'a Cluster, program: Option<PathBuf>) -> Self {
        let port = Arc::new(Port::reserve().unwrap());
        let file = |flag, file| format!("--{flag}={}", cluster.path(file).display());
        let defaults = vec![
            "--allocate-node-cidrs=true".into(),
            "--bind-address=127.0.0.1".into(),
            file("client-ca-file", File::CaCertificate),
            "--cluster-cidr=10.244.0.0/16".into(),
            "--cluster-name=kubernetes".into(),
            file("cluster-signing-cert-file", File::CaCertificate),
            file("cluster-signing-key-file", File::CaKey),
            "--controllers=*,bootstrapsigner,tokencleaner".into(),
            "--leader-elect=true".into(),
            file("requestheader-client-ca-file", File::FrontProxyCaCertificate),
            file("root-ca-file", File::CaCertificate),
            format!("--secure-port={}", port.number()),
            file("service-account-private-key-file", File::ServiceAccountKey),
            "--service-cluster-ip-range=10.96.0.0/12".into(),
            "--use-service-account-credentials=true".into(),
            // Stock would otherwise make this directory under /usr.
            format!("--flex-volume-plugin-dir={}", cluster.directory().join("volume-plugins").display()),
        ];
        Self {
            cluster,
            program,
            defaults,
            flags: Vec::new(),
            command: Vec::new(),
            environment: Vec::new(),
            port,
        }
        .kubeconfig(cluster.kubeconfig(&User::controller_manager()).unwrap())
    }

    /// Adds an argument. It replaces the default flag of the same name.
    pub fn flag(mut self, flag: impl Into<String>) -> Self {
        let flag = flag.into();
        self = self.without(name(&flag));
        self.flags.push(flag);
        self
    }

    pub fn flags(self, flags: impl IntoIterator<Item = impl Into<String>>) -> Self {
        flags.into_iter().fold(self, Self::flag)
    }

    /// Sets the lease duration, the renew deadline and the retry period.
    pub fn timing(self, [lease, renew, retry]: [Duration; 3]) -> Self {
        let timing = [("lease-duration", lease), ("renew-deadline", renew), ("retry-period", retry)];
        self.flags(timing.map(|(name, time)| format!("--leader-elect-{name}={}ms", time.as_millis())))
    }

    pub fn subcommand(mut self, name: &str) -> Self {
        self.defaults.insert(0, name.into());
        self
    }

    pub fn arguments(&self) -> Vec<String> {
        [&self.defaults[..], &self.flags, &self.command].concat()
    }

    /// Adds a default flag.
    pub fn unless_given(mut self, flag: &str) -> Self {
        self.defaults.push(flag.into());
        self
    }

    /// Removes a default flag, such as `--root-ca-file`.
    pub fn without(mut self, flag: &str) -> Self {
        self.defaults.retain(|default| name(default) != flag);
        self
    }

    /// Removes every default flag.
    pub fn bare(mut self) -> Self {
        self.defaults.clear();
        self
    }

    /// Keeps only the default flags that say where to serve.
    pub(super) fn serving_only(mut self) -> Self {
        self.defaults.retain(|default| matches!(name(default), "--bind-address" | "--secure-port"));
        self
    }

    /// Gives a guard its program.
    pub fn running(self, command: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self {
            command: ["--".into()].into_iter().chain(command.into_iter().map(Into::into)).collect(),
            ..self
        }
    }

    /// Sets all three kubeconfig flags.
    pub fn kubeconfig(mut self, path: PathBuf) -> Self {
        for flag in ["--kubeconfig", "--authentication-kubeconfig", "--authorization-kubeconfig"] {
            self = self.without(flag);
            self.defaults.push(format!("{flag}={}", path.display()));
        }
        self
    }

    /// Sends all traffic for the API server through `proxy`.
    pub fn via(self, proxy: &Proxy) -> Self {
        self.kubeconfig(proxy.kubeconfig(&User::controller_manager()))
    }

    /// Serves on the port of another launch, or on one that the test occupies.
    pub fn port(mut self, port: Arc<Port>) -> Self {
        self = self.without("--secure-port");
        self.defaults.push(format!("--secure-port={}", port.number()));
        Self { port, ..self }
    }

    /// The environment is otherwise empty.
    pub fn env(mut self, name: &str, value: impl Into<String>) -> Self {
        self.environment.push((name.into(), value.into()));
        self
    }

    /// Starts the process, and waits for nothing.
    pub async fn start(&self) -> Replica {
        self.adopt(Process::spawn(self.command().await, self.log_file()).unwrap())
    }

    /// Like [`Launch::start`], with standard error going to `stderr` instead of the captured log.
    pub async fn start_with_stderr(&self, stderr: impl Into<Stdio>) -> Replica {
        let (mut command, log) = (self.command().await, self.log_file());
        command.stdout(std::fs::File::create(&log).unwrap()).stderr(stderr);
        self.adopt(Process::spawn_as_is(command, log).unwrap())
    }

    pub(super) async fn program(&self) -> PathBuf {
        match &self.program {
            Some(path) => path.clone(),
            None => Program::ControllerManager.locate().await.unwrap(),
        }
    }

    async fn command(&self) -> Command {
        let mut command = Command::new(self.program().await);
        command.env_clear().envs(self.environment.iter().cloned()).args(self.arguments());
        command
    }

    fn log_file(&self) -> PathBuf {
        let program =
            self.program.as_ref().map_or("stock", |path| path.file_name().unwrap().to_str().unwrap());
        self.cluster.directory().join(format!("{}.log", unique(program)))
    }

    fn adopt(&self, process: Process) -> Replica {
        Replica { process, port: self.port.clone(), plane: self.cluster.plane.clone() }
    }
}

fn name(flag: &str) -> &str {
    flag.split_once('=').map_or(flag, |(name, _)| name)
}

/// From the manual, which a unit test holds to the registry.
pub fn regents_controllers() -> Vec<&'static str> {
    let rows =
        include_str!("../../../docs/controllers.md").lines().filter_map(|line| line.strip_prefix("| `"));
    rows.filter_map(|row| row.split('`').next()).filter(|name| name.ends_with("-controller")).collect()
}
