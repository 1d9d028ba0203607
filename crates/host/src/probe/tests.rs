use std::time::{Duration, Instant};

use super::Condition::{Failing, Ready, Sick, Starting};
use super::*;

/// What is known when a probe ends.
#[derive(Clone, Copy)]
enum Seen {
    Pass,
    Fail,
    Unusable,
    FailWhileDependencyIsDown,
    /// The dependency last passed at this second.
    FailUnconfirmed(u64),
}

/// With a warm-up of 20 s and two failures.
fn judge(steps: &[(u64, Seen, Condition)]) {
    let spec: ProbeSpec = serde_saphyr::from_str("{tcp: 'a:1', warmUp: 20s}").unwrap();
    let start = Instant::now();
    let (at, mut health) = (|second| start + Duration::from_secs(second), Health::new(start));
    for &(second, seen, expected) in steps {
        let (failed, firm) = (Err(Miss::Failed(String::new())), Ground::FirmAsOf(at(second)));
        let (verdict, ground) = match seen {
            Seen::Pass => (Ok(()), firm),
            Seen::Fail => (failed, firm),
            Seen::Unusable => (Err(Miss::unusable("")), firm),
            Seen::FailWhileDependencyIsDown => (failed, Ground::Shaky),
            Seen::FailUnconfirmed(passed) => (failed, Ground::FirmAsOf(at(passed))),
        };
        assert_eq!(
            health.judge(&spec, &verdict, ground, (at(second), at(second))),
            expected,
            "at {second} s"
        );
    }
}

#[test]
fn failures_count_only_after_the_warm_up() {
    use Seen::Fail;
    judge(&[(1, Fail, Starting), (19, Fail, Starting), (20, Fail, Failing), (21, Fail, Sick)]);
}

#[test]
fn a_pass_ends_the_warm_up_and_a_run_of_failures() {
    use Seen::{Fail, Pass};
    judge(&[(1, Pass, Ready), (2, Fail, Failing), (3, Pass, Ready), (4, Fail, Failing), (5, Fail, Sick)]);
}

#[test]
fn a_probe_that_cannot_be_used_never_calls_for_a_restart() {
    judge(&[(30, Seen::Unusable, Failing), (31, Seen::Unusable, Failing), (32, Seen::Unusable, Failing)]);
}

#[test]
fn a_dependant_warms_up_again_once_its_dependency_is_back() {
    use Seen::{Fail, FailWhileDependencyIsDown as Excused, Pass};
    judge(&[
        (1, Pass, Ready),
        (50, Excused, Failing),
        (60, Excused, Failing),
        (70, Fail, Failing),
        (79, Fail, Failing),
        (80, Fail, Failing),
        (81, Fail, Sick),
    ]);
}

#[test]
fn a_dependency_must_have_passed_since_the_failures_began() {
    use Seen::FailUnconfirmed as Fail;
    judge(&[(30, Fail(29), Failing), (31, Fail(29), Failing), (32, Fail(29), Failing), (33, Fail(32), Sick)]);
}
