//! Keeps the status of each DeviceTaintRule.

use std::collections::HashSet;
use std::time::Duration;

use jiff::Timestamp;
use regent_runtime::api::Patch;
use regent_runtime::view::Meta;
use regent_runtime::{Action, Context, Key};
use serde_json::json;

use super::plan::{self, Reach};
use super::view::{Allocated, Effect, Rule, in_pool};
use super::{Evictor, RULES, Task, consumers};
use crate::Failure;
use crate::condition::ConditionStatus;
use crate::features::Features;

/// So that many evictions share one write.
const PERIOD: Duration = Duration::from_secs(10);
pub(super) const SOON: Duration = Duration::from_secs(1);

impl Evictor {
    pub(super) fn report_later(&self, rules: &[&Meta]) {
        if let Some(queue) = self.queue.get() {
            rules.iter().for_each(|rule| queue.add_after(Task::Rule(rule.key.clone()), PERIOD));
        }
    }

    pub(super) async fn report(
        &self,
        key: &Key,
        features: Features,
        context: &Context,
    ) -> Result<Action, Failure> {
        let Some((rule, resource)) = self.rules.get(key).zip(RULES.resource(features)) else {
            return Ok(Action::await_change());
        };
        if rule.spec.needs_cel() {
            let remedy = "select its devices by driver, pool and name";
            context.warn(
                "UnsupportedSelector",
                format!("Regent evaluates no CEL, so this rule evicts no pod; {remedy}"),
            );
        }
        // A rule had no status before.
        if !features.is_since(35) {
            return Ok(Action::await_change());
        }
        let mut conditions = rule.status.conditions.clone();
        if let Some(condition) = plan::condition(&rule, &self.reach(&rule), Timestamp::now()) {
            conditions.set_in_place(condition);
            let version = rule.meta.version.to_string();
            let patch =
                json!({"metadata": {"resourceVersion": version}, "status": {"conditions": conditions}});
            context.api.patch(key.path(&resource).join("status"), Patch::Merge, &patch).await?;
        }
        let is_evicting =
            conditions.get(plan::CONDITION).is_some_and(|it| it.status == ConditionStatus::True);
        Ok(Action::requeue_if(is_evicting.then_some(PERIOD)))
    }

    fn reach(&self, rule: &Rule) -> Reach {
        let evicted = self.evicted.lock().get(&rule.meta.uid).copied().unwrap_or(0);
        let (mut reach, mut users) = (Reach { evicted, ..Reach::default() }, HashSet::new());
        let is_threat =
            |device: &Allocated| plan::selects(rule, device) && plan::due(device, &rule.spec.taint).is_some();
        for claim in self.claims.list() {
            let devices = claim.allocated();
            reach.allocated += devices.iter().filter(|device| plan::selects(rule, device)).count();
            users.extend(consumers(&claim).filter(|_| devices.iter().any(is_threat)));
        }
        let pods = users.iter().filter_map(|key| self.pods.get(key));
        let pods =
            pods.filter(|pod| self.claims_of(pod).iter().any(|it| it.allocated().iter().any(is_threat)));
        reach.pods = pods.map(|pod| pod.meta.clone()).collect();
        if rule.spec.taint.effect == Effect::None {
            let slices = self.slices.list();
            for (driver, pool) in
                HashSet::<_>::from_iter(slices.iter().map(|it| (&it.spec.driver, &it.spec.pool.name)))
            {
                let current = plan::current(self.slices.find([in_pool(driver, pool)]));
                let devices = current.iter().flat_map(|slice| &slice.spec.devices);
                reach.published += devices.filter(|it| rule.spec.selects(driver, pool, &it.name)).count();
            }
        }
        reach
    }
}
