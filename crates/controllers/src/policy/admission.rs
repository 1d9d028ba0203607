//! Keeps each ValidatingAdmissionPolicy's status current. Its expressions are not type-checked.

use std::num::NonZeroUsize;

use k8s_openapi::api::admissionregistration::v1::{
    ValidatingAdmissionPolicy, ValidatingAdmissionPolicyStatus as Status,
};
use regent_runtime::{Action, Cache, Context, Controller};
use serde::Deserialize;

use crate::Failure;
use crate::flags::Flag;
use crate::object::{Indexed, Object};
use crate::registry::ControllerSpec;
use crate::setup::{Setup, SetupError, keep};

type Policy = Object<Spec, Status>;

#[derive(Default, Deserialize)]
struct Spec {}

impl Indexed for Spec {}

pub(crate) const SPEC: ControllerSpec =
    ControllerSpec::new("validatingadmissionpolicy-status-controller", build)
        .account("validatingadmissionpolicy-status-controller")
        .flags(&[&WORKERS]);
const WORKERS: Flag<NonZeroUsize> =
    Flag::workers("concurrent-validating-admission-policy-status-syncs", "5", "policies reconciled at once");

fn build(setup: &mut Setup<'_>) -> Result<(), SetupError> {
    let this = keep(Reconciler { policies: setup.cache::<ValidatingAdmissionPolicy, _>() });
    let controller = Controller::new(SPEC.name, &this.policies, async move |policy, context| {
        this.reconcile(&policy, &context).await
    })
    .only(|policy| policy.status.observed_generation.unwrap_or(0) < policy.meta.generation);
    setup.add(controller.queue_name("validatingadmissionpolicy-status").workers(setup.flag(&WORKERS)?))
}

struct Reconciler {
    policies: Cache<Policy>,
}

impl Reconciler {
    async fn reconcile(
        &self,
        policy: &Policy,
        context @ Context { api, .. }: &Context,
    ) -> Result<Action, Failure> {
        // Tools wait for `typeChecking` to be there, and warnings about an earlier spec must go.
        let status = Status {
            observed_generation: Some(policy.meta.generation),
            type_checking: Some(Default::default()),
            ..policy.status.clone()
        };
        policy.write_status(api, self.policies.resource(), &status).await?;
        let message = "The policy is enforced, but its expressions were not type-checked; try it with a server-side dry run";
        context.warn("TypeCheckingSkipped", message);
        Ok(Action::await_change())
    }
}
