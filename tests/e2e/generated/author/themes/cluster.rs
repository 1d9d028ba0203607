//! Owners, Namespaces, nodes and identities.

use super::*;
use crate::differential::cluster_manifests::{
    KUBELET_CLIENT, NODE_SUBJECT, aggregate, role, signing_request,
};
use crate::differential::manifests::{held, token_secret};
use crate::generated::author::Pick;

const DELETIONS: [Deletion; 3] = [Deletion::Background, Deletion::Foreground, Deletion::Orphan];

pub fn owners(rng: &mut Rng) -> Theme {
    let (kind, name) =
        rng.pick(&[(Kind::ConfigMap, "top"), (Kind::Widget, "top"), (Kind::ClusterRole, "{ns}")]);
    let middle = rng.pick(&[Kind::Secret, Kind::Widget, Kind::Lease]);
    let leaf = Kind::ConfigMap.object("leaf").with(controlled_by(middle, "middle"));
    let opening = vec![
        create(kind.object(name)),
        create(middle.object("middle").with(controlled_by(kind, name))),
        create(if rng.bool() { leaf.with(held()) } else { leaf }),
    ];
    let mut moves = Vec::from_iter(
        [named(kind, name), named(middle, "middle")]
            .iter()
            .flat_map(|it| DELETIONS.map(|how| delete(it, how))),
    );
    moves.extend([
        create(kind.object(name)),
        set(&named(Kind::ConfigMap, "leaf"), "/metadata/finalizers", Value::Null),
    ]);
    Theme { opening, moves }
}

pub fn namespace(rng: &mut Rng) -> Theme {
    let content = rng.pick(&[pod("a"), claim("a"), Kind::Widget.object("a"), Kind::Secret.object("a")]);
    let release = set(&named(Kind::of(&content), "a"), "/metadata/finalizers", Value::Null);
    let moves = vec![
        delete(&named(Kind::Namespace, "{ns}"), Deletion::Background),
        delete(&named(Kind::ServiceAccount, "default"), Deletion::Background),
        delete(&named(Kind::ConfigMap, "kube-root-ca.crt"), Deletion::Background),
        set(&named(Kind::ConfigMap, "kube-root-ca.crt"), rng.pick(&["/data/ca.crt", "/data/other"]), "a"),
        release,
    ];
    let mut opening = vec![create(if rng.bool() { content.with(held()) } else { content })];
    opening.extend(rng.chance(30).then(|| create(Kind::ConfigMap.object("kube-root-ca.crt"))));
    Theme { opening, moves }
}

pub fn node(rng: &mut Rng) -> Theme {
    let host = named(Kind::Node, "{ns}-a");
    let seconds = rng.pick(&[json!(0), json!(3_000_000), json!(i64::MAX), json!(-1), Value::Null]);
    let tolerations = json!([{"operator": "Exists", "effect": "NoExecute", "tolerationSeconds": seconds}]);
    let lease = json!({"metadata": {"namespace": "kube-node-lease"}, "spec": {"holderIdentity": "a"}});
    let opening = vec![
        create(super::node("{ns}-a")),
        create(Kind::Lease.object("{ns}-a").with(lease)),
        create(pod_on("a", "{ns}-a")),
        create(pod_on("b", "{ns}-a").with(spec(json!({"tolerations": tolerations})))),
    ];
    let mut moves =
        Vec::from_iter(["True", "False", "Unknown"].map(|it| set(&host, "/status/conditions", ready(it))));
    for key in ["example.com/a", "node.kubernetes.io/out-of-service"] {
        moves.push(set(&host, "/spec/taints/9", json!({"key": key, "effect": "NoExecute"})));
    }
    moves.extend([
        set(&host, "/spec/unschedulable", true),
        set(&host, "/spec/taints", Value::Null),
        all_pods(Report::Ready),
    ]);
    Theme { opening, moves }
}

pub fn account(rng: &mut Rng) -> Theme {
    let listed = json!({"secrets": rng.pick(&[json!([]), json!([{"name": "token"}]), json!([{"name": "token"}, {"name": "absent"}])])});
    let robot = Kind::ServiceAccount.object("robot").with(listed);
    let moves = vec![
        create(robot.clone()),
        create(token_secret("other", rng.pick(&["robot", "absent"]))),
        set(&named(Kind::Secret, "token"), rng.pick(&["/data/token", "/data/ca.crt", "/data"]), Value::Null),
    ];
    Theme { opening: vec![create(robot), create(token_secret("token", "robot"))], moves }
}

/// The Namespace's name has the form of a token's ID.
pub fn bootstrap_token(_: &mut Rng) -> Theme {
    let token = Kind::Secret.object("bootstrap-token-{ns}").with(json!({
        "metadata": {"namespace": "kube-system"}, "type": "bootstrap.kubernetes.io/token",
        "stringData": {"token-id": "{ns}", "token-secret": "0123456789abcdef", "usage-bootstrap-signing": "true"},
    }));
    Theme { opening: vec![create(token.clone())], moves: vec![create(token)] }
}

pub fn signing(rng: &mut Rng) -> Theme {
    let (client, serving) =
        (&["digital signature", "client auth"][..], &["digital signature", "server auth"][..]);
    let (signer, hosts, usages) = rng.pick(&[
        (KUBELET_CLIENT, &[][..], client),
        ("kubelet-serving", &["a.example.com", "10.1.0.1"], serving),
        ("kubelet-serving", &["*.example.com", "fd00::1"], serving),
        ("kube-apiserver-client", &[], client),
        ("kube-apiserver-client", &["a"], &["client auth"]),
    ]);
    let subject = rng.pick(&[
        &NODE_SUBJECT[..],
        &NODE_SUBJECT,
        &NODE_SUBJECT,
        &["zoë", "b", "a"],
        &["system:node:", "system:nodes"],
        &[],
    ]);
    let answer = |kind| Action::Update {
        target: named(Kind::CertificateSigningRequest, "{ns}"),
        part: Part::Approval,
        edits: vec![Edit::new("/status/conditions/9", json!({"type": kind, "status": "True"}))],
    };
    let opening = vec![create(signing_request("{ns}", signer, subject, hosts, usages))];
    Theme { opening, moves: ["Approved", "Approved", "Approved", "Denied"].map(answer).into() }
}

pub fn roles(rng: &mut Rng) -> Theme {
    let opening = vec![
        create(role("{ns}-b", "get")),
        create(role("{ns}-a", rng.pick(&["get", "list"]))),
        create(aggregate()),
    ];
    let moves = vec![
        create(role("{ns}-c", "watch")),
        set(&named(Kind::ClusterRole, "{ns}-a"), "/metadata/labels/part-of", Value::Null),
        set(&named(Kind::ClusterRole, "{ns}"), "/metadata/labels/part-of", "{ns}"),
    ];
    Theme { opening, moves }
}
