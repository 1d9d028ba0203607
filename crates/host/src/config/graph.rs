//! Who comes after whom.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::values::At;
use super::{ConfigError, MonitorSpec, Name, Origin, ProcessSpec};

/// For each entry, all that it comes after, directly or not.
pub(crate) type Needs = BTreeMap<Name, BTreeSet<Name>>;

struct Node<'a> {
    name: &'a At<Name>,
    origin: &'a Origin,
    after: Vec<&'a At<Name>>,
}

pub(super) fn needs(
    processes: &[Arc<ProcessSpec>],
    monitors: &[Arc<MonitorSpec>],
) -> Result<Needs, ConfigError> {
    let of_processes = processes.iter().map(|spec| Node {
        name: &spec.name,
        origin: &spec.origin,
        after: spec.after.iter().chain(&spec.restart_with).collect(),
    });
    let of_monitors = monitors.iter().map(|spec| Node {
        name: &spec.unit,
        origin: &spec.origin,
        after: spec.after.iter().collect(),
    });
    let mut nodes = BTreeMap::<&Name, Node<'_>>::new();
    for node in of_processes.chain(of_monitors) {
        // To systemd, `etcd` and `etcd.service` are one unit.
        let stem = |name: &'_ Name| name.strip_suffix(".service").unwrap_or(name).to_owned();
        if let Some(first) = nodes.values().find(|other| stem(other.name) == stem(node.name)) {
            let (name, first) = (&node.name.value, first.origin.place(first.name.line));
            return Err(node
                .origin
                .error(node.name.line, format!("{name} is already defined at {first}; rename one")));
        }
        nodes.insert(node.name, node);
    }
    for (spec, parent) in processes.iter().filter_map(|spec| Some((spec, spec.restart_with.as_ref()?))) {
        if monitors.iter().any(|monitor| monitor.unit == *parent) {
            return Err(spec
                .origin
                .error(parent.line, "`restartWith` takes a process; for a monitor, use `after`"));
        }
    }
    let mut needs = Needs::new();
    nodes.values().try_for_each(|node| visit(node, &nodes, &mut Vec::new(), &mut needs))?;
    Ok(needs)
}

fn visit<'a>(
    node: &Node<'a>,
    nodes: &BTreeMap<&Name, Node<'a>>,
    path: &mut Vec<&'a str>,
    needs: &mut Needs,
) -> Result<(), ConfigError> {
    if needs.contains_key(node.name) {
        return Ok(());
    }
    path.push(node.name);
    let mut all = BTreeSet::new();
    for At { value: earlier, line } in &node.after {
        if let Some(start) = path.iter().position(|name| **name == **earlier) {
            let cycle = path[start..].join(" -> ");
            return Err(node
                .origin
                .error(*line, format!("there is a cycle, {cycle} -> {earlier}; remove one link")));
        }
        let unknown = || {
            node.origin.error(*line, format!("no process or monitor is called {earlier}; correct the name"))
        };
        visit(nodes.get(earlier).ok_or_else(unknown)?, nodes, path, needs)?;
        all.extend(needs[earlier].iter().chain([earlier]).cloned());
    }
    path.pop();
    needs.insert(node.name.value.clone(), all);
    Ok(())
}
