//! A real systemd in namespaces of its own, with the supervisor as one of its units.

use std::process::{Child, Command, Stdio};

use crate::harness::{Check, ensure, eventually};
use crate::host::rig::{REGENT, Rig};

pub struct Machine {
    pub rig: Rig,
    script: Child,
    init: i32,
}

impl Machine {
    /// `units` are names with their `[Service]` sections. All are enabled.
    pub async fn boot(rig: Rig, units: &[(&str, &str)]) -> Self {
        let supervisor = format!(
            "Type=notify\nWatchdogSec=20\nKillMode=mixed\nExecStart={REGENT} host --config=host.yaml\n\
             ExecReload={REGENT} host reload --config=host.yaml"
        );
        rig.write("units/default.target.wants/.keep", "");
        for (name, service) in units.iter().chain([&("regent", supervisor.as_str())]) {
            let common = format!("WorkingDirectory={}\nLimitCORE=0", rig.directory().display());
            let unit = format!("[Unit]\nAfter=systemd-journald.service\n[Service]\n{common}\n{service}\n");
            rig.write(&format!("units/{name}.service"), unit);
            let link = rig.path(&format!("units/default.target.wants/{name}.service"));
            std::os::unix::fs::symlink(format!("../{name}.service"), link).unwrap();
        }
        let machine = Self::bare(rig).await;
        machine.is("regent", "ActiveState", "active").await;
        machine
    }

    /// With no unit but the journal, and those that the rig has already.
    pub async fn bare(rig: Rig) -> Self {
        let log = std::fs::File::create(rig.path("log")).unwrap();
        let mut command =
            Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/host/systemd/boot.sh"));
        command.arg(rig.directory()).stdin(Stdio::piped()).stdout(log.try_clone().unwrap()).stderr(log);
        let script = command.spawn().unwrap();
        let init =
            eventually("systemd runs; it needs root, and the packages systemd and iproute2", async || {
                let unshare = child_of(script.id() as i32, "unshare");
                Ok(unshare.and_then(|unshare| child_of(unshare, "systemd")).ok_or(rig.read("log"))?)
            });
        let machine = Self { init: init.await, rig, script };
        machine.is("systemd-journald", "ActiveState", "active").await;
        machine
    }

    pub fn command(&self, words: &str) -> Command {
        let mut command = Command::new("nsenter");
        command.args(["--all", "--target", &self.init.to_string()]).args(words.split_whitespace());
        command
    }

    pub async fn attempt(&self, words: &str) -> Check<String> {
        let output = tokio::process::Command::from(self.command(words)).output().await?;
        ensure!(output.status.success(), "{words}: {}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8_lossy(&output.stdout).trim().into())
    }

    pub async fn run(&self, words: &str) -> String {
        self.attempt(words).await.unwrap()
    }

    pub async fn property(&self, unit: &str, name: &str) -> Check<String> {
        self.attempt(&format!("systemctl show --value --property={name} {unit}")).await
    }

    pub async fn is(&self, unit: &str, name: &str, expected: &str) {
        eventually(&format!("{name} of {unit} is {expected}"), async || {
            let value = self.property(unit, name).await?;
            ensure!(value == expected, "it is {value}");
            Ok(())
        })
        .await;
    }

    /// Waits for `text` among the lines that `filter` selects.
    pub async fn logs(&self, filter: &str, text: &str) -> String {
        eventually(&format!("the journal has {text:?}"), async || {
            let lines = self.attempt(&format!("journalctl --output=cat {filter}")).await?;
            ensure!(lines.contains(text), "it has not");
            Ok(lines)
        })
        .await
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let journal = self.command("journalctl --lines=60 --output=short-monotonic").output().unwrap();
            eprintln!("---- the end of the journal ----\n{}", String::from_utf8_lossy(&journal.stdout));
        }
        // Waiting closes its input.
        let _ = self.script.wait();
    }
}

fn child_of(parent: i32, name: &str) -> Option<i32> {
    let mut all = procfs::process::all_processes().ok()?.flatten().filter_map(|process| process.stat().ok());
    all.find(|stat| stat.ppid == parent && stat.comm == name).map(|stat| stat.pid)
}
