//! `/status`: who leads, and how each controller is doing.

use std::sync::Arc;

use axum::Router;
use axum::routing::get;
use http::header::CONTENT_TYPE;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::finding::Finding;
use crate::election::{Campaign, FenceState};
use crate::reconcile::Activity;
use crate::reconcile::shadow::{Shadow, Summary};

#[derive(Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub leading: bool,
    /// `None` without an election, like the next three.
    pub lease: Option<String>,
    pub identity: Option<Arc<str>>,
    pub holder: Option<Arc<str>>,
    /// Only its leader knows a term.
    pub term: Option<Arc<str>>,
    pub fence: FenceState,
    pub controllers: Vec<ControllerReport>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shadow: Option<Summary>,
    /// `None` until the API server has answered, and from a library user's manager.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kubernetes: Option<Compatibility>,
    /// A shadow's, once it has looked.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<Finding>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Compatibility {
    /// The release of the oldest API server.
    pub server: String,
    pub behaves_as: String,
    /// What kube-controller-manager would do there that we do not.
    pub shortfalls: Vec<String>,
}

#[derive(Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ControllerReport {
    pub name: String,
    /// Its caches are filled, are watched and, on the leader, have caught up with the previous one.
    pub synced: bool,
    /// Set while the leader of another Lease runs it.
    pub refused: Option<String>,
    #[serde(flatten)]
    pub activity: Activity,
}

/// It has nothing to say of a controller that is idle.
pub(super) type Reporter = Arc<dyn Fn() -> Option<ControllerReport> + Send + Sync>;

pub(super) fn route(
    campaign: Option<Campaign>,
    controllers: Vec<Reporter>,
    shadow: Option<Arc<Shadow>>,
    compatibility: Option<watch::Receiver<Option<Compatibility>>>,
    findings: Option<watch::Receiver<Vec<Finding>>>,
) -> Router {
    let report = move || {
        let campaign = campaign.as_ref();
        let term = campaign.and_then(Campaign::acquisition).map(|acquisition| acquisition.term.clone());
        Report {
            leading: (campaign.is_none() && shadow.is_none()) || term.is_some(),
            shadow: shadow.as_deref().map(Shadow::summary),
            lease: campaign.map(|campaign| campaign.lease.to_string()),
            identity: campaign.map(|campaign| campaign.identity.clone()),
            holder: campaign.and_then(|campaign| campaign.observed_lease.borrow().clone()?.holder),
            term,
            kubernetes: compatibility.as_ref().and_then(|it| it.borrow().clone()),
            fence: campaign.map_or(FenceState::Off, |campaign| *campaign.fence.borrow()),
            controllers: controllers.iter().filter_map(|report| report()).collect(),
            findings: findings.as_ref().map(|it| it.borrow().clone()).unwrap_or_default(),
        }
    };
    let answer = move || {
        std::future::ready(([(CONTENT_TYPE, "application/json")], serde_json::json!(report()).to_string()))
    };
    Router::new().route("/status", get(answer))
}
