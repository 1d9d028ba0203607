//! Tells of pods that would keep each other from a volume once kubelets mount it with an SELinux label.

mod conflicts;
mod view;

use std::collections::HashSet;
use std::num::NonZeroUsize;
use std::time::Duration;

use conflicts::{Conflict, Usage};
use k8s_openapi::api::core::v1;
use k8s_openapi::api::storage::v1::CSIDriver;
use parking_lot::Mutex;
use regent_runtime::view::{Text, decodable_only};
use regent_runtime::{Action, Cache, Context, Controller, Key, ObjectRef, Recorder};
use view::{LabelledPod, Source};

use super::attachment::Driver;
use super::disk::Disk;
use super::volume::{self, Volume};
use crate::registry::ControllerSpec;
use crate::setup::{Setup, SetupError, keep};
use crate::workload::claim::VolumeClaim;
use crate::{Failure, scrape_gauge};

/// Each pass looks at every pod, so changes share one.
const DEBOUNCE: Duration = Duration::from_secs(1);

pub(crate) const SPEC: ControllerSpec = ControllerSpec::new("selinux-warning-controller", build)
    .account("selinux-warning-controller")
    .on_request();

struct Warner {
    pods: Cache<LabelledPod>,
    claims: Cache<VolumeClaim>,
    volumes: Cache<Volume>,
    drivers: Cache<Driver>,
    /// What the last pass found, and so has been told of.
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    conflicts: HashSet<Conflict>,
    /// A pod's UID, and a volume that it mounts under several labels.
    ambiguous: HashSet<(Text, Text)>,
}

fn build(setup: &mut Setup<'_>) -> Result<(), SetupError> {
    let this = keep(Warner {
        pods: setup.cache::<v1::Pod, _>(),
        claims: setup.cache::<v1::PersistentVolumeClaim, _>(),
        volumes: setup.cache::<v1::PersistentVolume, _>(),
        drivers: setup.cache::<CSIDriver, _>(),
        known: Mutex::default(),
    });
    let about = (
        "selinux_warning_controller_selinux_volume_conflict",
        "1 for two pods that label one volume differently.",
    );
    let labels = [
        "property",
        "pod1_namespace",
        "pod1_name",
        "pod1_value",
        "pod2_namespace",
        "pod2_name",
        "pod2_value",
    ];
    scrape_gauge::register(setup.registry(), about, labels, || {
        let series = |Conflict(property, [(one, ours), (other, theirs)]): &Conflict| {
            (
                [property.name(), &one.namespace, &one.name, ours, &other.namespace, &other.name, theirs]
                    .map(String::from),
                1.,
            )
        };
        this.known.lock().conflicts.iter().map(series).collect()
    })?;
    let only_key = || vec![Key::cluster_scoped("all pods")];
    let controller = Controller::keyed(SPEC.name, only_key, async move |_, context: Context| {
        decodable_only(|| this.pass(&context.events));
        Ok::<_, Failure>(Action::await_change())
    })
    .on(&this.pods, move |change, queue| {
        if change.differs(|pod| &pod.mounts) {
            queue.add_all(only_key());
        }
    })
    .watches(&this.claims, move |_| only_key())
    .watches(&this.volumes, move |_| only_key())
    .watches(&this.drivers, move |_| only_key())
    .debounce(DEBOUNCE);
    setup.add(
        controller.queue_name("selinux_warning").event_source("selinux_warning").workers(NonZeroUsize::MIN),
    )
}

impl Warner {
    fn disk(&self, pod: &Key, source: &Source) -> Option<Disk> {
        match source {
            Source::Claim(name) => {
                let claim = self.claims.get(&pod.sibling(name.clone()))?;
                self.volumes.get(&volume::key(&claim.spec.volume_name)).filter(|it| it.is_for(&claim))?.disk()
            }
            Source::Inline(disk) => Some(disk.clone()),
            Source::Other => None,
        }
    }

    fn can_mount_with_label(&self, disk: &Disk) -> bool {
        let driver = |name: &Text| self.drivers.get(&Key::cluster_scoped(name.clone()));
        disk.csi().is_none_or(|csi| driver(&csi.driver).is_some_and(|it| it.spec.se_linux_mount))
    }

    fn pass(&self, events: &Recorder) {
        let (mut known, mut ambiguous, mut uses) = (self.known.lock(), HashSet::new(), Vec::new());
        for pod in self.pods.list() {
            for mount in &pod.mounts {
                if mount.labels.len() > 1 {
                    let id = (pod.meta.uid.clone(), mount.name.clone());
                    if !known.ambiguous.contains(&id) {
                        let message = format!(
                            "Its containers mount the volume {} with different SELinux labels",
                            mount.name
                        );
                        events.warn(
                            &ObjectRef::new(self.pods.resource(), &pod.meta),
                            "MultipleSELinuxLabels",
                            message,
                        );
                    }
                    ambiguous.insert(id);
                } else if let Some(disk) = self.disk(&pod.meta.key, &mount.source) {
                    let usage =
                        Usage::new(mount.labels.first(), pod.policy, self.can_mount_with_label(&disk));
                    uses.push((disk, usage, pod.meta.key.clone()));
                }
            }
        }
        let conflicts = conflicts::among(uses);
        for Conflict(property, [(pod, ours), (rival, theirs)]) in conflicts.difference(&known.conflicts) {
            // Whoever reads this Namespace's events is told nothing of another's pods.
            let rival = match pod.namespace == rival.namespace {
                true => format!("the pod {}, whose is {theirs:?}", rival.name),
                false => "a pod of another Namespace, whose differs".into(),
            };
            let name = property.name();
            let message = format!(
                "Its {name} is {ours:?}, and it shares a volume with {rival}. On one node, only one of them can run"
            );
            self.pods.object_ref(pod).inspect(|pod| events.note(pod, format!("{name}Conflict"), message));
        }
        *known = Known { conflicts, ambiguous };
    }
}
