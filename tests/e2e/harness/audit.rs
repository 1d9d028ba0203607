//! The API server's own record of who did what.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::net::IpAddr;
use std::path::Path;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::LeaseSpec;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use regent::sandbox::File;
use serde::Deserialize;

use super::Cluster;

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AuditEvent {
    pub stage: Stage,
    pub verb: Verb,
    #[serde(rename = "requestURI")]
    pub uri: String,
    pub user: UserInfo,
    pub impersonated_user: Option<UserInfo>,
    #[serde(default)]
    pub user_agent: String,
    /// Empty for a path that is no resource.
    #[serde(default, rename = "objectRef")]
    pub object: ObjectRef,
    #[serde(rename = "requestReceivedTimestamp")]
    pub received: Timestamp,
    #[serde(rename = "stageTimestamp")]
    pub stage_time: Timestamp,
    #[serde(rename = "sourceIPs")]
    sources: Vec<IpAddr>,
    #[serde(default)]
    response_status: ResponseStatus,
    /// Only for a write of a Lease in `kube-system`.
    response_object: Option<Box<LeaseObject>>,
}

/// A watch is logged when it starts and when it ends, any other request only when it ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum Stage {
    ResponseStarted,
    ResponseComplete,
    Panic,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verb {
    Get,
    List,
    Watch,
    Create,
    Update,
    Patch,
    Delete,
    DeleteCollection,
    #[serde(other)]
    Other,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct UserInfo {
    pub username: String,
    pub groups: Vec<String>,
    pub extra: BTreeMap<String, Vec<String>>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ObjectRef {
    pub api_group: String,
    pub resource: String,
    pub subresource: String,
    pub namespace: String,
    pub name: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct ResponseStatus {
    code: u16,
    message: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct LeaseObject {
    metadata: ObjectMeta,
    spec: LeaseSpec,
}

/// The controller manager's Lease, as a write left it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LeaseRecord {
    pub version: u64,
    /// Empty after a release.
    pub holder: String,
}

/// The Lease that stock and Regent use by default, in `kube-system`.
pub const MANAGER_LEASE: &str = "kube-controller-manager";

impl AuditEvent {
    pub fn code(&self) -> u16 {
        self.response_status.code
    }

    /// The peer's address. Compare it with [`Proxy::source`](super::Proxy::source).
    pub fn source(&self) -> IpAddr {
        *self.sources.last().unwrap()
    }

    pub fn is_write(&self) -> bool {
        matches!(self.verb, Verb::Create | Verb::Update | Verb::Patch | Verb::Delete | Verb::DeleteCollection)
    }

    pub fn succeeded(&self) -> bool {
        (200..300).contains(&self.code())
    }

    pub fn is_refused_by_the_fence(&self) -> bool {
        self.code() == 403
            && self.response_status.message.contains("denied request: the term of this write is over")
    }

    /// A write that would store something, other than one of the election.
    pub fn is_work(&self) -> bool {
        let ObjectRef { api_group, subresource, .. } = &self.object;
        let is_question = matches!(&**api_group, "authentication.k8s.io" | "authorization.k8s.io");
        self.is_write() && !is_question && subresource != "token" && !self.is_dry_run() && !self.is_election()
    }

    pub fn is_election(&self) -> bool {
        let ObjectRef { resource, namespace, name, .. } = &self.object;
        resource == "leases" && namespace == "kube-system" && name == MANAGER_LEASE && !self.is_dry_run()
    }

    fn is_dry_run(&self) -> bool {
        self.uri.contains("dryRun=")
    }

    /// What this request stored in the controller manager's Lease, if anything.
    pub fn lease_record(&self) -> Option<LeaseRecord> {
        let lease = self.response_object.as_ref().filter(|_| self.is_election() && self.succeeded())?;
        let version = lease.metadata.resource_version.as_ref()?.parse().unwrap();
        Some(LeaseRecord { version, holder: lease.spec.holder_identity.clone().unwrap_or_default() })
    }
}

impl Cluster {
    /// Every event so far. The server may log a request just after its client has the reply.
    pub fn audit(&self) -> Vec<AuditEvent> {
        self.audit_since(&mut 0, "")
    }

    /// The offset at which the next event will be.
    pub fn audit_end(&self) -> u64 {
        std::fs::metadata(self.path(File::AuditLog)).map_or(0, |log| log.len())
    }

    /// The events past the byte `offset` whose text contains `needle`. Moves `offset` to the end.
    pub fn audit_since(&self, offset: &mut u64, needle: &str) -> Vec<AuditEvent> {
        read_audit(&self.path(File::AuditLog), offset, |line| line.contains(needle))
    }
}

/// The events of the log at `path`, past the byte `offset`, whose text is `wanted`. Moves `offset` to the end.
pub fn read_audit(path: &Path, offset: &mut u64, wanted: impl Fn(&str) -> bool) -> Vec<AuditEvent> {
    let mut file = BufReader::new(std::fs::File::open(path).unwrap());
    file.seek(SeekFrom::Start(*offset)).unwrap();
    let (mut events, mut line) = (Vec::new(), Vec::new());
    // The server may be in the middle of a line.
    while file.read_until(b'\n', &mut line).unwrap() > 0 && line.ends_with(b"\n") {
        *offset += line.len() as u64;
        let text = str::from_utf8(&line).unwrap();
        if wanted(text) {
            events.push(serde_json::from_str(text).unwrap());
        }
        line.clear();
    }
    events
}
