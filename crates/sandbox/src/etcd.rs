//! A one-member etcd.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use tokio::net::TcpStream;

use super::{Error, Port, Process, Program, Signal};

const DATA: &str = "etcd";

pub(super) struct Etcd {
    first: Life,
    directory: PathBuf,
    client_port: Port,
    peer_port: Port,
}

/// Processes are lent out by reference, so one that a restore has ended is kept beside its successor.
struct Life {
    process: Process,
    next: OnceLock<Box<Life>>,
}

/// A copy of etcd's data, which is removed with its control plane.
#[derive(Debug)]
pub struct Snapshot(PathBuf);

impl Etcd {
    pub(super) async fn start(directory: &Path) -> Result<Self, Error> {
        let (client_port, peer_port) = (Port::reserve()?, Port::reserve()?);
        let first = Life::begin(directory, &client_port, &peer_port).await?;
        Ok(Self { first, directory: directory.into(), client_port, peer_port })
    }

    pub(super) fn url(&self) -> String {
        url(&self.client_port)
    }

    pub(super) fn process(&self) -> &Process {
        &self.latest().process
    }

    fn latest(&self) -> &Life {
        std::iter::successors(Some(&self.first), |life| life.next.get().map(Box::as_ref))
            .last()
            .unwrap_or(&self.first)
    }

    /// etcd is frozen meanwhile, so the copy is what a crash would leave.
    pub(super) fn snapshot(&self) -> Result<Snapshot, Error> {
        let copy = self.directory.join(format!("snapshot-{}", uuid::Uuid::new_v4()));
        self.process().signal(Signal::Stop)?;
        let copied = copy_tree(&self.directory.join(DATA), &copy);
        self.process().signal(Signal::Continue)?;
        copied.map(|()| Snapshot(copy))
    }

    pub(super) async fn restore(&self, snapshot: &Snapshot) -> Result<(), Error> {
        let (ended, data) = (self.latest(), self.directory.join(DATA));
        ended.process.signal(Signal::Kill)?;
        ended.process.exited().await;
        std::fs::remove_dir_all(&data).map_err(Error::io("remove", &data))?;
        copy_tree(&snapshot.0, &data)?;
        let next = Life::begin(&self.directory, &self.client_port, &self.peer_port).await?;
        ended.next.get_or_init(|| Box::new(next));
        Ok(())
    }
}

impl Life {
    async fn begin(directory: &Path, client_port: &Port, peer_port: &Port) -> Result<Self, Error> {
        let [client, peer] = [client_port, peer_port].map(url);
        let mut command = Command::new(Program::Etcd.locate().await?);
        // etcd reads ETCD_* variables as flags, and refuses to start if they clash with ours.
        command.env_clear().current_dir(directory).args([
            &format!("--data-dir={DATA}"),
            "--unsafe-no-fsync",
            // The default of 2 GiB is too little for a cluster at Kubernetes' stated limit.
            "--quota-backend-bytes=8589934592",
            &format!("--listen-client-urls={client}"),
            &format!("--advertise-client-urls={client}"),
            &format!("--listen-peer-urls={peer}"),
            &format!("--initial-advertise-peer-urls={peer}"),
            &format!("--initial-cluster=default={peer}"),
            // A lone member serves only after one election timeout.
            "--heartbeat-interval=40",
            "--election-timeout=200",
        ]);
        let process = Process::spawn(command, directory.join("etcd.log"))?;
        let address = client_port.address();
        let listening =
            || async move { TcpStream::connect(address).await.map(drop).map_err(|e| e.to_string()) };
        process.ready(Program::Etcd, listening).await?;
        Ok(Self { process, next: OnceLock::new() })
    }
}

fn copy_tree(from: &Path, to: &Path) -> Result<(), Error> {
    let status = Command::new("cp").arg("-a").args([from, to]).status().map_err(Error::io("copy", from))?;
    status
        .success()
        .then_some(())
        .ok_or_else(|| Error::io("copy", from)(std::io::Error::other(status.to_string())))
}

fn url(port: &Port) -> String {
    format!("http://{}", port.address())
}
