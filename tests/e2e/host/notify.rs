//! What both programs tell the service manager.

use std::path::Path;

use regent::sandbox::Signal;
use tokio::net::UnixDatagram;

use super::rig::Rig;
use crate::harness::{Cluster, PATIENCE};

struct Manager(UnixDatagram);

impl Manager {
    fn listen(path: &Path) -> Self {
        Self(UnixDatagram::bind(path).unwrap())
    }

    /// All that it is told up to and including `text`.
    async fn until(&self, text: &str) -> String {
        let (mut heard, mut buffer) = (String::new(), [0; 4096]);
        let listening = async {
            while !heard.contains(text) {
                let size = self.0.recv(&mut buffer).await.unwrap();
                heard += str::from_utf8(&buffer[..size]).unwrap();
            }
        };
        assert!(tokio::time::timeout(PATIENCE, listening).await.is_ok(), "no {text:?} in {heard}");
        heard
    }
}

#[tokio::test]
async fn the_supervisor_is_ready_once_its_children_are() {
    let rig = Rig::new(
        "processes: [{name: a, command: [./child, a, '', 'sleep .2'], probe: {exec: [test, -e, up]}}]",
    );
    let (manager, mut command) = (Manager::listen(&rig.path("notify")), rig.command(&[]));
    command.env("NOTIFY_SOCKET", rig.path("notify")).env("WATCHDOG_USEC", "400000");
    let supervisor = rig.spawn(command);

    let early = manager.until("STATUS=0 of 1 ready; a: starting\n").await
        + &manager.until("EXTEND_TIMEOUT_USEC=").await;
    assert!(early.contains("WATCHDOG=1\n") && !early.contains("READY"), "{early}");
    rig.write("up", "");
    manager.until("READY=1\nSTATUS=1 of 1 ready\n").await;
    manager.until("WATCHDOG=1\n").await;
    tokio::join!(rig.stop(&supervisor), manager.until("STOPPING=1\n"));
}

#[tokio::test]
async fn a_replica_is_ready_once_warm_and_says_its_role() {
    let cluster = Cluster::dedicated().await;
    let path = cluster.directory().join("notify");
    let manager = Manager::listen(&path);
    let leader = cluster.regent().start().await;
    leader.leads().await;
    cluster.api_server().unwrap().signal(Signal::Stop).unwrap();
    let launch =
        cluster.regent().env("NOTIFY_SOCKET", path.to_str().unwrap()).env("WATCHDOG_USEC", "2000000");
    let standby = launch.start().await;

    let early = manager.until("STATUS=not ready\n").await + &manager.until("WATCHDOG=1\n").await;
    cluster.api_server().unwrap().signal(Signal::Continue).unwrap();
    assert!(!early.contains("READY"), "{early}");
    manager.until("READY=1\nSTATUS=standing by\n").await;
    leader.signal(Signal::Terminate);
    manager.until("STATUS=leading\n").await;
    standby.signal(Signal::Terminate);
    manager.until("STOPPING=1\n").await;
    assert_eq!(standby.exit_code().await, Some(0));
}
