//! Keeps asking the API servers for their release, and tells the controllers and the operator.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::join_all;
use http::StatusCode;
use k8s_openapi::apimachinery::pkg::version::Info;
use prometheus::{IntGaugeVec, register_int_gauge_vec_with_registry};
use regent_controllers::{FeatureSource, Release};
use regent_runtime::unstable;
use regent_runtime::unstable::status::Compatibility;
use tokio::sync::{Notify, watch};

use crate::Manager;
use crate::api::{Api, Path};

/// In place of a release that the server withholds.
pub(super) const UNKNOWN: &str = "unknown";
/// Longer than a connection stays idle, so that each round has new ones, which a balancer spreads over its servers.
const PERIOD: Duration = Duration::from_secs(60);
const REQUESTS_A_ROUND: usize = 5;
/// A newer release counts only once this many rounds have met no older server.
const ROUNDS: usize = 3;
/// A server that has just started refuses everything for a moment.
const REFUSAL_PATIENCE: Duration = Duration::from_secs(15);
const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(2);

pub(super) fn follow(
    manager: &mut Manager,
    features: FeatureSource,
) -> prometheus::Result<watch::Receiver<Option<Compatibility>>> {
    let follower = Follower {
        api: manager.reader("version"),
        features,
        report: Default::default(),
        shortfalls: register_int_gauge_vec_with_registry!(
            "regent_kubernetes_shortfalls",
            "How many things kube-controller-manager would do under this API server that Regent does not.",
            &["server", "behaves_as"],
            manager.registry()
        )?,
    };
    let reports = follower.report.subscribe();
    unstable::show_compatibility(manager, reports.clone());
    let term_began = Arc::new(Notify::new());
    let notifier = term_began.clone();
    manager.while_leading("server-version", async move |task| {
        notifier.notify_one();
        task.stopping().await;
        Ok::<_, Infallible>(())
    });
    manager.beside_caches("the server's version", async move { follower.run(&term_began).await });
    Ok(reports)
}

struct Follower {
    api: Api,
    features: FeatureSource,
    report: watch::Sender<Option<Compatibility>>,
    shortfalls: IntGaugeVec,
}

enum Answer {
    Release(Release),
    /// It refused, or its answer names no release.
    Withheld(String),
    /// The caches already say so if the server cannot be reached.
    None,
}

impl Follower {
    async fn run(&self, term_began: &Notify) {
        let (mut rounds, mut retry, mut refused_since) = (Rounds::default(), FIRST_RETRY, None);
        loop {
            let answers = join_all((0..REQUESTS_A_ROUND).map(|_| self.ask())).await;
            let releases =
                answers.iter().filter_map(|it| if let Answer::Release(it) = it { Some(*it) } else { None });
            let withheld =
                answers.iter().find_map(|it| if let Answer::Withheld(why) = it { Some(why) } else { None });
            refused_since = withheld.map(|_| refused_since.unwrap_or_else(Instant::now));
            let withheld =
                withheld.filter(|_| refused_since.is_some_and(|since| since.elapsed() >= REFUSAL_PATIENCE));
            match (rounds.add(releases.min()), withheld) {
                (Some(server), _) => self.announce(Some(server), self.features.shortfalls(server)),
                (None, Some(why)) => {
                    let remedy = "let the manager get the non-resource URL /version";
                    self.announce(
                        None,
                        vec![format!("cannot read the API server's release: {why}; {remedy}")],
                    );
                }
                (None, None) => retry = (retry * 2).min(LONGEST_RETRY),
            }
            let pause = if self.report.borrow().is_some() { PERIOD } else { retry };
            let _ = tokio::time::timeout(pause, term_began.notified()).await;
        }
    }

    async fn ask(&self) -> Answer {
        let is_lasting = |code: u16| (400..500).contains(&code) && code != StatusCode::TOO_MANY_REQUESTS;
        match self.api.get_as(Path::root("version"), "application/json").await {
            Ok(json) => {
                release(&json).map_or(Answer::Withheld("its answer names none".into()), Answer::Release)
            }
            Err(error) if error.status().is_some_and(|it| is_lasting(it.code)) => {
                Answer::Withheld(error.to_string())
            }
            Err(_) => Answer::None,
        }
    }

    fn announce(&self, server: Option<Release>, shortfalls: Vec<String>) {
        let behaves_as = self.features.follow(server.unwrap_or(Release::OLDEST)).to_string();
        let server = server.map_or(UNKNOWN.into(), |release| release.to_string());
        let report = Compatibility { server, behaves_as, shortfalls };
        if self.report.borrow().as_ref() == Some(&report) {
            return;
        }
        tracing::info!(server = report.server, "behaving as kube-controller-manager {}", report.behaves_as);
        report.shortfalls.iter().for_each(|shortfall| tracing::warn!("{shortfall}"));
        self.shortfalls.reset();
        self.shortfalls
            .with_label_values(&[&report.server, &report.behaves_as])
            .set(report.shortfalls.len() as i64);
        self.report.send_replace(Some(report));
    }
}

pub(super) fn release(json: &[u8]) -> Option<Release> {
    let Info { major, minor, emulation_minor, .. } = serde_json::from_slice(json).ok()?;
    format!("{major}.{}", emulation_minor.filter(|it| !it.is_empty()).unwrap_or(minor)).parse().ok()
}

/// The oldest release of each of the last rounds that had an answer.
#[derive(Default)]
struct Rounds(VecDeque<Release>);

impl Rounds {
    /// Returns the oldest of them.
    fn add(&mut self, oldest: Option<Release>) -> Option<Release> {
        self.0.extend(oldest);
        self.0.drain(..self.0.len().saturating_sub(ROUNDS));
        self.0.iter().copied().min()
    }
}

#[test]
fn an_older_server_counts_at_once_and_a_newer_one_only_when_no_older_has_been_met_for_a_while() {
    let mut rounds = Rounds::default();
    let met = ["", "1.35", "1.34+", "1.35", "", "1.35", "1.35", "1.33"];
    let followed =
        met.map(|release| rounds.add(release.parse().ok()).map(|it| it.to_string()).unwrap_or_default());
    assert_eq!(followed, ["", "1.35", "1.34", "1.34", "1.34", "1.34", "1.35", "1.33"]);
}
