//! `regent guard`, around the real kube-scheduler, around stock, and around a shell whose requests the test makes.

mod passing;
mod process;
mod scheduler;
mod setup;
mod stock;

use std::path::PathBuf;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Client};
use regent::sandbox::User;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::harness::{Cluster, Launch, Replica, eventually, holds};
use crate::lifecycle::{GLACIAL, Seat};

/// Does nothing until it is told to stop.
const IDLE: &str = "exec /bin/sleep 1000";

/// A guarded shell script. Nobody takes over from it unless it releases the Lease.
fn shell<'a>(cluster: &'a Cluster, seat: &Seat<'a>, kubeconfig: PathBuf, script: &str) -> Launch<'a> {
    seat.worker(cluster.guard(kubeconfig, &seat.name), GLACIAL).running(["/bin/sh", "-c", script])
}

fn admin(cluster: &Cluster) -> PathBuf {
    cluster.kubeconfig(&User::admin()).unwrap()
}

/// The test, in the place of a guard's program.
struct Puppet {
    guard: Replica,
    config: kube::Config,
    lease: String,
}

impl Puppet {
    async fn start(launch: Launch<'_>, seat: &Seat<'_>) -> Self {
        let guard = launch.start().await;
        let config = guard.programs_config().await;
        Self { guard, config, lease: seat.name.clone() }
    }

    fn client(&self) -> Client {
        self.config.clone().try_into().unwrap()
    }

    async fn lead(&self, seconds: u32) {
        self.guard.lead_as_its_program(&self.lease, seconds).await;
    }

    fn write(&self, namespace: &str) -> impl Future<Output = kube::Result<ConfigMap>> + use<> {
        let maps = Api::namespaced(self.client(), namespace);
        async move { maps.create(&Default::default(), &map()).await }
    }
}

fn map() -> ConfigMap {
    serde_json::from_value(json!({"metadata": {"generateName": "note-"}})).unwrap()
}

fn code<T: std::fmt::Debug>(outcome: kube::Result<T>) -> u16 {
    match outcome {
        Err(kube::Error::Api(status)) => status.code,
        other => panic!("not refused: {other:?}"),
    }
}

async fn signal_program(guard: &Replica, signal: Signal) {
    kill_process(Pid::from_raw(guard.programs_pid().await as i32).unwrap(), signal).unwrap();
}

async fn ends(pid: u32) {
    let state = || procfs::process::Process::new(pid as i32).and_then(|it| it.stat()).map(|it| it.state);
    eventually("the process has ended", async || holds!(matches!(state(), Err(_) | Ok('Z')))).await;
}
