//! `/status`: who leads, and how each controller is doing.

use std::sync::Arc;

use axum::Router;
use axum::routing::get;
use http::header::CONTENT_TYPE;
use regent_base::lifecycle::Moment;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::finding::Finding;
use crate::cache::{Health, History};
use crate::election::{Campaign, FenceState};
use crate::reconcile::shadow::{Shadow, Summary};
use crate::reconcile::{Activity, KeyState, MOST_LISTED, StuckKey};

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
    /// Those that cannot be listed or watched, the longest first.
    #[serde(default)]
    pub failing_caches: Vec<StuckKey>,
    #[serde(default)]
    pub failing_caches_omitted: usize,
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
    history: Arc<History>,
    shadow: Option<Arc<Shadow>>,
    compatibility: Option<watch::Receiver<Option<Compatibility>>>,
    findings: Option<watch::Receiver<Vec<Finding>>>,
) -> Router {
    let report = move || {
        let campaign = campaign.as_ref();
        let term = campaign.and_then(Campaign::acquisition).map(|acquisition| acquisition.term.clone());
        let mut failing_caches = failing_caches(&history);
        let failing_caches_omitted = failing_caches.len().saturating_sub(MOST_LISTED);
        failing_caches.truncate(MOST_LISTED);
        Report {
            failing_caches,
            failing_caches_omitted,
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

fn failing_caches(history: &History) -> Vec<StuckKey> {
    let mut failing = Vec::from_iter(history.caches().into_iter().filter_map(|cache| {
        let status = cache.status().borrow().clone();
        Some(StuckKey {
            key: cache.source().to_string(),
            state: KeyState::Failing,
            seconds: status.failing_for()?.as_secs_f64(),
            retry_seconds: Some(status.next_try.since(Moment::now()).as_secs_f64()),
            reason: match status.health {
                Health::Failing(error) => error,
                _ => "the API server no longer serves it".into(),
            },
        })
    }));
    failing.sort_by(|one, other| other.seconds.total_cmp(&one.seconds));
    failing
}
