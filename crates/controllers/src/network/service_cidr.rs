//! Keeps a ServiceCIDR until no Service has an address that only it covers.

use std::net::IpAddr;
use std::sync::Arc;

use ipnet::IpNet;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::networking::v1::{IPAddress, ServiceCIDR};
use regent_runtime::api::{Api, Error};
use regent_runtime::view::{Metadata, View};
use regent_runtime::{Action, Cache, Context, Controller};
use serde::{Deserialize, Serialize};

use crate::condition::{Condition, ConditionStatus, Conditions};
use crate::index::keys;
use crate::object::{Indexed, Object};
use crate::registry::ControllerSpec;
use crate::setup::{Setup, SetupError, keep};
use crate::{Failure, confirm};

const FINALIZER: &str = "networking.k8s.io/service-cidr-finalizer";
/// For every API server to learn of the deletion, and stop handing out its addresses.
const GRACE: SignedDuration = SignedDuration::from_secs(10);

pub(super) type Range = Object<Spec, Status>;

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Spec {
    cidrs: Vec<String>,
}

impl Indexed for Spec {}

#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct Status {
    conditions: Conditions,
}

pub(crate) const SPEC: ControllerSpec =
    ControllerSpec::new("service-cidr-controller", build).account("service-cidrs-controller");

fn build(setup: &mut Setup<'_>) -> Result<(), SetupError> {
    let this = keep(Reconciler {
        ranges: setup.cache::<ServiceCIDR, _>(),
        addresses: setup.cache::<IPAddress, _>(),
    });
    let deleting = || keys(this.ranges.list().into_iter().filter(|it| it.meta.is_deleting()).collect());
    let controller = Controller::new(SPEC.name, &this.ranges, async move |range, context| {
        this.reconcile(&range, &context).await
    })
    .watches(&this.ranges, move |_| deleting())
    .watches(&this.addresses, move |_| deleting());
    setup.add(controller.queue_name("ipaddresses"))
}

struct Reconciler {
    ranges: Cache<Range>,
    addresses: Cache<Metadata>,
}

pub(super) fn is_needed(range: &Range, all: &[Arc<Range>], addresses: &[Arc<Metadata>]) -> bool {
    let networks =
        |range: &Range| Vec::from_iter(range.spec.cidrs.iter().filter_map(|it| it.parse::<IpNet>().ok()));
    let (own, others) = (
        networks(range),
        Vec::from_iter(all.iter().filter(|it| !it.meta.is_deleting()).flat_map(|it| networks(it))),
    );
    let allocated = addresses
        .iter()
        .filter(|it| it.0.labels.get("ipaddress.kubernetes.io/managed-by") == Some("ipallocator.k8s.io"));
    allocated.filter_map(|it| it.0.key.name.parse::<IpAddr>().ok()).any(|address| {
        let is_usable_in = |it: &IpNet| {
            it.contains(&address)
                && address != it.network()
                && (address.is_ipv6() || address != it.broadcast())
        };
        own.iter().any(is_usable_in) && !others.iter().any(is_usable_in)
    })
}

impl Reconciler {
    async fn confirm_unneeded(&self, range: &Range, api: &Api) -> Result<(), Error> {
        let all = api.list::<Box<serde_json::value::RawValue>>(self.ranges.resource().collection("")).await?;
        let all = all.iter().map(|json| Range::decode(json.get().as_bytes()).map(Arc::new));
        let (all, addresses) = (all.collect::<Result<Vec<_>, _>>()?, self.addresses.resource());
        let needs = |json: &str| Ok(is_needed(range, &all, &[Arc::new(Metadata::decode(json.as_bytes())?)]));
        confirm::require(!api.any(addresses.collection(""), needs).await?, addresses, &range.meta.key)
    }

    async fn reconcile(&self, range: &Range, Context { api, .. }: &Context) -> Result<Action, Failure> {
        let (resource, now, mut status) = (self.ranges.resource(), Timestamp::now(), range.status.clone());
        let (condition_status, reason, message) = match range.meta.deleted {
            None if !range.meta.has_finalizer(FINALIZER) => {
                range.set_finalizer(api, resource, FINALIZER, true).await?;
                return Ok(Action::await_change());
            }
            None => (ConditionStatus::True, "", "Kubernetes Service CIDR is ready"),
            Some(_) if is_needed(range, &self.ranges.list(), &self.addresses.list()) => (
                ConditionStatus::False,
                "Terminating",
                "Services still have addresses that only this covers; delete them, or add a ServiceCIDR",
            ),
            Some(deleted) if now.duration_since(deleted) < GRACE => {
                return Ok(Action::requeue_at(deleted.checked_add(GRACE).ok()));
            }
            Some(_) => {
                self.confirm_unneeded(range, api).await?;
                range.set_finalizer(api, resource, FINALIZER, false).await?;
                return Ok(Action::await_change());
            }
        };
        status.conditions.set(Condition::new("Ready", condition_status, reason, message, now));
        range.write_status(api, resource, &status).await?;
        Ok(Action::await_change())
    }
}
