//! A directory with a configuration in it, and the supervisors that run there.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use regent::sandbox::{Port, Process, Signal};
use rustix::process::{Pid, kill_process};
use serde_json::Value;
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::harness::{Check, PATIENCE, ensure, eventually, holds};

pub const REGENT: &str = env!("CARGO_BIN_EXE_regent");
/// Whatever runs under a rig inherits this, with the rig's directory as its value.
pub const TAG: &str = "RIG";

pub struct Rig {
    directory: TempDir,
    pub port: Port,
    /// What runs the subcommands.
    pub client: Box<dyn Fn() -> Command>,
}

pub struct Answer {
    pub code: Option<i32>,
    pub text: String,
}

impl Rig {
    /// `./child` in the configuration is `child.sh`.
    pub fn new(entries: &str) -> Self {
        let (directory, port) = (tempfile::tempdir().unwrap(), Port::reserve().unwrap());
        let rig = Self { directory, port, client: Box::new(|| Command::new(REGENT)) };
        // Not a copy: a file that was just written cannot be run while another test's fork has it open.
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/e2e/host/child.sh");
        std::os::unix::fs::symlink(script, rig.path("child")).unwrap();
        rig.configure(entries);
        rig
    }

    pub fn configure(&self, entries: &str) {
        self.write("host.yaml", format!("listen: {}\nstateDir: state\n{entries}\n", self.port.address()));
    }

    pub fn directory(&self) -> &Path {
        self.directory.path()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory().join(name)
    }

