//! The `scale` subresource of any kind that has one.

use std::time::Duration;

use regent_runtime::api::{self, Api, Path, Resource};
use regent_runtime::view::Text;
use serde::{Deserialize, Serialize};

use super::discovery::Discovery;

/// Discovery follows changes by itself, so this only bounds how stale a broken one may be.
const CATALOG_AGE: Duration = Duration::from_secs(60);
const ATTEMPTS: usize = 5;

#[derive(Debug, thiserror::Error)]
pub(super) enum Error {
    #[error("the API server has no kind {kind} in {api_version:?}; correct the reference")]
    UnknownKind { api_version: String, kind: String },
    #[error("{0} does not exist, or has no scale subresource")]
    Absent(String),
    #[error("something else has just scaled it")]
    Overtaken,
    #[error(transparent)]
    Api(#[from] api::Error),
}

/// An object in the Namespace of whatever refers to it.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Reference {
    #[serde(skip_serializing_if = "str::is_empty")]
    pub(super) api_version: Text,
    pub(super) kind: Text,
    pub(super) name: Text,
}

#[derive(Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Scale {
    api_version: String,
    kind: String,
    pub(super) metadata: Identity,
    pub(super) spec: Spec,
    pub(super) status: Status,
}

#[derive(Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Identity {
    namespace: String,
    name: String,
    pub(super) uid: Text,
    resource_version: String,
}

#[derive(Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct Spec {
    pub(super) replicas: i64,
}

#[derive(Debug, Default, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct Status {
    pub(super) replicas: i64,
    pub(super) selector: String,
}

/// Where an object's scale is.
pub(super) struct ScaleClient {
    path: Path,
    subject: String,
}

impl Reference {
    /// By group and kind, so that a version that is no longer served still resolves.
    pub(super) async fn resource(&self, discovery: &Discovery, api: &Api) -> Result<Resource, Error> {
        // An owner's name may be any text.
        if !Path::is_segment(&self.name) {
            return Err(Error::Absent(format!("{} {:?}", self.kind, self.name)));
        }
        let catalog = api.unless_stopping(discovery.recent(CATALOG_AGE)).await?;
        let group = self.api_version.rsplit_once('/').map_or("", |(group, _)| group);
        let resources = || catalog.kinds.iter().map(|kind| &kind.resource).filter(|it| *it.group == *group);
        // Stock also understands a kind that is written all in lower case.
        let in_lower_case = || resources().find(|it| it.kind.to_lowercase() == *self.kind);
        resources().find(|it| it.kind == self.kind).or_else(in_lower_case).cloned().ok_or_else(|| {
            Error::UnknownKind { api_version: self.api_version.to_string(), kind: self.kind.to_string() }
        })
    }

    pub(super) async fn scale_client(
        &self,
        namespace: &str,
        discovery: &Discovery,
        api: &Api,
    ) -> Result<ScaleClient, Error> {
        let path = self.resource(discovery, api).await?.object(namespace, &self.name).join("scale");
        Ok(ScaleClient { path, subject: format!("{} {}", self.kind, self.name) })
    }
}

impl ScaleClient {
    pub(super) async fn read(&self, api: &Api) -> Result<Scale, Error> {
        match api.read_json(self.path.clone()).await {
            Err(error) if error.is_not_found() => Err(Error::Absent(self.subject.clone())),
            other => Ok(other?),
        }
    }

    /// Any change to the object is a conflict, even to its status. Only a new size or a new object ends the attempt.
    pub(super) async fn set_replicas(&self, api: &Api, mut scale: Scale, replicas: i64) -> Result<(), Error> {
        let seen = (scale.metadata.uid.clone(), scale.spec.replicas);
        let mut attempts = 1..ATTEMPTS;
        loop {
            scale.spec.replicas = replicas;
            match api.update(self.path.clone(), &scale).await {
                Err(error) if error.is_conflict() && attempts.next().is_some() => {
                    scale = self.read(api).await?
                }
                other => return Ok(other.map(drop)?),
            }
            if (scale.metadata.uid.clone(), scale.spec.replicas) != seen {
                return Err(Error::Overtaken);
            }
        }
    }
}
