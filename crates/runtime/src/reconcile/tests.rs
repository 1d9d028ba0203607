use std::time::Duration;

use futures::FutureExt;
use tokio::time::Instant;

use super::queue::Outcome;
use super::{Metrics, Queue};

const DONE: Outcome = Outcome::Succeeded { requeue: None };
const FAILED: Outcome = Outcome::Failed { retry_after: None, woke_itself: false };

fn queue() -> Queue<u32> {
    let metrics = Metrics::new(&prometheus::Registry::new()).unwrap();
    Queue::new(Default::default(), metrics.queue("test"))
}

fn take_all(queue: &Queue<u32>) -> Vec<u32> {
    std::iter::from_fn(|| queue.next().now_or_never()).collect()
}

#[tokio::test(start_paused = true)]
async fn a_key_is_queued_once() {
    let queue = queue();
    [1, 2, 1, 1].into_iter().for_each(|key| queue.add(key));
    queue.add_backlog([2]);
    assert_eq!(take_all(&queue), [1, 2]);
}

#[tokio::test(start_paused = true)]
async fn a_key_added_while_in_progress_waits_and_is_not_lost() {
    let queue = queue();
    queue.add(1);
    assert_eq!(take_all(&queue), [1]);
    queue.add(1);
    assert!(take_all(&queue).is_empty());
    queue.finish(1, DONE);
    assert_eq!(take_all(&queue), [1]);
    queue.finish(1, DONE);
    assert!(take_all(&queue).is_empty());
}

#[tokio::test(start_paused = true)]
async fn fresh_work_goes_ahead_of_the_backlog() {
    let queue = queue();
    queue.add_backlog([1, 2, 3]);
    queue.add(4);
    queue.add(3);
    assert_eq!(take_all(&queue), [4, 3, 1, 2]);
}

#[tokio::test(start_paused = true)]
async fn the_backlog_drains_under_endless_fresh_work() {
    let queue = queue();
    queue.add_backlog([1, 2]);
    (100..200).for_each(|key| queue.add(key));
    let order = take_all(&queue);
    assert_eq!((order[7], order[15]), (1, 2));
}

/// Finishes the key, and returns how long it then takes to come back.
async fn wait_after(queue: &Queue<u32>, outcome: Outcome) -> Duration {
    let finished = Instant::now();
    queue.finish(1, outcome);
    queue.next().await;
    finished.elapsed()
}

async fn in_progress() -> Queue<u32> {
    let queue = queue();
    queue.add(1);
    queue.next().await;
    queue
}

#[tokio::test(start_paused = true)]
async fn backoff_doubles_up_to_its_limit_and_a_success_resets_it() {
    let queue = in_progress().await;
    let mut jittered = 0;
    for failures in 0..20 {
        let (wait, most) = (wait_after(&queue, FAILED).await.as_millis(), 300_000.min(5 << failures));
        assert!((most * 4 / 5..=most).contains(&wait), "{wait} ms after {failures} failures");
        jittered += u32::from(wait < most);
    }
    assert!(jittered > 5);
    let second = Duration::from_secs(1);
    assert_eq!(wait_after(&queue, Outcome::Succeeded { requeue: Some(second) }).await, second);
    assert!(wait_after(&queue, FAILED).await <= Duration::from_millis(5));
}

#[tokio::test(start_paused = true)]
async fn only_a_retry_that_waited_its_turn_lengthens_the_backoff() {
    let (queue, began) = (in_progress().await, Instant::now());
    while began.elapsed() < Duration::from_secs(15) {
        queue.finish(1, FAILED);
        if tokio::time::timeout(Duration::from_millis(100), queue.next()).await.is_err() {
            queue.add(1);
            queue.next().await;
        }
    }
    assert!(wait_after(&queue, FAILED).await < Duration::from_secs(21));
}

#[tokio::test(start_paused = true)]
async fn a_failure_keeps_the_time_that_was_asked_for() {
    let (queue, began) = (in_progress().await, Instant::now());
    let asked = Duration::from_secs(100);
    queue.finish(1, Outcome::Succeeded { requeue: Some(asked) });
    queue.add(1);
    queue.next().await;
    while began.elapsed() < asked {
        wait_after(&queue, FAILED).await;
    }
    assert_eq!(began.elapsed(), asked);
    queue.add_after(1, Duration::from_secs(3));
    assert_eq!(wait_after(&queue, FAILED).await, Duration::from_secs(3));
}

