//! Keeps each ValidatingAdmissionPolicy's status current. Its expressions are not type-checked.

use std::sync::Arc;

use k8s_openapi::api::admissionregistration::v1::{
    ValidatingAdmissionPolicy, ValidatingAdmissionPolicyStatus as Status,
};
use serde::Deserialize;

use crate::cache::Cache;
use crate::controllers::each::Tender;
use crate::controllers::object::{Indexed, Object};
use crate::controllers::setup::{Setup, SetupError};
use crate::reconcile::{Action, Context, Failure, Settings};

type Policy = Object<Spec, Status>;

#[derive(Default, Deserialize)]
struct Spec {}

impl Indexed for Spec {}

pub(in crate::controllers) fn install(setup: &mut Setup<'_>, named: Settings) -> Result<(), SetupError> {
    let policies = setup.cache::<ValidatingAdmissionPolicy, _>();
    let workers = setup.settings.admission_policy_workers;
    let settings = Settings {
        queue: "validatingadmissionpolicy-status".into(),
        caches: vec![policies.clone()],
        workers,
        ..named
    };
    setup.add(settings, Arc::new(Controller(policies)));
    Ok(())
}

struct Controller(Arc<Cache<Policy>>);

impl Tender for Controller {
    type Object = Policy;

    fn objects(&self) -> &Cache<Policy> {
        &self.0
    }

    fn concerns(&self, policy: &Policy) -> bool {
        policy.status.observed_generation.unwrap_or(0) < policy.meta.generation
    }

    async fn tend(&self, policy: &Policy, Context { api, events, .. }: &Context) -> Result<Action, Failure> {
        // Tools wait for `typeChecking` to be there, and warnings about an earlier spec must go.
        let status = Status {
            observed_generation: Some(policy.meta.generation),
            type_checking: Some(Default::default()),
            ..policy.status.clone()
        };
        policy.write_status(api, self.resource(), &status).await?;
        let message = "The policy is enforced, but its expressions were not type-checked; try it with a server-side dry run";
        events.warn(&self.about(policy), "TypeCheckingSkipped", message.into());
        Ok(Action::await_change())
    }
}
