//! A CertificateSigningRequest.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::ByteString;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde::{Deserialize, Serialize};

use crate::condition::{Condition, ConditionStatus, Conditions};
use crate::object::{Indexed, Object};

pub(super) type SigningRequest = Object<Spec, Status>;

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Spec {
    pub(super) request: ByteString,
    pub(super) signer_name: String,
    pub(super) usages: Vec<String>,
    pub(super) expiration_seconds: Option<u64>,
    /// The API server fills in these four, from whoever made the request.
    pub(super) username: String,
    pub(super) uid: String,
    pub(super) groups: Vec<String>,
    pub(super) extra: BTreeMap<String, Vec<String>>,
}

impl Indexed for Spec {}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct Status {
    pub(super) conditions: Conditions,
    pub(super) certificate: Option<ByteString>,
}

impl Status {
    pub(super) fn has(&self, kind: &str) -> bool {
        self.conditions.get(kind).is_some()
    }

    pub(super) fn with(&self, kind: &str, reason: &str, message: &str, now: Timestamp) -> Self {
        let (mut status, mut condition) =
            (self.clone(), Condition::new(kind, ConditionStatus::True, reason, message, now));
        condition.last_update_time = Some(Time(now));
        status.conditions.renew(condition);
        status
    }
}
