use super::*;
use crate::config::Config;

/// A state in which a run is up as soon as it begins, and ends when the test says so.
struct Bench {
    host_state: HostState,
    now: Instant,
}

fn name(text: &str) -> Name {
    text.to_owned().try_into().unwrap()
}

impl Bench {
    fn new(entries: &[&str]) -> Self {
        let mut bench = Self { host_state: HostState::default(), now: Instant::now() };
        bench.reload(entries);
        while !bench.starts().is_empty() {}
        bench
    }

    fn reload(&mut self, entries: &[&str]) {
        let entry = |entry: &&str| format!("- {{<<: {{command: [x]}}, name: {entry}}}\n");
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, format!("processes:\n{}", entries.iter().map(entry).collect::<String>()))
            .unwrap();
        self.host_state.adopt(&Config::read(file.path()).unwrap());
    }

    fn starts(&mut self) -> String {
        let started = step(&mut self.host_state, self.now);
        for name in &started {
            let run = self.host_state.process(name).unwrap().run.as_mut().unwrap();
            (run.stage, run.ready_since) = (Stage::Running(1), Some(self.now));
        }
        started.iter().map(|name| &**name).collect::<Vec<_>>().join(" ")
    }

    /// Those whose turn to stop has come. Nothing may start in the same step.
    fn stops(&mut self) -> String {
        assert_eq!(self.starts(), "");
        let is_told = |process: &&Process| process.run.as_ref().is_some_and(|run| run.stop.is_cancelled());
        self.host_state
            .processes
            .iter()
            .filter(is_told)
            .map(|process| &**process.name())
            .collect::<Vec<_>>()
            .join(" ")
    }

    fn end(&mut self, text: &str) -> Option<Duration> {
        self.host_state.process(&name(text)).unwrap().end(self.now)
    }
}

#[test]
fn a_stop_goes_in_reverse_even_past_one_that_is_down() {
    let mut bench = Bench::new(&["a", "b, after: [a]", "c, after: [b]", "other"]);
    bench.end("b");
    bench.host_state.is_stopping = true;
    bench.now += LONGEST_BACKOFF;
    assert_eq!(bench.stops(), "c other");
    bench.end("c");
    assert_eq!(bench.stops(), "a other");
}

#[test]
fn the_delay_doubles_up_to_a_minute_and_a_stable_run_resets_it() {
    let mut bench = Bench::new(&["a"]);
    for seconds in [5, 10, 20, 40, 60, 60] {
        assert_eq!(bench.end("a"), Some(Duration::from_secs(seconds)));
        let due = next_deadline(&bench.host_state, bench.now).unwrap();
        bench.now = due - Duration::from_millis(1);
        assert_eq!(bench.starts(), "");
        bench.now = due;
        assert_eq!(bench.starts(), "a");
    }
    bench.now += STABLE;
    assert_eq!(bench.end("a"), Some(Duration::from_secs(5)));
}

#[test]
fn the_time_that_it_takes_to_find_a_process_sick_does_not_reset_the_backoff() {
    let mut bench = Bench::new(&["a, probe: {tcp: 'a:1'}"]);
    for seconds in [5, 10] {
        let vitals = &mut bench.host_state.processes[0].vitals;
        (vitals.last_pass, vitals.condition) = (Some(bench.now), Condition::Sick);
        bench.now += 2 * STABLE;
        assert_eq!(bench.stops(), "a");
        assert_eq!(bench.end("a"), Some(Duration::from_secs(seconds)));
        bench.now += LONGEST_BACKOFF;
        assert_eq!(bench.starts(), "a");
    }
}

#[test]
fn start_up_does_not_wait_for_what_waits_for_an_administrator() {
    let mut bench = Bench::new(&["a", "b, after: [a]"]);
    bench.end("a");
    bench.end("b");
    assert!(!bench.host_state.has_started_up());
    bench.host_state.holds.insert(name("a"), Hold::Stopped);
    assert!(bench.host_state.has_started_up());
}

#[test]
fn no_delay_spins_or_shrinks() {
    let [none, hour] = [0, 3600].map(Duration::from_secs);
    assert_eq!(
        [backoff(none, 1), backoff(none, 2), backoff(hour, u32::MAX)],
        [none, 2 * SHORTEST_BACKOFF, hour]
    );
}

#[test]
fn a_crash_takes_helpers_with_it_and_leaves_dependants_alone() {
    let mut bench =
        Bench::new(&["a", "helper, restartWith: a", "second, restartWith: helper", "b, after: [a]"]);
    bench.end("a");
    bench.now += LONGEST_BACKOFF;
    assert_eq!(bench.stops(), "second");
    bench.end("second");
    assert_eq!(bench.stops(), "helper");
    assert_eq!(bench.end("helper"), None);
    assert_eq!([(); 3].map(|()| bench.starts()), ["a", "helper", "second"]);
}

#[test]
fn a_reload_stops_all_that_it_replaces_before_it_starts_anything() {
    let mut bench = Bench::new(&["same", "tuned", "changed", "removed"]);
    bench.reload(&["same", "tuned, restartDelay: 1s, stop: {grace: 1s}", "changed, env: {A: b}", "added"]);
    assert_eq!(bench.stops(), "changed removed");
    bench.end("changed");
    assert_eq!(bench.stops(), "removed");
    bench.end("removed");
    assert_eq!(bench.starts(), "changed added");
    assert_eq!(bench.host_state.processes.len(), 4);
}

#[test]
fn a_hold_outranks_a_reload_but_not_the_stop() {
    let mut bench = Bench::new(&["a", "b"]);
    bench.host_state.holds.extend(["a", "b"].map(|text| (name(text), Hold::AsItIs)));
    bench.reload(&["a, env: {A: b}", "b", "successor"]);
    bench.end("b");
    bench.now += LONGEST_BACKOFF;
    assert_eq!(bench.stops(), "");
    bench.host_state.is_stopping = true;
    assert_eq!(bench.stops(), "a");
}