#[tokio::test(start_paused = true)]
async fn not_even_a_change_cuts_a_retry_after_short() {
    let (queue, told) = (in_progress().await, Duration::from_secs(3));
    let began = Instant::now();
    queue.add(1);
    queue.finish(1, Outcome::Failed { retry_after: Some(told), woke_itself: false });
    queue.add(1);
    queue.next().await;
    assert!((told..=told * 5 / 4).contains(&began.elapsed()));
    assert_eq!(queue.waiting().0, 0);
}

#[tokio::test(start_paused = true)]
async fn an_error_policy_cuts_no_retry_after_short_and_keeps_an_earlier_time() {
    let (queue, second) = (in_progress().await, Duration::from_secs(1));
    let told = Outcome::Handled { requeue: Some(second), retry_after: Some(30 * second) };
    assert!(wait_after(&queue, told).await >= 30 * second);

    queue.finish(1, Outcome::Succeeded { requeue: Some(5 * second) });
    queue.add(1);
    queue.next().await;
    assert_eq!(wait_after(&queue, Outcome::Handled { requeue: None, retry_after: None }).await, 5 * second);
}

#[tokio::test(start_paused = true)]
async fn a_debounce_lets_no_failing_key_past_the_retry_budget() {
    let (queue, began) = (queue(), Instant::now());
    let changes = queue.debounced(Duration::from_millis(10));
    queue.add(1);
    let mut runs = 0;
    while began.elapsed() < Duration::from_secs(60) {
        changes.add(queue.next().await);
        queue.finish(1, Outcome::Failed { retry_after: None, woke_itself: true });
        runs += 1;
    }
    assert!((280..=295).contains(&runs), "{runs}");
}

#[tokio::test(start_paused = true)]
async fn retries_are_bounded_and_delay_neither_fresh_work_nor_a_recovery() {
    let (queue, began) = (queue(), Instant::now());
    queue.add_backlog(0..500);
    let mut runs = 0;
    while began.elapsed() < Duration::from_secs(60) {
        let key = queue.next().await;
        // Its own status wakes it.
        queue.add(key);
        queue.finish(key, Outcome::Failed { retry_after: None, woke_itself: true });
        runs += 1;
    }
    assert!((780..=795).contains(&runs), "{runs}");
    queue.add(1000);
    assert_eq!(take_all(&queue), [1000]);

    let mended = Instant::now();
    for _ in 0..500 {
        queue.finish(queue.next().await, DONE);
    }
    assert!(mended.elapsed() <= Duration::from_millis(251));
}

#[tokio::test(start_paused = true)]
async fn a_change_cuts_a_delay_short_and_replaces_it() {
    let queue = queue();
    queue.add(1);
    queue.finish(queue.next().await, Outcome::Succeeded { requeue: Some(Duration::from_secs(60)) });
    queue.add(1);
    assert_eq!(take_all(&queue), [1]);
    queue.finish(1, DONE);
    tokio::time::advance(Duration::from_secs(61)).await;
    assert!(take_all(&queue).is_empty());
}

#[tokio::test(start_paused = true)]
async fn changes_within_the_debounce_share_one_reconcile() {
    let (queue, began) = (queue(), Instant::now());
    let changes = queue.debounced(Duration::from_secs(2));
    changes.add(1);
    tokio::time::advance(Duration::from_secs(1)).await;
    changes.add(1);
    assert_eq!((queue.next().await, began.elapsed().as_secs()), (1, 2));
    changes.add(1);
    queue.finish(1, DONE);
    assert_eq!((queue.next().await, began.elapsed().as_secs()), (1, 4));
    queue.finish(1, DONE);
    tokio::time::advance(Duration::from_secs(60)).await;
    assert!(take_all(&queue).is_empty());
}

#[tokio::test(start_paused = true)]
async fn the_backoff_doubles_between_its_limits() {
    let limits =
        super::settings::BackoffLimits { min: Duration::from_secs(100), max: Duration::from_secs(300) };
    let queue = Queue::new(limits, Metrics::new(&prometheus::Registry::new()).unwrap().queue("test"));
    queue.add(1);
    queue.next().await;
    for longest in [100, 200, 300, 300] {
        let failed = Instant::now();
        queue.finish(1, FAILED);
        queue.next().await;
        assert!((longest * 4 / 5..=longest).contains(&failed.elapsed().as_secs()), "{:?}", failed.elapsed());
    }
}
