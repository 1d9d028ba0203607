//! `regent dev`, as its user meets it.

use std::path::{Path, PathBuf};
use std::process::Command;

use regent::sandbox::{Process, Program};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tempfile::TempDir;

use crate::harness::{Check, Kubectl, ensure, eventually};

struct Dev {
    process: Process,
    /// Its `TMPDIR`.
    directory: TempDir,
}

impl Dev {
    async fn start() -> Self {
        for program in [Program::Etcd, Program::ApiServer, Program::Kubectl] {
            program.locate().await.unwrap();
        }
        let directory = tempfile::tempdir().unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_regent"));
        command.arg("dev").env("TMPDIR", directory.path());
        Self { process: Process::spawn(command, directory.path().join("output")).unwrap(), directory }
    }

    /// Waits for the first line that contains `text`.
    async fn says(&self, text: &str) -> String {
        eventually(&format!("it says {text:?}"), async || {
            let output = self.process.log_tail(usize::MAX);
            assert!(self.process.exit_status().is_none(), "it has ended:\n{output}");
            Ok(output.lines().find(|line| line.contains(text)).ok_or(output.as_str())?.to_owned())
        })
        .await
    }

    /// The running processes whose command line or working directory is under its `TMPDIR`.
    fn children(&self) -> Vec<PathBuf> {
        let directory = self.directory.path();
        let ours = |process: &Path| {
            std::fs::read_link(process.join("cwd")).is_ok_and(|cwd| cwd.starts_with(directory))
                || std::fs::read_to_string(process.join("cmdline"))
                    .is_ok_and(|l| l.contains(directory.to_str().unwrap()))
        };
        std::fs::read_dir("/proc")
            .unwrap()
            .flatten()
            .map(|entry| entry.path())
            .filter(|path| ours(path))
            .collect()
    }

    fn pid(&self) -> Pid {
        Pid::from_raw(self.process.id() as i32).unwrap()
    }
}

fn pid_in(line: &str) -> Pid {
    Pid::from_raw(line.split(['(', ')']).nth(1).unwrap().trim_start_matches("PID ").parse().unwrap()).unwrap()
}

#[tokio::test]
async fn dev_rolls_out_hands_over_and_leaves_nothing_after_ctrl_c() {
    let dev = Dev::start().await;
    dev.says("3 of 3 pods available").await;
    let leader = dev.says(") leads").await;
    let (name, other) =
        if leader.starts_with("replica-a") { ("replica-a", "replica-b") } else { ("replica-b", "replica-a") };
    let standby = pid_in(&dev.says(&format!("{other} (PID")).await);
    dev.says(&format!("(PID {standby}) stands by")).await;

    kill_process(pid_in(&leader), Signal::TERM).unwrap();

    dev.says(&format!("(PID {standby}) leads")).await;
    eventually("the old leader is back as a standby", async || {
        let output = dev.process.log_tail(usize::MAX);
        let (_, since) = output.split_once("ended with exit status: 0").ok_or(output.as_str())?;
        ensure!(since.lines().any(|line| line.starts_with(name) && line.ends_with("stands by")), "{output}");
        Ok(())
    })
    .await;
    let kubeconfig = dev.says("export KUBECONFIG=").await.split_once('=').unwrap().1.into();
    Kubectl::new(kubeconfig, "default").run("scale deployment/sample --replicas=5").await;
    dev.says("5 of 5 pods available").await;
    let paste = async |line: &str| -> Check<String> {
        let output = tokio::process::Command::new("/bin/sh").env_clear().args(["-c", line]).output().await?;
        ensure!(output.status.success(), "{line}: {output:?}");
        Ok(String::from_utf8(output.stdout)?)
    };
    let (status, why) = (dev.says(" status --").await, dev.says(" why --").await);
    eventually("the fence is live, and the sample stuck", async || {
        let (status, why) = (paste(&status).await?, paste(&why).await?);
        ensure!(status.lines().any(|line| line.starts_with("Fence:") && line.ends_with("live")), "{status}");
        ensure!(why.contains("StorageClass fsat, which does not exist"), "{why}");
        Ok(())
    })
    .await;
    assert_eq!(dev.children().len(), 5, "two servers, two replicas and the warden");

    // A terminal signals the whole foreground group.
    kill_process_group(dev.pid(), Signal::INT).unwrap();

    let status = eventually("it ends", async || Ok(dev.process.exit_status().ok_or("it runs")?)).await;
    assert_eq!((status.code(), dev.children()), (Some(0), vec![]));
    assert_eq!(std::fs::read_dir(dev.directory.path()).unwrap().count(), 1, "only its output is left");
}

#[tokio::test]
async fn no_child_outlives_a_killed_dev() {
    let dev = Dev::start().await;
    dev.says(") leads").await;
    assert_eq!(dev.children().len(), 5, "two servers, two replicas and the warden");

    kill_process(dev.pid(), Signal::KILL).unwrap();

    eventually("its children are gone", async || {
        ensure!(dev.children().is_empty(), "{:?}", dev.children());
        Ok(())
    })
    .await;
}
