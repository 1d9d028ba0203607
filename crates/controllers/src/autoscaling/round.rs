//! One look at one autoscaler: read the target's size and the metrics, and scale.

use std::cmp::Ordering;
use std::sync::Arc;
use std::time::Instant;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use regent_base::lifecycle::Moment;
use regent_runtime::api::Api;

use super::Reconciler;
use super::estimate::Fleet;
use super::metrics::Fault;
use super::pace::History;
use super::report::{self, ABLE, ACTIVE, Report};
use super::usage::Meter;
use super::view::{Autoscaler, Metric};
use super::zero;
use crate::features::Features;
use crate::scale::{self, Scale};
use crate::workload::pod::{self, Pod};
use crate::workload::selector::Selector;

pub(super) struct Round<'a> {
    pub(super) controller: &'a Reconciler,
    pub(super) api: &'a Api,
    pub(super) autoscaler: &'a Autoscaler,
    pub(super) history: &'a mut Option<History>,
    pub(super) report: Report<'a>,
    pub(super) features: Features,
}

impl Round<'_> {
    /// Returns how the new size compares with the old.
    pub(super) async fn run(&mut self) -> Result<Ordering, Fault> {
        let (api, Autoscaler { meta, spec, status, .. }) = (self.api, self.autoscaler);
        let found = async {
            let scale_client = spec
                .scale_target_ref
                .scale_client(&meta.key.namespace, &self.controller.discovery, api)
                .await?;
            Ok::<_, scale::Error>((scale_client.read(api).await?, scale_client))
        };
        let (scale, scale_client) = found.await.map_err(|error| {
            self.fail(ABLE, ["FailedGetScale"; 2], &format!("cannot read the target's scale: {error}"))
        })?;
        let current = scale.spec.replicas;
        self.report.set(ABLE, true, "SucceededGetScale", "the target's scale was read");
        self.report.status.current_replicas = current;
        if self.report.generation.is_some() {
            self.report.status.observed_generation = Some(meta.generation);
        }
        // Taking the present size for the last proposal keeps a new leader from scaling down within the window.
        let assumed =
            if current == spec.min_replicas && report::is_below_minimum(status) { 0 } else { current };
        let mut history = self.history.take().unwrap_or_else(|| History::new(assumed, Moment::now()));
        if history.doubtful.is_some_and(|(_, after)| after == current) {
            self.report.status.last_scale_time = Some(Time(Timestamp::now()));
            zero::record(spec, &mut self.report.status, current, self.features, Timestamp::now());
        }
        history.update(spec, current, Moment::now());
        let decided = self.decide(&scale, &mut history).await;
        let history = self.history.insert(history);
        let (replicas, why) = decided?;

        if current > 0 && (replicas == 0) != zero::is_recorded(status) {
            zero::record(spec, &mut self.report.status, replicas, self.features, Timestamp::now());
            // The condition is stored a round ahead. A crash between the two writes would pause the target for good.
            if zero::is_recorded(&self.report.status) {
                return Ok(Ordering::Equal);
            }
        }
        if replicas != current {
            let turn = async {
                if replicas < current {
                    self.autoscaler.confirm_spec(api, self.controller.autoscalers.resource()).await?;
                }
                scale_client.set_replicas(api, scale, replicas).await
            };
            if let Err(error) = turn.await {
                let is_doubtful = matches!(&error, scale::Error::Api(error) if error.outcome_is_unknown());
                history.doubtful = is_doubtful.then_some((current, replicas));
                self.report.status.current_metrics.clone_from(&status.current_metrics);
                let message = format!("cannot scale the target to {replicas}: {error}");
                return Err(self.fail(ABLE, ["FailedUpdateScale", "FailedRescale"], &message));
            }
            history.scaled(replicas - current, Moment::now());
            self.report.rescaled(replicas, &why);
            zero::record(spec, &mut self.report.status, replicas, self.features, Timestamp::now());
        }
        self.report.status.desired_replicas = replicas;
        Ok(replicas.cmp(&current))
    }

    /// The size to have now, and why.
    async fn decide(&mut self, scale: &Scale, history: &mut History) -> Result<(i64, String), Fault> {
        let (spec, current) = (&self.autoscaler.spec, scale.spec.replicas);
        self.report.status.current_metrics.clear();
        if current == 0 && zero::is_paused(spec, &self.report.status, self.features) {
            self.report.set(
                ACTIVE,
                false,
                "ScalingDisabled",
                "the target has no replicas; give it one to resume",
            );
            return Ok((0, String::new()));
        }
        if current > spec.max_replicas {
            return Ok((spec.max_replicas, "above maxReplicas".into()));
        }
        if current < spec.min_replicas {
            return Ok((spec.min_replicas, "below minReplicas".into()));
        }
        let (proposed, metric) = self.propose(scale).await?;
        let window = self.controller.tuning.downscale_stabilization;
        let step = history.step(spec, (current, proposed), window, Moment::now());
        self.report.stepped(&step);
        let why = if step.replicas > current {
            format!("{metric} is above its target")
        } else {
            "every metric asks for fewer replicas".into()
        };
        Ok((step.replicas, why))
    }

    /// The most that any metric asks for, and that metric.
    async fn propose(&mut self, scale: &Scale) -> Result<(i64, String), Fault> {
        let (Self { controller, api, autoscaler, .. }, pods) = (&*self, &scale.status.selector);
        let (controller, autoscaler) = (*controller, *autoscaler);
        let meter =
            Meter { api, discovery: &controller.discovery, namespace: &autoscaler.meta.key.namespace, pods };
        let pods = self.pods(pods).inspect_err(|_| self.give_up())?;
        let (wanted, present) = (scale.spec.replicas, scale.status.replicas);
        let (mut most, mut first_failure) = (None::<(i64, String)>, None);
        for metric in &autoscaler.spec.metrics {
            let (started, name) = (Instant::now(), format!("{} metric {}", metric.kind(), metric.name()));
            let usage = meter.read(metric).await;
            let fleet = Fleet {
                pods: &pods,
                wanted,
                present,
                tolerated: autoscaler.spec.tolerated(controller.tuning.tolerance, self.features),
                tuning: &controller.tuning,
                now: Timestamp::now(),
            };
            let estimate = usage.and_then(|usage| fleet.estimate(metric, &usage));
            let outcome =
                estimate.as_ref().map(|(replicas, _)| replicas.cmp(&wanted)).map_err(|_| Fault::Internal);
            controller.estimates.record(outcome, Some(metric.kind()), started);
            let reading = match estimate {
                Ok((replicas, amounts)) => {
                    most = most.filter(|(most, _)| *most >= replicas).or(Some((replicas, name)));
                    metric.reading(amounts)
                }
                Err(error) => {
                    let reason = match metric {
                        Metric::Other(_) => "InvalidMetricSourceType".into(),
                        known => format!("FailedGet{}Metric", known.kind()),
                    };
                    let message = format!("{name}: {error}");
                    self.report.warn(&reason, &message);
                    first_failure.get_or_insert((reason, message));
                    Metric::unread()
                }
            };
            self.report.status.current_metrics.push(reading);
        }
        // A metric that cannot be read might ask for more than the others, so they may only scale up.
        if let Some((replicas, name)) =
            most.filter(|(replicas, _)| first_failure.is_none() || *replicas >= wanted)
        {
            self.report.set(ACTIVE, true, "ValidMetricFound", format!("{name} decides"));
            return Ok((replicas, name));
        }
        let (reason, message) = first_failure.ok_or(Fault::Spec)?;
        self.report.set(ACTIVE, false, &reason, message);
        self.give_up();
        Err(Fault::Internal)
    }

    fn pods(&mut self, selector: &str) -> Result<Vec<Arc<Pod>>, Fault> {
        let key = &self.autoscaler.meta.key;
        let Some(selector) = Selector::parse(selector) else {
            let event = if selector.is_empty() { "SelectorRequired" } else { "InvalidSelector" };
            let message =
                "the target's scale has no valid selector; a custom resource needs a labelSelectorPath";
            return Err(self.fail(ACTIVE, ["InvalidSelector", event], message));
        };
        let pods = pod::selected(&self.controller.pods, &key.namespace, &selector);
        match self.controller.rival(key, selector, &pods) {
            None => Ok(pods),
            Some(rival) => {
                let message = format!("autoscaler {rival} has some of the same pods; remove one of the two");
                Err(self.fail(ACTIVE, ["AmbiguousSelector"; 2], &message))
            }
        }
    }

    fn give_up(&self) {
        self.report
            .warn("FailedComputeMetricsReplicas", "The size is left as it is, for want of usable metrics");
    }

    fn fail(&mut self, condition: &str, [reason, event]: [&str; 2], message: &str) -> Fault {
        self.report.set(condition, false, reason, message);
        self.report.warn(event, message);
        Fault::Internal
    }
}
