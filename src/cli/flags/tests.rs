use std::time::Duration;

use super::*;

fn config(arguments: &[&str]) -> Result<Config, String> {
    let arguments = arguments.iter().map(Into::into).collect();
    match parse(arguments).map_err(|error| error.to_string())? {
        Request::Run(config) => Ok(*config),
        Request::Help | Request::Version => Err("not a run".into()),
    }
}

#[test]
fn a_value_follows_an_equals_sign_or_a_space_even_if_it_starts_with_a_hyphen() {
    let config = config(&["--controllers", "-job,*", "", "--master", "--a_b", "--secure_port=0x10"]).unwrap();
    assert_eq!(config.controllers, ["-job", "*"]);
    assert_eq!((config.master.as_deref(), config.serving.port), (Some("--a_b"), 16));
}

#[test]
fn the_last_value_wins_but_lists_add_up_and_replace_their_default() {
    let flags =
        ["--secure-port=1", "--controllers=job", "--secure-port=2", "--controllers=", "--controllers=ttl"];
    let config = config(&flags).unwrap();
    assert_eq!((config.serving.port, config.controllers), (2, vec!["job".into(), "ttl".into()]));
}

#[test]
fn booleans_take_gos_words_and_verbosity_its_short_forms() {
    for (flag, on) in [("--leader-elect", true), ("--leader-elect=F", false), ("--leader-elect=0", false)] {
        assert_eq!(config(&[flag]).unwrap().lease.elect, on, "{flag}");
    }
    for spelling in [&["-v", "2"][..], &["-v=2"], &["-v2"], &["--v=2"], &["--v", "2"]] {
        assert_eq!(config(spelling).unwrap().verbosity, 2, "{spelling:?}");
    }
}

#[test]
fn durations_are_read_as_go_reads_them() {
    let read = |text: &str| Given(&[text.into()]).duration().ok();
    for (text, micros) in
        [("0", 0), ("1h30m", 5_400_000_000), ("+.5s", 500_000), ("1ms1s", 1_001_000), ("3µs", 3)]
    {
        assert_eq!(read(text), Some(Duration::from_micros(micros)), "{text}");
    }
    for text in ["", "5", "s", ".s", "1d", "1 s", "1.2.3s", "-1s", "1e3s", "9999999h"] {
        assert_eq!(read(text), None, "{text}");
    }
}

#[test]
fn a_group_gate_is_refused_unless_our_gates_are_pinned() {
    assert!(config(&["--feature-gates=AllAlpha=true"]).is_err());
    let pinned = "--feature-gates=kube:DeploymentReplicaSetTerminatingReplicas=false,\
                  HPAConfigurableTolerance=false,MaxUnavailableStatefulSet=false,DRADeviceTaints=false,\
                  DRAExtendedResource=false,PodCertificateRequest=false,StorageVersionAPI=false,\
                  StorageVersionMigrator=false";
    assert!(config(&["--feature-gates=AllAlpha=true,", pinned]).is_ok());
}

#[test]
fn a_leader_migration_is_refused_only_if_it_moves_a_controller_that_runs_here() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let migrate = |content: &str, controllers: &str| {
        std::fs::write(&file, content).unwrap();
        let path = format!("--leader-migration-config={}", file.path().display());
        config(&["--enable-leader-migration", &path, controllers])
            .map(drop)
            .map_err(|error| error.to_string())
    };
    let moving = |name| {
        format!("\u{feff}kind: LeaderMigrationConfiguration\r\ncontrollerLeaders:\r\n- name: {name}\r\n")
    };
    assert!(config(&["--enable-leader-migration"]).is_ok());
    assert_eq!(migrate(&moving("route"), "--controllers=*"), Ok(()));
    assert_eq!(migrate(&moving("nodeipam"), "--controllers=*,-nodeipam"), Ok(()));
    assert!(
        migrate(&moving("nodeipam"), "--controllers=*")
            .unwrap_err()
            .contains("node-ipam-controller could run twice")
    );
    assert!(migrate("kind: Pod", "--controllers=*").unwrap_err().contains("with controllerLeaders"));
}

#[test]
fn only_flags_that_were_given_and_change_nothing_are_reported() {
    let idle = |flags: &[&str]| {
        config(flags).unwrap().without_effect.iter().map(|flag| flag.name).collect::<Vec<_>>()
    };
    assert_eq!(
        idle(&["--contention-profiling", "--contention-profiling=false", "--kube-api-burst=9"]),
        ["kube-api-burst", "contention-profiling"]
    );
    assert!(idle(&["--kube-api-burst=9", "--kube-api-qps=5"]).is_empty());
}

const DOCS_INTRODUCTION: &str = "# Flags

`regent` takes the flags of kube-controller-manager in the same spellings: `--flag`, `--flag=false`,
`--flag value`, underscores for hyphens, and durations such as `1h30m`. The last value of a repeated flag wins, and
lists add up. `--controller-shutdown-timeout`, `--fencing`, `--shadow`, `--shadow-patience` and `--takeover-after` are
Regent's own. Bad input ends with exit code 2 and one line that names the flag.

| treatment | meaning |
|---|---|
| honoured | It does what its row says. |
| no effect | Its value is checked, and one log line at start says that it changes nothing. |

`--help` and `--version` print and exit. `--version=vX.Y.Z`, which would change the reported version, is refused.

A test makes this page from the flag table. `UPDATE_DOCS=1 cargo test --lib flags` writes it again.
";

#[test]
fn the_docs_page_is_the_table() {
    let mut page = DOCS_INTRODUCTION.to_owned();
    for (title, flags) in &*SECTIONS {
        page += &format!("\n## {title}\n\n| flag | treatment | default | notes |\n|---|---|---|---|\n");
        for flag in flags {
            let treatment = match flag.effect {
                Effect::Honoured => "honoured",
                Effect::None => "no effect",
            };
            let default = if flag.default.is_empty() { String::new() } else { format!("`{}`", flag.default) };
            page += &format!("| `--{}` | {treatment} | {default} | {} |\n", flag.name, flag.about);
        }
    }
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/flags.md");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(path, &page).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == page, "run `UPDATE_DOCS=1 cargo test --lib flags`");
}
