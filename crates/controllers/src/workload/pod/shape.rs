//! The parts of a pod's spec that the pods of one template have in common.

use std::collections::{BTreeMap, BTreeSet};

use regent_runtime::view::Text;
use serde::Deserialize;

use crate::workload::node::Toleration;
use crate::workload::quantity::{Millis, Sum};

/// Amounts stay text, since one that we cannot read must not keep a pod out of the cache.
type Amounts = Option<BTreeMap<Text, Text>>;

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Shape {
    pub(crate) subdomain: Option<Text>,
    pub(crate) tolerations: Option<Vec<Toleration>>,
    pub(crate) priority_class_name: Option<Text>,
    pub(crate) active_deadline_seconds: Option<i64>,
    containers: Vec<Container>,
    init_containers: Vec<Container>,
    resources: Option<Resources>,
    overhead: Amounts,
    /// What each container has been given, which differs from its spec during a resize.
    granted: Vec<(Text, Resources)>,
    /// The requests that its node has set aside for each.
    allotted: Vec<(Text, Amounts)>,
    /// The node will never give what the spec now asks for.
    cannot_resize: bool,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    name: Text,
    restart_policy: Text,
    resources: Option<Resources>,
    ports: Option<Vec<Port>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Port {
    name: Text,
    protocol: Text,
    container_port: i32,
}

#[derive(Debug, Default, Deserialize)]
struct Resources {
    requests: Amounts,
    limits: Amounts,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Bound {
    Request,
    Limit,
}

fn amount(amounts: &Amounts, resource: &str) -> Option<Sum> {
    Sum::parse(amounts.as_ref()?.get(resource)?)
}

impl Resources {
    fn get(&self, bound: Bound, resource: &str) -> Option<Sum> {
        amount(self.all(bound), resource)
    }

    fn all(&self, bound: Bound) -> &Amounts {
        if bound == Bound::Request { &self.requests } else { &self.limits }
    }
}

impl Container {
    fn is_sidecar(&self) -> bool {
        &*self.restart_policy == "Always"
    }
}

impl Shape {
    fn lasting(&self) -> impl Iterator<Item = &Container> {
        self.containers.iter().chain(self.init_containers.iter().filter(|it| it.is_sidecar()))
    }

    pub(crate) fn port(&self, name: &str, protocol: &str) -> Option<i32> {
        let mut ports = self.lasting().flat_map(|container| container.ports.iter().flatten());
        ports.find(|port| *port.name == *name && *port.protocol == *protocol).map(|port| port.container_port)
    }

    /// While it runs, of one container or of all. `None` if any has none, unless the pod has requests as a whole.
    pub(crate) fn request(&self, resource: &str, container: Option<&str>) -> Option<Millis> {
        let own = |it: &Container| it.resources.as_ref()?.get(Bound::Request, resource);
        let total = match container {
            // A rollout may be adding the container, or renaming it.
            Some(wanted) => {
                self.lasting().find(|it| *it.name == *wanted).map_or(Some(Sum::default()), own)?
            }
            None if self.resources.iter().all(|it| it.requests.is_none()) => {
                self.lasting().map(own).sum::<Option<_>>()?
            }
            None => self.peak(Bound::Request, resource),
        };
        Some(total.millis)
    }

    /// The most that it needs at any one time.
    pub(crate) fn peak(&self, bound: Bound, resource: &str) -> Sum {
        let largest = |container: &Container| {
            let granted = self.granted.iter().filter(|(name, _)| *name == container.name).map(|(_, it)| it);
            let is_asked = !self.cannot_resize || granted.clone().next().is_none();
            container
                .resources
                .iter()
                .filter(|_| is_asked)
                .chain(granted)
                .filter_map(|it| it.get(bound, resource))
                .fold(Sum::default(), Sum::max)
        };
        self.as_a_whole(bound, resource, self.total(&largest))
    }

    /// Like [`Self::peak`], but in a resize the largest of the pod's totals counts, and not each container's largest.
    pub(crate) fn peak_of_totals(&self, bound: Bound, resource: &str) -> Sum {
        let asked =
            |it: &Container| it.resources.as_ref().filter(|_| !self.cannot_resize)?.get(bound, resource);
        let allotted = |it: &Container| {
            let (_, amounts) =
                self.allotted.iter().find(|(name, _)| *name == it.name && bound == Bound::Request)?;
            Some(amount(amounts, resource))
        };
        let granted = |it: &Container| {
            let (_, resources) = self.granted.iter().find(|(name, _)| *name == it.name)?;
            resources.all(bound).as_ref().map(|_| resources.get(bound, resource))
        };
        let totals = [
            self.total(&|it| asked(it).unwrap_or_default()),
            self.total(&|it| allotted(it).unwrap_or(asked(it)).unwrap_or_default()),
            self.total(&|it| granted(it).or(allotted(it)).unwrap_or(asked(it)).unwrap_or_default()),
        ];
        self.as_a_whole(bound, resource, totals.into_iter().fold(Sum::default(), Sum::max))
    }

    fn total(&self, own: &dyn Fn(&Container) -> Sum) -> Sum {
        let (mut sidecars, mut starting) = (Sum::default(), Sum::default());
        for container in &self.init_containers {
            starting = starting.max(sidecars + own(container));
            sidecars = if container.is_sidecar() { sidecars + own(container) } else { sidecars };
        }
        starting.max(self.containers.iter().map(own).sum::<Sum>() + sidecars)
    }

    fn as_a_whole(&self, bound: Bound, resource: &str, parts: Sum) -> Sum {
        let total = self.resources.as_ref().and_then(|it| it.get(bound, resource)).unwrap_or(parts);
        // No limit stays no limit.
        let overhead =
            amount(&self.overhead, resource).filter(|_| bound == Bound::Request || total.millis.0 != 0);
        total + overhead.unwrap_or_default()
    }

    /// Whether a container leaves it out, and the pod has no resources as a whole.
    pub(crate) fn omits(&self, bound: Bound, resource: &str) -> bool {
        let lacks = |it: &Container| it.resources.as_ref().and_then(|it| it.get(bound, resource)).is_none();
        self.resources.is_none() && self.containers.iter().chain(&self.init_containers).any(lacks)
    }

    pub(crate) fn is_best_effort(&self) -> bool {
        let all = self
            .containers
            .iter()
            .chain(&self.init_containers)
            .filter_map(|it| it.resources.as_ref())
            .chain(&self.resources);
        let named: BTreeSet<_> = all
            .flat_map(|it| [&it.requests, &it.limits])
            .flatten()
            .flatten()
            .filter(|(_, it)| Millis::parse(it) != Some(Millis(0)))
            .map(|(name, _)| &**name)
            .collect();
        !named.contains("cpu") && !named.contains("memory")
    }
}
