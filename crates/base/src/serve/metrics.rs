//! `/metrics`, less what the operator has turned off.

use std::collections::{BTreeSet, HashMap};
use std::future::ready;

use axum::Router;
use axum::response::{IntoResponse, Response};
use axum::routing::any;
use http::StatusCode;
use http::header::CONTENT_TYPE;
use prometheus::proto::MetricFamily;
use prometheus::{Registry, TextEncoder};

/// What Kubernetes puts in place of a label value that is not allowed.
const UNEXPECTED: &str = "unexpected";

#[derive(Clone, Debug, Default)]
pub struct MetricFilter {
    pub disabled: BTreeSet<String>,
    pub labels: Vec<LabelRule>,
}

/// The values that one label of one metric may have.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LabelRule {
    pub metric: String,
    pub label: String,
    pub allowed: BTreeSet<String>,
}

pub fn routes(registry: Registry, filter: MetricFilter) -> Router {
    routes_at("/metrics", registry, filter)
}

pub(super) fn routes_at(path: &str, registry: Registry, filter: MetricFilter) -> Router {
    Router::new().route(path, any(move || ready(scrape(&registry, &filter))))
}

fn scrape(registry: &Registry, filter: &MetricFilter) -> Response {
    match filter.render(registry.gather()) {
        Ok(text) => ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, format!("cannot encode the metrics: {error}\n"))
            .into_response(),
    }
}

impl MetricFilter {
    fn render(&self, families: Vec<MetricFamily>) -> prometheus::Result<String> {
        let mut page = String::new();
        for mut family in families.into_iter().filter(|family| !self.disabled.contains(family.name())) {
            let rules: Vec<_> = self.labels.iter().filter(|rule| rule.metric == family.name()).collect();
            rules.iter().for_each(|rule| rule.apply(&mut family));
            let text = TextEncoder::new().encode_to_string(&[family])?;
            page += &if rules.is_empty() { text } else { add_up_duplicates(&text) };
        }
        Ok(page)
    }
}

impl LabelRule {
    fn apply(&self, family: &mut MetricFamily) {
        for series in family.mut_metric() {
            let mut labels = series.take_label();
            for pair in &mut labels {
                if pair.name() == self.label && !self.allowed.contains(pair.value()) {
                    pair.set_value(UNEXPECTED.into());
                }
            }
            series.set_label(labels);
        }
    }
}

/// Series that now have the same labels become one. In text, a histogram adds up just as a counter does.
fn add_up_duplicates(text: &str) -> String {
    let mut page = String::new();
    let mut order = Vec::new();
    let mut sums = HashMap::new();
    for line in text.lines() {
        let sample =
            line.rsplit_once(' ').and_then(|(series, value)| Some((series, value.parse::<f64>().ok()?)));
        match sample {
            Some((series, value)) if !line.starts_with('#') => {
                *sums.entry(series).or_insert_with(|| {
                    order.push(series);
                    0.0
                }) += value;
            }
            _ => page.extend([line, "\n"]),
        }
    }
    page.extend(order.iter().map(|series| format!("{series} {}\n", sums[series])));
    page
}

#[cfg(test)]
#[path = "metrics_tests.rs"]
mod tests;
