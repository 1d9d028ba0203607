//! Detaches an attachment whose volume has gone.
//!
//! Once its node has stopped listing the disk, nothing that is stored says which disk it was. But its name is a digest
//! of the disk's, so any disk that a node, a pod or a volume names can be tested against it.

use std::collections::BTreeSet;

use regent_runtime::view::{IndexKey, decodable_only};
use regent_runtime::{Action, Context, Key};

use super::plan::{self, Link, NodeState, Step};
use super::{Memory, ORPHAN_POLL, Reconciler, needs_volumes};
use crate::storage::disk::{self, Disk};
use crate::storage::volume::{self, Volume};
use crate::workload::node;
use crate::workload::pod::Pod;
use crate::{Failure, confirm};

impl Reconciler {
    pub(super) async fn tend_orphan(
        &self,
        key: &Key,
        memory: &mut Memory,
        Context { api, .. }: &Context,
    ) -> Result<Action, Failure> {
        let orphan = self.attachments.get(key).filter(|it| it.link() != Link::Detaching).and_then(|it| {
            let source = volume::key(it.volume_name()?);
            // Under any other name, no manager made it.
            let is_ours = disk::is_attachment_name(&key.name);
            (is_ours && self.volumes.metadata().get(&source).is_none()).then_some((it, source))
        });
        let Some((attachment, source)) = orphan else {
            *memory = Memory::default();
            return Ok(Action::await_change());
        };
        let name = &attachment.spec.node_name;
        let is_it = |disk: &Disk| disk.attachment_name(name).is_some_and(|it| it == *key.name);
        let is_named = |unique_name: &str| Disk::parse(unique_name).is_some_and(|disk| is_it(&disk));
        let needs = |pod: &Pod| {
            let mut claims = pod
                .rare()
                .mounts
                .iter()
                .filter_map(|it| self.claims.get(&pod.meta.key.sibling(it.claim.clone())));
            claims.any(|claim| claim.spec.volume_name == source.name)
                || self.disks_of(pod).iter().any(|(_, disk)| disk.as_ref().is_ok_and(is_it))
        };
        let pods = decodable_only(|| self.pods.find([IndexKey::OnNode(name)]));
        let (node, is_wanted) =
            (node::named(&self.nodes, name), pods.iter().any(|it| needs_volumes(it) && needs(it)));
        let report = self.report((name, node.as_deref()), is_named, memory.time_unwanted(name, !is_wanted));
        let node_state = NodeState { link: attachment.link(), is_wanted, ..report };
        // While it is listed, the disk's own key sees to it.
        if plan::plan(std::slice::from_ref(&node_state), true) != [Some(Step::Detach)] {
            return Ok(Action::requeue(ORPHAN_POLL));
        }

        let live = confirm::listed::<Volume>(api, self.volumes.resource(), &source).await?;
        confirm::require(live.is_none(), self.volumes.resource(), &source)?;
        self.confirm_node(name, node.as_deref(), is_named, api).await?;
        // The disk may have a new volume of another name.
        let others =
            decodable_only(|| self.volumes.list()).into_iter().filter(|it| it.disk().iter().any(is_it));
        let volumes = BTreeSet::from_iter(others.map(|it| it.meta.key.name.clone()).chain([source.name]));
        self.confirm_unclaimed(&volumes, name, api).await?;
        self.confirm_not_inline(name, is_it, api).await?;
        if api.delete(key.path(self.attachments.resource()), &attachment.meta.uid, None, None).await? {
            self.metrics.note_detach(&node_state);
        }
        Ok(Action::await_change())
    }
}
