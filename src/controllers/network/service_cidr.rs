//! Keeps a ServiceCIDR until no Service has an address that only it covers.

use std::net::IpAddr;
use std::sync::Arc;

use ipnet::IpNet;
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::networking::v1::{IPAddress, ServiceCIDR};
use serde::{Deserialize, Serialize};

use crate::cache::{AnyCache, Cache, Key, Metadata, View};
use crate::client::{Api, Error};
use crate::controllers::condition::{Condition, Conditions, Truth};
use crate::controllers::confirm;
use crate::controllers::each::{Tender, keys, wake};
use crate::controllers::object::{Indexed, Object};
use crate::controllers::setup::{Setup, SetupError};
use crate::reconcile::{Action, Context, Failure, Queue, Settings};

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

pub(in crate::controllers) fn install(setup: &mut Setup<'_>, named: Settings) -> Result<(), SetupError> {
    let (ranges, addresses) = (setup.cache::<ServiceCIDR, _>(), setup.cache::<IPAddress, _>());
    let settings =
        Settings { queue: "ipaddresses".into(), caches: vec![ranges.clone(), addresses.clone()], ..named };
    setup.add(settings, Arc::new(Controller { ranges, addresses }));
    Ok(())
}

struct Controller {
    ranges: Arc<Cache<Range>>,
    addresses: Arc<Cache<Metadata>>,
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

impl Controller {
    async fn confirm_unneeded(&self, range: &Range, api: &Api) -> Result<(), Error> {
        let all = api.list::<Box<serde_json::value::RawValue>>(self.resource().collection("")).await?;
        let all = all.iter().map(|json| Range::decode(json.get().as_bytes()).map(Arc::new));
        let (all, addresses) = (all.collect::<Result<Vec<_>, _>>()?, &self.addresses.source().resource);
        let needs = |json: &str| Ok(is_needed(range, &all, &[Arc::new(Metadata::decode(json.as_bytes())?)]));
        confirm::require(!api.any(addresses.collection(""), needs).await?, addresses, &range.meta.key)
    }
}

impl Tender for Controller {
    type Object = Range;

    fn objects(&self) -> &Cache<Range> {
        &self.ranges
    }

    fn follow(self: &Arc<Self>, queue: &Queue<Key>) {
        let ranges = self.ranges.clone();
        let deleting = move || keys(ranges.list().into_iter().filter(|it| it.meta.is_deleting()).collect());
        let again = deleting.clone();
        wake(&self.ranges, queue, move |_| deleting());
        wake(&self.addresses, queue, move |_| again());
    }

    async fn tend(&self, range: &Range, Context { api, .. }: &Context) -> Result<Action, Failure> {
        let (resource, now, mut status) = (self.resource(), Timestamp::now(), range.status.clone());
        let (truth, reason, message) = match range.meta.deleted {
            None if !range.meta.has_finalizer(FINALIZER) => {
                range.hold(api, resource, FINALIZER, true).await?;
                return Ok(Action::await_change());
            }
            None => (Truth::True, "", "Kubernetes Service CIDR is ready"),
            Some(_) if is_needed(range, &self.ranges.list(), &self.addresses.list()) => (
                Truth::False,
                "Terminating",
                "Services still have addresses that only this covers; delete them, or add a ServiceCIDR",
            ),
            Some(deleted) if now.duration_since(deleted) < GRACE => {
                return Ok(Action::requeue_at(deleted.checked_add(GRACE).ok()));
            }
            Some(_) => {
                self.confirm_unneeded(range, api).await?;
                range.hold(api, resource, FINALIZER, false).await?;
                return Ok(Action::await_change());
            }
        };
        status.conditions.set(Condition::new("Ready", truth, reason, message, now));
        range.write_status(api, resource, &status).await?;
        Ok(Action::await_change())
    }
}
