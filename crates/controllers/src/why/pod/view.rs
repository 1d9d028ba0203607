//! A pod, with what its scheduler and its kubelet have said of it.

use std::sync::Arc;

use jiff::Timestamp;
use regent_runtime::view::{Meta, Text, View, from_slice};
use serde::Deserialize;

use crate::condition::Conditions;
use crate::workload::pod::Pod;

/// The controllers' view, and the words that they have no use for.
pub(crate) struct Described {
    pub(crate) pod: Arc<Pod>,
    pub(super) spec: Spec,
    pub(super) status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Spec {
    pub(super) scheduler_name: String,
    pub(super) scheduling_gates: Vec<Named>,
    pub(super) readiness_gates: Vec<Named>,
    pub(super) volumes: Vec<Volume>,
    pub(super) containers: Vec<Probed>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Probed {
    pub(super) name: String,
    pub(super) startup_probe: Option<Probe>,
    pub(super) readiness_probe: Option<Probe>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Probe {
    pub(super) initial_delay_seconds: i64,
    pub(super) period_seconds: i64,
    pub(super) failure_threshold: i64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Named {
    #[serde(alias = "conditionType", alias = "secretName")]
    pub(super) name: Text,
    pub(super) optional: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Volume {
    pub(super) config_map: Option<Named>,
    pub(super) secret: Option<Named>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Status {
    pub(super) reason: String,
    pub(super) message: String,
    pub(super) conditions: Conditions,
    pub(super) init_container_statuses: Vec<Container>,
    pub(super) container_statuses: Vec<Container>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Container {
    pub(super) name: String,
    pub(super) image: String,
    pub(super) ready: bool,
    pub(super) restart_count: i64,
    pub(super) state: ContainerState,
    pub(super) last_state: ContainerState,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct ContainerState {
    pub(super) waiting: Option<Words>,
    pub(super) running: Option<Words>,
    pub(super) terminated: Option<Words>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Words {
    pub(super) reason: String,
    pub(super) message: String,
    pub(super) exit_code: i32,
    pub(super) started_at: Option<Timestamp>,
}

impl View for Described {
    fn decode(json: &[u8]) -> serde_json::Result<Self> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Wire {
            spec: Spec,
            status: Status,
        }
        let Wire { spec, status } = from_slice(json)?;
        Ok(Self { pod: Arc::new(Pod::decode(json)?), spec, status })
    }

    fn meta(&self) -> &Meta {
        &self.pod.meta
    }
}

impl std::ops::Deref for Described {
    type Target = Pod;

    fn deref(&self) -> &Pod {
        &self.pod
    }
}
