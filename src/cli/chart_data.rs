//! Holds what the Helm chart knows of the controllers to the registry, and to the caches that they declare.

use std::collections::BTreeSet;
use std::path::Path;

use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair};
use regent_controllers::Selection;
use serde_json::json;

use super::flags::{self, Request};
use crate::Manager;

const COMMAND: &str = "UPDATE_DOCS=1 cargo test --lib chart_data";
/// Each entry of the chart's `keys`, the flag that it sets, and the file that it gets here.
const KEYS: [(&str, &str, &str); 4] = [
    ("clusterSigning", "cluster-signing-cert-file", "certificate"),
    ("clusterSigning", "cluster-signing-key-file", "key"),
    ("rootCA", "root-ca-file", "certificate"),
    ("serviceAccount", "service-account-private-key-file", "key"),
];
/// Without these, a controller would not be built at all.
const OTHER_FLAGS: [&str; 4] = [
    "--allocate-node-cidrs=true",
    "--cluster-cidr=10.244.0.0/16",
    "--service-cluster-ip-range=10.96.0.0/12",
    "--controllers=nodeipam",
];

/// The resources that `selection` caches when it has every key but `withheld`. None if it cannot be built so.
fn watched(selection: &Selection, keys: &Path, withheld: &str) -> Option<BTreeSet<String>> {
    let given = KEYS.iter().filter(|(entry, ..)| *entry != withheld);
    let given = given.map(|(_, flag, file)| format!("--{flag}={}", keys.join(file).display()));
    let arguments = given.chain(OTHER_FLAGS.map(String::from)).map(Into::into).collect();
    let Request::Run(mut config) = flags::parse(arguments).ok()? else { return None };
    let mut server = kube::Config::new("https://127.0.0.1:1".parse().unwrap());
    server.root_cert = Some(vec![std::fs::read(keys.join("der")).unwrap()]);
    config.settings.authorities = server.root_cert.clone().unwrap();
    let mut manager = Manager::new(server).unwrap();
    regent_controllers::install(&mut manager, selection, &config.settings).ok()?;
    let (declared, watches_anything) = regent_runtime::unstable::watched(&manager);
    Some(declared.into_iter().chain(watches_anything.then(|| "*.*".into())).collect())
}

#[tokio::test]
async fn the_chart_knows_every_controller() {
    let keys = tempfile::tempdir().unwrap();
    let (key, mut authority) = (KeyPair::generate().unwrap(), CertificateParams::default());
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let certificate = authority.self_signed(&key).unwrap();
    std::fs::write(keys.path().join("key"), key.serialize_pem()).unwrap();
    std::fs::write(keys.path().join("certificate"), certificate.pem()).unwrap();
    std::fs::write(keys.path().join("der"), certificate.der()).unwrap();

    let by_default = Selection::resolve(&["*".into()]).unwrap().all();
    let mut file = format!("# Written by `{COMMAND}`, from the registry of controllers.\n");
    for (selection, alias, account) in Selection::each() {
        let (name, built) = (selection.all()[0], selection.missing().is_empty());
        file += &format!("{name}:\n  built: {built}\n  byDefault: {}\n", by_default.contains(&name));
        let watches =
            watched(&selection, keys.path(), "").unwrap_or_else(|| panic!("{name} needs more flags"));
        let is_needed = |entry: &&str| watched(&selection, keys.path(), entry).as_ref() != Some(&watches);
        let needs: BTreeSet<_> = KEYS.iter().map(|(entry, ..)| *entry).filter(is_needed).collect();
        let fields = [
            ("alias", json!(alias)),
            ("account", json!(account)),
            ("watches", json!(watches)),
            ("needs", json!(needs)),
        ];
        for (field, value) in fields.iter().filter(|(_, value)| !value.is_null() && *value != json!([])) {
            file += &format!("  {field}: {value}\n");
        }
    }
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/charts/regent/data/controllers.yaml");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(path, &file).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == file, "run `{COMMAND}`");
}
