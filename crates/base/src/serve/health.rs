//! `/healthz`, `/livez` and `/readyz`, in the format of Kubernetes' own components.

use std::collections::BTreeSet;
use std::future::ready;
use std::sync::Arc;

use axum::Router;
use axum::extract::{Path, RawQuery};
use axum::routing::any;
use http::StatusCode;

use super::NOT_FOUND;
use super::slis::Slis;

/// A named condition. Its probe runs on the server's thread for every request, so it must not block.
#[derive(Clone)]
pub struct Check {
    name: String,
    probe: Arc<dyn Fn() -> Result<(), String> + Send + Sync>,
}

impl Check {
    pub fn new(
        name: impl Into<String>,
        probe: impl Fn() -> Result<(), String> + Send + Sync + 'static,
    ) -> Self {
        Self { name: name.into(), probe: Arc::new(probe) }
    }

    pub fn passes(&self) -> bool {
        (self.probe)().is_ok()
    }
}

/// `slis` is told of the outcome of each check in a whole report.
pub fn routes(live: Vec<Check>, ready: Vec<Check>, slis: Option<Slis>) -> Router {
    changing_routes(live, move || ready.clone(), slis)
}

/// `ready` is asked for its checks at each request.
pub(super) fn changing_routes(
    live: Vec<Check>,
    ready: impl Fn() -> Vec<Check> + Clone + Send + Sync + 'static,
    slis: Option<Slis>,
) -> Router {
    let live = move || live.clone();
    Endpoint::routes("healthz", live.clone(), slis.clone())
        .merge(Endpoint::routes("livez", live.clone(), slis.clone()))
        .merge(Endpoint::routes("readyz", move || readiness(live(), ready()), slis))
}

fn readiness(mut checks: Vec<Check>, ready: Vec<Check>) -> Vec<Check> {
    for check in ready {
        match checks.iter_mut().find(|live| live.name == check.name) {
            Some(live) => *live = check,
            None => checks.push(check),
        }
    }
    checks
}

struct Endpoint {
    name: &'static str,
    checks: Vec<Check>,
    slis: Option<Slis>,
}

impl Endpoint {
    fn routes(
        name: &'static str,
        checks: impl Fn() -> Vec<Check> + Clone + Send + Sync + 'static,
        slis: Option<Slis>,
    ) -> Router {
        let all = move || Self { name, checks: checks(), slis: slis.clone() };
        let one = all.clone();
        let report = move |RawQuery(query): RawQuery| ready(all().report(&query.unwrap_or_default()));
        let single = move |Path(check): Path<String>| ready(one().single(&check));
        Router::new()
            .route(&format!("/{name}"), any(report))
            .route(&format!("/{name}/{{*check}}"), any(single))
    }

    /// Anyone may read this, so a failure's reason goes to the log instead.
    fn report(&self, query: &str) -> (StatusCode, String) {
        let parameters = form_urlencoded::parse(query.as_bytes());
        let verbose = parameters.into_iter().any(|(key, _)| key == "verbose");
        let mut excluded: BTreeSet<_> =
            parameters.filter(|(key, _)| key == "exclude").map(|(_, name)| name.trim().to_owned()).collect();

        let (mut lines, mut failed) = (String::new(), false);
        for Check { name, probe } in &self.checks {
            let count = |outcome: &Result<(), String>| {
                self.slis.iter().for_each(|slis| slis.count(name, self.name, outcome.is_ok()));
                outcome.clone()
            };
            lines += &if excluded.remove(name) {
                format!("[+]{name} excluded: ok\n")
            } else if let Err(reason) = count(&probe()) {
                failed = true;
                self.log_failure(name, &reason);
                format!("[-]{name} failed: reason withheld\n")
            } else {
                format!("[+]{name} ok\n")
            };
        }
        if !excluded.is_empty() {
            let quoted: Vec<_> = excluded.iter().map(|name| format!("{name:?}")).collect();
            lines += &format!(
                "warn: some health checks cannot be excluded: no matches for {}\n",
                quoted.join(",")
            );
        }
        match (failed, verbose) {
            (true, _) => (StatusCode::INTERNAL_SERVER_ERROR, format!("{lines}{} check failed\n", self.name)),
            (false, true) => (StatusCode::OK, format!("{lines}{} check passed\n", self.name)),
            (false, false) => (StatusCode::OK, "ok".into()),
        }
    }

    fn single(&self, name: &str) -> (StatusCode, String) {
        match self.checks.iter().find(|check| check.name == name).map(|check| (check.probe)()) {
            None => (NOT_FOUND.0, NOT_FOUND.1.into()),
            Some(Ok(())) => (StatusCode::OK, "ok".into()),
            Some(Err(reason)) => {
                (StatusCode::INTERNAL_SERVER_ERROR, format!("internal server error: {reason}\n"))
            }
        }
    }

    fn log_failure(&self, check: &str, reason: &str) {
        // Being unready is part of every start and stop. Being unhealthy gets us killed.
        if self.name == "readyz" {
            tracing::debug!(check, reason, "not ready");
        } else {
            tracing::warn!(check, reason, "not healthy");
        }
    }
}

#[cfg(test)]
#[path = "health_tests.rs"]
mod tests;