    pub fn write(&self, name: &str, text: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path("draft"), text).unwrap();
        fs::rename(self.path("draft"), self.path(name)).unwrap();
    }

    pub fn remove(&self, name: &str) {
        fs::remove_file(self.path(name)).unwrap();
    }

    /// Empty if it is missing.
    pub fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.path(name)).unwrap_or_default()).into()
    }

    /// The supervisor's command, behind `wrapper`.
    pub fn command(&self, wrapper: &[&str]) -> Command {
        let words = [wrapper, &[REGENT, "host", "--config=host.yaml"]].concat();
        let mut command = Command::new(words[0]);
        command.args(&words[1..]).current_dir(self.directory()).env(TAG, self.directory());
        command
    }

    pub fn start(&self) -> Process {
        self.spawn(self.command(&[]))
    }

    pub fn spawn(&self, command: Command) -> Process {
        Process::spawn(command, self.path("log")).unwrap()
    }

    /// Stops it, and checks that it exits 0 and leaves nothing.
    pub async fn stop(&self, supervisor: &Process) {
        supervisor.signal(Signal::Terminate).unwrap();
        assert_eq!((exit_code(supervisor).await, self.survivors()), (Some(0), vec![]));
    }

    /// Runs a subcommand of `regent host`.
    pub async fn ask(&self, words: &str) -> Answer {
        let mut command = tokio::process::Command::from((self.client)());
        command.arg("host").args(words.split_whitespace()).arg("--config").arg(self.path("host.yaml"));
        let output = command.output().await.unwrap();
        Answer {
            code: output.status.code(),
            text: String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
        }
    }

    pub async fn order(&self, words: &str) {
        let Answer { code, text } = self.ask(words).await;
        assert_eq!(code, Some(0), "{words}: {text}");
    }

    pub async fn entry(&self, name: &str) -> Check<Value> {
        let answer = self.ask("status -o json").await;
        ensure!(answer.code == Some(0), "{}", answer.text);
        let report: Value = serde_json::from_str(&answer.text)?;
        let mut entries =
            ["processes", "monitors"].into_iter().flat_map(|kind| report[kind].as_array()).flatten();
        Ok(entries.find(|entry| entry["name"] == name).ok_or(answer.text)?.clone())
    }

    pub async fn until(&self, name: &str, condition: impl Fn(&Value) -> bool) -> Value {
        eventually(&format!("{name} is as expected"), async || {
            let entry = self.entry(name).await?;
            ensure!(condition(&entry), "{entry}");
            Ok(entry)
        })
        .await
    }

    pub async fn reaches(&self, name: &str, state: &str) -> Value {
        self.until(name, |entry| entry["state"] == state).await
    }

    /// Waits until it is ready after this many restarts, and returns its process ID.
    pub async fn runs(&self, name: &str, restarts: u64) -> i32 {
        let entry =
            self.until(name, |entry| entry["state"] == "ready" && entry["restarts"] == restarts).await;
        entry["pid"].as_i64().unwrap_or_default() as i32
    }

    pub async fn shows(&self, file: &str, text: &str) {
        eventually(&format!("{file} has {text:?}"), async || {
            holds!(self.read(file).contains(text), "it has not")
        })
        .await;
    }

    /// Waits for that many lines in `events`, and returns them all.
    pub async fn events(&self, count: usize) -> String {
        eventually(&format!("there are {count} events"), async || {
            let events = self.read("events");
            ensure!(events.lines().count() >= count, "{events}");
            Ok(events.lines().collect::<Vec<_>>().join(", "))
        })
        .await
    }

    pub async fn get(&self, path: &str) -> Check<(u16, String)> {
        let mut stream = tokio::net::TcpStream::connect(self.port.address()).await?;
        stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).await?;
        let mut answer = String::new();
        stream.read_to_string(&mut answer).await?;
        let (head, body) = answer.split_once("\r\n\r\n").ok_or("no body")?;
        Ok((head[9..12].parse()?, body.into()))
    }

    /// `series` is what follows `regent_host_`.
    pub async fn metric(&self, series: &str) -> Check<f64> {
        let (_, page) = self.get("/metrics").await?;
        let sample = page.lines().find_map(|line| line.strip_prefix("regent_host_")?.strip_prefix(series));
        Ok(sample.ok_or(page.as_str())?.trim().parse()?)
    }

    /// Waits for that many more probes of `name` with `result`.
    pub async fn probes(&self, name: &str, result: &str, count: u32) {
        let series = format!(r#"probes_total{{name="{name}",result="{result}"}}"#);
        let before = eventually("it has a probe", async || self.metric(&series).await).await;
        eventually(&series, async || holds!(self.metric(&series).await? >= before + f64::from(count))).await;
    }

    /// The living processes that work in this directory or carry its tag, with their command lines.
    pub fn survivors(&self) -> Vec<(i32, String)> {
        let tag = format!("{TAG}={}", self.directory().display());
        let survivor = |entry: fs::DirEntry| {
            let (id, path) = (entry.file_name().to_str()?.parse().ok()?, entry.path());
            let is_tagged = || {
                fs::read(path.join("environ"))
                    .unwrap_or_default()
                    .split(|byte| *byte == 0)
                    .any(|it| it == tag.as_bytes())
            };
            (fs::read_link(path.join("cwd")).ok()?.starts_with(self.directory()) || is_tagged()).then(|| {
                (
                    id,
                    fs::read_to_string(path.join("cmdline"))
                        .unwrap_or_default()
                        .replace('\0', " ")
                        .trim()
                        .into(),
                )
            })
        };
        fs::read_dir("/proc").unwrap().flatten().filter_map(survivor).collect()
    }

    pub fn running(&self, command: &str) -> Vec<i32> {
        self.survivors().into_iter().filter(|(_, line)| line.starts_with(command)).map(|(id, _)| id).collect()
    }

    pub async fn is_deserted(&self) {
        eventually("no process is left", async || {
            holds!(self.survivors().is_empty(), "{:?}", self.survivors())
        })
        .await;
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        for (id, _) in self.survivors() {
            let _ = kill_process(Pid::from_raw(id).unwrap(), rustix::process::Signal::KILL);
        }
        if std::thread::panicking() {
            let log = self.read("log");
            let last: Vec<_> =
                log.lines().rev().take(30).map(|line| line.chars().take(300).collect::<String>()).collect();
            eprintln!(
                "---- the end of the log ----\n{}",
                last.into_iter().rev().collect::<Vec<_>>().join("\n")
            );
        }
    }
}

pub async fn exit_code(process: &Process) -> Option<i32> {
    tokio::time::timeout(PATIENCE, process.exited()).await.expect("it still runs").code()
}

pub fn kill(id: i32) {
    kill_process(Pid::from_raw(id).unwrap(), rustix::process::Signal::KILL).unwrap();
}

/// A zombie counts.
pub fn exists(id: i32) -> bool {
    Path::new(&format!("/proc/{id}")).exists()
}
