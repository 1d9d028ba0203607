//! How many replicas one metric asks for.

use std::collections::HashMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use jiff::Timestamp;
use regent_runtime::view::Text;

use super::Tuning;
use super::usage::{Sample, Unusable, Usage};
use super::view::{Amounts, Metric, MetricTarget, OfResource, TargetType};
use crate::condition::ConditionStatus;
use crate::workload::pod::{Phase, Pod};
use crate::workload::quantity::Millis;

/// The target, as it stands.
pub(super) struct Fleet<'a> {
    pub(super) pods: &'a [Arc<Pod>],
    /// The replicas in its spec, and in its status.
    pub(super) wanted: i64,
    pub(super) present: i64,
    pub(super) tolerated: RangeInclusive<f64>,
    pub(super) tuning: &'a Tuning,
    pub(super) now: Timestamp,
}

/// What each pod's value is held against.
#[derive(Clone, Copy)]
enum Yardstick<'a> {
    Average(Millis),
    Percent(i64, &'a OfResource<MetricTarget>),
}

/// Sums over some pods.
#[derive(Clone, Copy, Default)]
struct Load {
    pods: i128,
    used: i128,
    requested: i128,
}

impl std::ops::Add for Load {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            pods: self.pods + other.pods,
            used: self.used.saturating_add(other.used),
            requested: self.requested.saturating_add(other.requested),
        }
    }
}

impl Yardstick<'_> {
    fn amounts(self, load: Load) -> Amounts {
        let percent = load
            .used
            .saturating_mul(100)
            .checked_div(load.requested)
            .map(|it| it.clamp(0, i32::MAX.into()) as i64);
        let average_value = load.used.checked_div(load.pods).map(Millis);
        Amounts { average_value, average_utilization: percent, ..Amounts::default() }
    }

    /// Of the rounded amounts that the status shows, so that a user can redo the sum.
    fn ratio(self, load: Load) -> f64 {
        let amounts = self.amounts(load);
        match self {
            Self::Average(target) => amounts.average_value.unwrap_or_default().0 as f64 / target.0 as f64,
            Self::Percent(target, _) => {
                amounts.average_utilization.unwrap_or_default() as f64 / target as f64
            }
        }
    }

    /// A pod that uses nothing, and the most that it may be thought to use when nobody knows.
    fn bounds(self, pod: &Pod) -> Result<(Load, i128), Unusable> {
        match self {
            Self::Average(target) => Ok((Load { pods: 1, ..Load::default() }, target.0)),
            Self::Percent(target, OfResource { name, container, .. }) => {
                let requested = pod.shape.request(name, container.as_deref());
                let Millis(requested) =
                    requested.ok_or_else(|| Unusable::NoRequest(pod.meta.key.name.clone()))?;
                Ok((
                    Load { pods: 1, used: 0, requested },
                    requested.saturating_mul(target.max(100).into()) / 100,
                ))
            }
        }
    }
}

