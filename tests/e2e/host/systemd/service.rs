//! The supervisor as a unit.

use super::machine::Machine;
use crate::host::rig::Rig;

#[tokio::test]
#[ignore = "needs root and systemd"]
async fn children_have_their_own_identifiers_and_a_frozen_supervisor_is_ended_by_the_watchdog() {
    let rig =
        Rig::new("processes: [{name: talker, command: [./child, talker, 'echo hello; echo \"<3>oops\"']}]");
    let machine = Machine::boot(rig, &[]).await;
    machine.is("regent", "StatusText", "1 of 1 ready").await;
    assert_eq!(machine.logs("--identifier=talker _SYSTEMD_UNIT=regent.service", "oops").await, "hello\noops");
    assert_eq!(machine.logs("--identifier=talker --priority=err", "oops").await, "oops");
    machine.run("systemctl reload regent").await;

    machine.run("systemctl restart regent").await;
    assert_eq!(machine.rig.events(3).await, "start talker, stop talker, start talker");
    machine.run("systemctl kill --kill-who=main --signal=STOP regent").await;

    machine.is("regent", "Result", "watchdog").await;
    machine.is("regent", "ActiveState", "failed").await;
    assert!(machine.rig.running("sleep").is_empty());
}

/// Every line is one that could be read in two ways.
const VARIABLES: &str = r#"
# V_COMMENT=no
  ; V_COMMENT=no
  V_PADDED  =   two  words
V_HASH=x # not a comment
V_INNER=x"y" 'z'
V_PARTS='$B \n' "c"d e
V_DOUBLE="a\"b\$c\n\\ \` \
joined"
V_LINES="one
two"
V_CONTINUED=one\
  two\ \"
V_EMPTY=
V_TWICE=1
V_TWICE=2
export V_EXPORTED=no
no assignment
V_WORDS=one 'two too' "" a"b c"d th\\ ree '\\'' ${V_TWICE} "open
V_LAST='never closed
"#;
const ARGUMENTS: [&str; 10] = [
    "$V_WORDS",
    "${V_WORDS}",
    "$V_UNSET",
    "${V_UNSET}",
    "$V_EMPTY",
    "a$V_TWICE",
    "a${V_TWICE}b",
    "$$V_TWICE",
    "${V_TWICE",
    "$V_LINES",
];

#[tokio::test]
#[ignore = "needs root and systemd"]
async fn env_files_and_expansion_match_systemds_own() {
    let arguments = serde_json::json!([&["sh", "dump", "ours"][..], &ARGUMENTS].concat());
    let rig = Rig::new(&format!(
        "processes: [{{name: dump, command: {arguments}, envFile: [variables], restartDelay: 1h}}]"
    ));
    rig.write("variables", VARIABLES);
    rig.write(
        "dump",
        "out=$1; shift; { env -0 | grep -z ^V_ | sort -z; printf '<%s>' \"$@\"; echo END; } >$out",
    );
    let unit = format!(
        "EnvironmentFile={}\nExecStart=sh dump theirs {}",
        rig.path("variables").display(),
        ARGUMENTS.join(" ")
    );
    let machine = Machine::boot(rig, &[("dump", &unit)]).await;

    for file in ["ours", "theirs"] {
        machine.rig.shows(file, "END").await;
    }
    assert!(machine.rig.read("theirs").contains("V_TWICE=2"));
    assert_eq!(machine.rig.read("ours"), machine.rig.read("theirs"));
}
