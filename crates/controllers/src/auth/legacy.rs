//! Retires the tokens that old releases made for every ServiceAccount: first marked invalid, and later deleted.

use std::num::NonZeroUsize;
use std::time::Duration;

use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{ConfigMap, Pod, ServiceAccount};
use regent_runtime::api::{Api, Error, Patch, Resource};
use regent_runtime::view::{Meta, Metadata, from_slice};
use regent_runtime::{Action, Cache, Context, Controller};
use serde_json::{Value, json};

use super::token::{self, TokenSecret};
use crate::Failure;
use crate::flags::Flag;
use crate::registry::ControllerSpec;
use crate::setup::{Setup, SetupError, keep};

const INVALID_SINCE: &str = "kubernetes.io/legacy-token-invalid-since";
const DAILY: Action = Action::requeue(Duration::from_secs(24 * 3600));

pub(crate) const SPEC: ControllerSpec =
    ControllerSpec::new("legacy-serviceaccount-token-cleaner-controller", build)
        .alias("legacy-service-account-token-cleaner")
        .account("legacy-service-account-token-cleaner")
        .flags(&[&PERIOD]);
const PERIOD: Flag<Duration> = Flag::duration(
    "legacy-service-account-token-clean-up-period",
    "8760h0m0s",
    "how long a generated token may go unused",
);

fn build(setup: &mut Setup<'_>) -> Result<(), SetupError> {
    let this = keep(Reconciler {
        secrets: token::secrets(setup),
        reader: setup.manager.reader("legacy-tokens"),
        period: setup.flag(&PERIOD)?.try_into().unwrap_or(SignedDuration::MAX),
    });
    let controller = Controller::new(SPEC.name, &this.secrets, async move |secret, context| {
        this.reconcile(&secret, &context).await
    })
    // What it lists is declared too, so that those who derive roles from the caches grant that.
    .reads(&setup.cache::<ServiceAccount, Metadata>())
    .reads(&setup.cache::<Pod, crate::workload::pod::Pod>());
    setup.add(controller.queue_name("legacy_tokens").workers(NonZeroUsize::MIN))
}

struct Reconciler {
    secrets: Cache<TokenSecret>,
    /// The manager's own identity, since stock's role may read neither ServiceAccounts nor pods.
    reader: Api,
    period: SignedDuration,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Step {
    Invalidate,
    Delete,
}

fn day(time: Timestamp) -> Date {
    TimeZone::UTC.to_datetime(time).date()
}

/// For a token that was generated and is not mounted. `cutoff` is one period ago.
pub(super) fn step(secret: &Meta, cutoff: Timestamp) -> Option<Step> {
    let date = |label| secret.labels.get(label).map(|text| text.parse::<Date>().ok());
    let is_unused = date("kubernetes.io/legacy-token-last-used")
        .is_none_or(|used| used.is_some_and(|used| used < day(cutoff)));
    match date(INVALID_SINCE).flatten() {
        _ if !is_unused || secret.created >= cutoff || secret.is_deleting() => None,
        None => Some(Step::Invalidate),
        Some(since) => (since < day(cutoff)).then_some(Step::Delete),
    }
}

/// Any mention counts, so that no way of using a Secret is missed.
pub(super) fn mentions(spec: &Value, name: &str) -> bool {
    match spec {
        Value::Array(items) => items.iter().any(|item| mentions(item, name)),
        Value::Object(fields) => fields.values().any(|field| mentions(field, name)),
        other => other == name,
    }
}

impl Reconciler {
    async fn may_retire(
        &self,
        secret: &TokenSecret,
        cutoff: Timestamp,
        Context { api, .. }: &Context,
    ) -> Result<bool, Error> {
        let tracking = Resource::of::<ConfigMap>()
            .object("kube-system", "kube-apiserver-legacy-service-account-token-tracking");
        let tracking = api.get(tracking).await?.map(|json| from_slice::<ConfigMap>(&json)).transpose()?;
        // Uses were recorded only from some time on that day.
        let since = tracking.and_then(|it| it.data?.get("since")?.parse::<Date>().ok());
        if since.is_none_or(|since| since >= day(cutoff)) {
            return Ok(false);
        }
        let key = &secret.meta.key;
        let accounts = Resource::of::<ServiceAccount>().collection(&key.namespace);
        let account =
            api.unless_stopping(self.reader.find::<ServiceAccount>(accounts, &secret.account.name)).await?;
        let account = account.filter(|it| {
            secret.account.uid.is_empty() || it.metadata.uid.as_deref() == Some(&secret.account.uid)
        });
        // One that its account does not list was made by a user.
        let is_generated = account
            .and_then(|it| it.secrets)
            .into_iter()
            .flatten()
            .any(|it| it.name.as_deref() == Some(&key.name));
        let is_mounted = |json: &str| Ok(mentions(&serde_json::from_str::<Value>(json)?["spec"], &key.name));
        let pods = Resource::of::<Pod>().collection(&key.namespace);
        Ok(is_generated && !api.unless_stopping(self.reader.any(pods, is_mounted)).await?)
    }
}

impl Reconciler {
    async fn reconcile(&self, secret: &TokenSecret, context: &Context) -> Result<Action, Failure> {
        let (meta, now) = (&secret.meta, Timestamp::now());
        let cutoff = now.checked_sub(self.period).unwrap_or(Timestamp::MIN);
        let (path, version) = (meta.key.path(self.secrets.resource()), meta.version.to_string());
        match step(meta, cutoff) {
            Some(_) if !self.may_retire(secret, cutoff, context).await? => {}
            Some(Step::Invalidate) => {
                let patch =
                    json!({"metadata": {"resourceVersion": version, "labels": {INVALID_SINCE: day(now)}}});
                context.api.patch(path, Patch::Merge, &patch).await?;
            }
            Some(Step::Delete) => drop(context.api.delete(path, &meta.uid, Some(&version), None).await?),
            None => {}
        }
        Ok(DAILY)
    }
}
