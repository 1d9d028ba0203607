//! The real kubectl.

use std::path::PathBuf;
use std::process::Stdio;

use regent::sandbox::{Program, User};
use tokio::io::AsyncWriteExt;

use super::{Cluster, PATIENCE};

/// kubectl as the administrator, in one Namespace.
pub struct Kubectl {
    kubeconfig: PathBuf,
    namespace: String,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Output {
    pub success: bool,
    pub stdout: String,
    pub stderr: String,
}

impl Cluster {
    pub fn kubectl(&self, namespace: &str) -> Kubectl {
        Kubectl::new(self.kubeconfig(&User::admin()).unwrap(), namespace)
    }

    /// Runs a line as an administrator who pasted it into a shell, and returns what it printed.
    pub async fn paste(&self, line: &str) -> String {
        let programs = [env!("CARGO_BIN_EXE_regent").into(), Program::Kubectl.locate().await.unwrap()];
        let mut shell = tokio::process::Command::new("/bin/sh");
        shell
            .env_clear()
            .env("HOME", self.directory())
            .env("KUBECONFIG", self.kubeconfig(&User::admin()).unwrap());
        shell.env("PATH", std::env::join_paths(programs.iter().map(|it| it.parent().unwrap())).unwrap());
        let output =
            tokio::time::timeout(PATIENCE, shell.args(["-c", line]).kill_on_drop(true).output()).await;
        let output = output.unwrap_or_else(|_| panic!("{line} did not end")).unwrap();
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// From now on the server checks each of Regent's writes.
    pub async fn install_fence(&self) {
        self.kubectl("kube-system").apply(include_str!("../../../manifests/fence.yaml")).await;
    }
}

impl Kubectl {
    pub fn new(kubeconfig: PathBuf, namespace: &str) -> Self {
        Self { kubeconfig, namespace: namespace.into() }
    }

    /// Runs a command that must succeed, split at white space, and returns its standard output.
    pub async fn run(&self, command: &str) -> String {
        let output = self.attempt(&command.split_whitespace().collect::<Vec<_>>(), "").await;
        assert!(output.success, "kubectl {command} failed: {}{}", output.stdout, output.stderr);
        output.stdout
    }

    /// Applies a YAML or JSON manifest.
    pub async fn apply(&self, manifest: impl ToString) {
        let output =
            self.attempt(&["apply", "--validate=false", "--filename=-"], &manifest.to_string()).await;
        assert!(output.success, "kubectl apply failed: {}", output.stderr);
    }

    pub async fn attempt(&self, args: &[&str], stdin: &str) -> Output {
        let mut child = tokio::process::Command::new(Program::Kubectl.locate().await.unwrap())
            .env_clear()
            // Its discovery cache then goes with the control plane.
            .env("HOME", self.kubeconfig.parent().unwrap())
            .env("KUBECONFIG", &self.kubeconfig)
            .arg(format!("--namespace={}", self.namespace))
            .args(args)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        // If it has already exited, its output says why.
        let _ = child.stdin.take().unwrap().write_all(stdin.as_bytes()).await;
        let output = tokio::time::timeout(PATIENCE, child.wait_with_output()).await;
        let output = output.unwrap_or_else(|_| panic!("kubectl {} did not end", args.join(" "))).unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Output {
            success: output.status.success(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }
}
