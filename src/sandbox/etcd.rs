//! A one-member etcd.

use std::path::Path;
use std::process::Command;

use tokio::net::TcpStream;

use super::{Error, Port, Process, Program};

pub(super) struct Etcd {
    pub(super) process: Process,
    client_port: Port,
    _peer_port: Port,
}

impl Etcd {
    pub(super) async fn start(directory: &Path) -> Result<Self, Error> {
        let (client_port, peer_port) = (Port::reserve()?, Port::reserve()?);
        let [client, peer] = [&client_port, &peer_port].map(url);
        let mut command = Command::new(Program::Etcd.locate().await?);
        // etcd reads ETCD_* variables as flags, and refuses to start if they clash with ours.
        command.env_clear().current_dir(directory).args([
            "--data-dir=etcd",
            "--unsafe-no-fsync",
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
        Ok(Self { process, client_port, _peer_port: peer_port })
    }

    pub(super) fn url(&self) -> String {
        url(&self.client_port)
    }
}

fn url(port: &Port) -> String {
    format!("http://{}", port.address())
}