impl Fleet<'_> {
    /// Also returns what the status is to show.
    pub(super) fn estimate(
        &self,
        metric: &Metric<MetricTarget>,
        usage: &Usage,
    ) -> Result<(i64, Amounts), Unusable> {
        if metric.target().is_none_or(|target| target.r#type == Some(TargetType::Unknown)) {
            return Err(Unusable::Target);
        }
        let positive = |amount: Option<Millis>| amount.filter(|it| it.0 > 0).ok_or(Unusable::Target);
        match (metric, usage) {
            (
                Metric::Resource { resource } | Metric::ContainerResource { container_resource: resource },
                Usage::OfPods(samples),
            ) => {
                let target = &resource.amount.target;
                let yardstick = match target.average_utilization.filter(|_| target.average_value.is_none()) {
                    Some(percent) => Yardstick::Percent(percent, resource),
                    None => Yardstick::Average(positive(target.average_value)?),
                };
                self.by_pod(samples, yardstick, resource.name == "cpu")
            }
            (Metric::Pods { pods }, Usage::OfPods(samples)) => {
                self.by_pod(samples, Yardstick::Average(positive(pods.amount.target.average_value)?), false)
            }
            (Metric::Object { object: it } | Metric::External { external: it }, Usage::Total(total)) => {
                let target = &it.amount.target;
                // Stock goes by an object's type, and by whichever amount an external metric has.
                let is_whole = match (metric, target.r#type) {
                    (Metric::External { .. }, _) => target.average_value.is_none(),
                    (_, Some(TargetType::Utilization) | None) => return Err(Unusable::Target),
                    (_, Some(kind)) => kind == TargetType::Value,
                };
                match is_whole {
                    true => self.as_a_whole(*total, positive(target.value)?),
                    false => Ok(self.shared_out(*total, positive(target.average_value)?)),
                }
            }
            _ => Err(Unusable::Target),
        }
    }

    fn is_tolerable(&self, ratio: f64) -> bool {
        self.tolerated.contains(&ratio)
    }

    /// Pods without a usable value are assumed to speak against the change that the others ask for.
    fn by_pod(
        &self,
        samples: &HashMap<Text, Sample>,
        yardstick: Yardstick<'_>,
        is_cpu: bool,
    ) -> Result<(i64, Amounts), Unusable> {
        let [mut measured, mut starting, mut silent] = [Load::default(); 3];
        for pod in self.pods.iter().filter(|pod| !pod.meta.is_deleting() && pod.phase != Phase::Failed) {
            let (idle, most) = yardstick.bounds(pod)?;
            match samples.get(&pod.meta.key.name) {
                _ if pod.phase == Phase::Pending => starting = starting + idle,
                None => silent = silent + Load { used: most, ..idle },
                Some(sample) if is_cpu && self.is_warming_up(pod, sample) => starting = starting + idle,
                Some(sample) => measured = measured + Load { used: sample.value.0, ..idle },
            }
        }
        let amounts = yardstick.amounts(measured);
        match yardstick {
            _ if self.pods.is_empty() => return Err(Unusable::NoPods),
            _ if measured.pods == 0 => return Err(Unusable::NoReadyPods),
            Yardstick::Percent(..) if measured.requested == 0 => {
                return Err(Unusable::NoRequest(self.pods[0].meta.key.name.clone()));
            }
            _ => {}
        }
        let seen = yardstick.ratio(measured);
        let all = match seen.total_cmp(&1.) {
            std::cmp::Ordering::Greater => measured + starting + Load { used: 0, ..silent },
            std::cmp::Ordering::Less => measured + silent,
            std::cmp::Ordering::Equal => measured,
        };
        let ratio = yardstick.ratio(all);
        let replicas = ceiling(ratio * all.pods as f64);
        let is_guess = all.pods != measured.pods;
        let is_contrary = (ratio > 1.) != (seen > 1.) || (ratio > 1.) != (replicas > self.wanted);
        Ok((
            if self.is_tolerable(ratio) || (is_guess && is_contrary) { self.wanted } else { replicas },
            amounts,
        ))
    }

    /// A program burns CPU while it starts, which says nothing about its load.
    fn is_warming_up(&self, pod: &Pod, sample: &Sample) -> bool {
        let ready = pod.conditions.iter().find(|condition| &*condition.kind == "Ready");
        let Some((ready, started)) = ready.zip(pod.started) else { return true };
        let (is_unready, changed) =
            (ready.status == ConditionStatus::False, pod.ready_changed.unwrap_or(Timestamp::MIN));
        let is_within =
            |period, time: Timestamp| started.checked_add(period).ok().is_none_or(|end| time < end);
        if is_within(self.tuning.cpu_initialization_period, self.now) {
            is_unready || sample.since < changed
        } else {
            // It has never been ready. One that has ceased to be may be overloaded, and must count.
            is_unready && is_within(self.tuning.initial_readiness_delay, changed)
        }
    }

    fn as_a_whole(&self, total: Millis, target: Millis) -> Result<(i64, Amounts), Unusable> {
        let ratio = total.0 as f64 / target.0 as f64;
        let serving = self.pods.iter().filter(|pod| pod.phase == Phase::Running && pod.is_ready).count();
        let replicas = match self.wanted {
            0 => ceiling(ratio),
            wanted if self.is_tolerable(ratio) => wanted,
            _ if self.pods.is_empty() => return Err(Unusable::NoPods),
            _ => ceiling(ratio * serving as f64),
        };
        Ok((replicas, Amounts { value: Some(total), ..Amounts::default() }))
    }

    fn shared_out(&self, total: Millis, each: Millis) -> (i64, Amounts) {
        let (total, each, present) = (total.0 as f64, each.0 as f64, self.present as f64);
        // By the size that is asked for. The status also counts a rollout's surge, which would become replicas.
        let is_tolerable = self.is_tolerable(total / (each * self.wanted as f64));
        let replicas = if is_tolerable { self.wanted } else { ceiling(total / each) };
        let average_value = Some(Millis((total / present.max(1.)).ceil() as i128));
        (replicas, Amounts { average_value, ..Amounts::default() })
    }
}

fn ceiling(replicas: f64) -> i64 {
    replicas.ceil().clamp(0., i32::MAX.into()) as i64
}
