use std::fs;
use std::time::Duration;

use regent_process::{Limit, Reach, Resource};
use tempfile::TempDir;

use super::*;
use crate::environment::Environment;

const PLAIN: &str = "\
processes:
  - name: a
    command: [sleep, '100']
    env: {PORT: '08080', RATIO: '1.10', DEBUG: 'true'}
    stop: {grace: 3s}
  - name: b
    command: [sleep, '200']
    env: {PORT: '08080', RATIO: '1.10', DEBUG: 'true'}
    after: [a]
    stop: {grace: 3s}
";

struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn with(self, name: &str, text: impl AsRef<[u8]>) -> Self {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
        self
    }

    fn read(&self) -> Result<Config, String> {
        let config = Config::read(&self.0.path().join("host.yaml"));
        let checked = config.and_then(|config| config.check_machine().map(|()| config));
        checked.map_err(|error| error.to_string().replace(&format!("{}/", self.0.path().display()), ""))
    }
}

fn read(text: impl AsRef<[u8]>) -> Result<Config, String> {
    Folder::new().with("host.yaml", text).read()
}

#[test]
fn a_name_and_a_command_are_enough() {
    let config = read("processes: [{name: a, command: [sleep], probe: {tcp: 'localhost:1'}}]").unwrap();
    assert_eq!(config.listen, Some("127.0.0.1:10270".parse().unwrap()));
    let (spec, seconds) = (&config.processes[0], Duration::from_secs);
    assert_eq!(
        (spec.restart_delay, spec.stop.grace, spec.stop.scope),
        (seconds(5), seconds(10), Reach::Group)
    );
    let ProbeSpec { period, timeout, failures, warm_up, .. } = spec.probe.clone().unwrap().value;
    assert_eq!((period, timeout, failures, warm_up), (seconds(10), seconds(10), 2, seconds(300)));
}

#[test]
fn files_as_people_save_them_read_alike() {
    let with_anchors = "\
# Shared settings.
x-usual: &usual
  env: {PORT: 08080, RATIO: 1.10, DEBUG: true}   # not quoted
  stop: &stop {grace: 3000ms}
monitors:
processes:
- <<: *usual
  name: a
  command: [sleep, 100]
- {<<: *usual, name: b, command: [sleep, 200], after: [a], stop: *stop}";
    let json =
        serde_json::to_string_pretty(&serde_saphyr::from_str::<serde_json::Value>(PLAIN).unwrap()).unwrap();
    let wide = |unit: fn(u16) -> [u8; 2]| format!("\u{feff}{PLAIN}").encode_utf16().flat_map(unit).collect();
    let variants: [Vec<u8>; 9] = [
        [b"# Latin-1: \xe9\n", PLAIN.as_bytes()].concat(),
        PLAIN.replace('\n', "\r\n").into(),
        format!("\u{feff}{PLAIN}").into(),
        format!("---\n{PLAIN}\n\n...\n").into(),
        wide(u16::to_le_bytes),
        wide(u16::to_be_bytes),
        with_anchors.into(),
        json.replace("  ", "\t").into(),
        json.into(),
    ];
    for variant in variants {
        assert_eq!(read(&variant), Ok(read(PLAIN).unwrap()), "{}", String::from_utf8_lossy(&variant));
    }
}

#[test]
fn an_error_names_the_line_and_the_cause() {
    let cases = [
        ("comand: [x]", "unknown key `comand`; use one of name, command"),
        ("after: [nobody]", "no process or monitor is called nobody"),
        ("after: [b]", "there is a cycle, b -> b"),
        ("after: a", "expected a list"),
        ("restartDelay: 5", "use a duration with units"),
        ("restartDelay: -5s", "use a duration with units"),
        ("stop: {scope: all}", "use one of process, group, tree"),
        ("name: c", "given twice"),
        ("oomScoreAdjust: 1001", "from -1000 to 1000"),
        ("limits: {nofile: '9:8'}", "SOFT no higher than HARD"),
        ("limits: {files: 9}", "use one of as, core"),
        ("log: {file: x, maxSize: 1.5Gi}", "use a whole size"),
        ("log: {file: x, keep: -1}", "`keep` is a whole number from 0 to 255"),
        ("user: nobody-at-all", "there is no user called"),
        ("preStart: [[no-such-program]]", "cannot find the program \"no-such-program\" on PATH"),
        ("preStart: [[./missing]]", "is missing or not executable"),
        ("preStart: [[$SHELL]]", "the program cannot be a variable"),
        ("preStart: [[sleep, $A/b]]", "$NAME must stand alone"),
        ("preStart: [[]]", "starts with a program"),
        ("probe: {period: 1s}", "exactly one of"),
        ("probe: {exec: [sleep], tcp: 'a:1'}", "exactly one of"),
        ("probe: {exec: [sleep], period: 0s}", "10ms or more"),
        ("probe: {exec: [sleep], failures: 0}", "`failures` is a whole number from 1 to 65535"),
        ("probe: {exec: [sleep], failures: 100000}", "`failures` is a whole number from 1 to 65535"),
        ("preStart: [mkdir, -p, data]", "such as [[mkdir, -p, data]]"),
        ("probe: {http: 'https://${HOST}/'}", "needs `tls`"),
        ("probe: {tcp: '${NODE_IP}'}", "takes a host and port"),
        ("envFile: [-d/*.env]", "list each file"),
        ("limits: {stack: 8M}", "Ki, Mi or Gi"),
        ("preStart: [[sleep 100]]", "an item of its own"),
        ("env:\u{a0}{A: b}", "no-break space"),
        ("probe: {tcp: localhost}", "takes a host and port"),
        ("probe: {http: 'localhost:80/x'}", "takes a URL"),
        ("probe: {http: 'http://localhost:99999/'}", "takes a URL"),
        ("probe: {http: 'https://localhost/'}", "needs `tls`"),
        ("probe: {http: 'https://localhost/', tls: {ca: a, cert: b}}", "both `cert` and `key`"),
    ];
    for (line, cause) in cases {
        let error = read(format!("processes:\n  - name: b\n    command: [sleep]\n    {line}\n")).unwrap_err();
        assert!(error.starts_with("host.yaml:4: ") && error.contains(cause), "{line} gave {error}");
    }
}

#[test]
fn a_cycle_is_spelt_out() {
    let text = PLAIN.replacen("    stop:", "    restartWith: b\n    stop:", 1);
    assert_eq!(read(text).unwrap_err(), "host.yaml:10: there is a cycle, a -> b -> a; remove one link");
}

#[test]
fn no_error_quotes_a_variables_value() {
    let lines = [
        "env: KEY=hunter2",
        "env: [KEY=hunter2]",
        "env: {KEY=hunter2}",
        "env: {KEY: [hunter2]}",
        "env: {KEY: hunter2, KEY: hunter2}",
        "env: {KEY: *hunter2}",
        "env: {KEY: \"hunter2}",
        "env: {KEY: !!int hunter2}",
        "env: {KEY: \"hunter2\\0\"}",
        "KEY=hunter2: x",
        "preStart: [[KEY=hunter2, sleep]]",
        "preStart: [[/bin/app --token=hunter2]]",
    ];
    for line in lines {
        let error = read(format!("processes:\n  - name: b\n    command: [sleep]\n    {line}\n")).unwrap_err();
        assert!(!error.contains("hunter2"), "{line} gave {error}");
    }
}

#[test]
fn a_file_that_is_empty_huge_or_not_text_is_refused() {
    let cases: [(Vec<u8>, _); 4] = [
        ("# nothing\n".into(), "nothing to do"),
        (vec![b' '; (1 << 20) + 1], "larger than 1 MiB"),
        (vec![0xe9], "not UTF-8"),
        (format!("{PLAIN}---\n{PLAIN}").into(), "second YAML document"),
    ];
    for (bytes, cause) in cases {
        let error = read(bytes).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn drop_ins_add_entries_and_have_paths_of_their_own() {
    let folder = Folder::new()
        .with("host.yaml", PLAIN)
        .with("host.yaml.d/20-c.yml", "processes: [{name: c, command: [sleep], after: [b], waitFor: [x]}]")
        .with("host.yaml.d/10-empty.yaml", "# to come\n")
        .with("host.yaml.d/20-c.yml.bak", "not: valid")
        .with("host.yaml.d/.#20-c.yml", "not: valid");
    let config = folder.read().unwrap();
    let added = &config.processes[2];
    assert_eq!(added.wait_for, [folder.0.path().join("host.yaml.d/x")]);
    assert_eq!(config.needs[&added.name].iter().map(|name| &**name).collect::<Vec<_>>(), ["a", "b"]);

    let twice = folder
        .with("host.yaml.d/30.json", r#"{"monitors": [{"unit": "a.service", "probe": {"tcp": "a:1"}}]}"#);
    assert_eq!(
        twice.read().unwrap_err(),
        "host.yaml.d/30.json:1: a.service is already defined at host.yaml:2; rename one"
    );
}

#[test]
fn sizes_limits_and_forever_have_their_values() {
    let settings = "log: {file: x, maxSize: 2Mi}, limits: {core: '1Ki:infinity'}, stop: {grace: forever}";
    let config =
        read(format!("processes: [{{name: a, command: [sleep, 0x10, 1e3, no], {settings}}}]")).unwrap();
    let spec = &config.processes[0];
    assert_eq!((spec.log.as_ref().unwrap().max_size, spec.stop.grace), (2 << 20, Duration::MAX));
    assert_eq!(spec.limits[&Resource::Core], Limit { soft: Some(1024), hard: None });
    let words: Vec<_> =
        spec.command.arguments.iter().map(|word| word.text(&Environment::default())).collect();
    assert_eq!(words, ["0x10", "1e3", "no"]);
}

#[test]
fn the_shipped_configurations_are_valid() {
    let shipped = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../manifests/host");
    let mut folder = Folder::new().with("host.yaml", "");
    for name in ["containerd", "docker", "etcd", "kubelet"].map(|name| format!("{name}.yaml")) {
        folder = folder
            .with(&format!("host.yaml.d/{name}"), fs::read(shipped.join("monitors").join(&name)).unwrap());
    }
    assert_eq!(Config::read(&folder.0.path().join("host.yaml")).unwrap().monitors.len(), 4);
    assert_eq!(Config::read(&shipped.join("node.yaml")).unwrap().processes.len(), 2);
}
