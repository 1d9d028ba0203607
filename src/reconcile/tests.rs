use std::time::Duration;

use futures::FutureExt;
use tokio::time::Instant;

use super::queue::Outcome;
use super::{Metrics, Queue};

const DONE: Outcome = Outcome::Succeeded { requeue: None };

fn queue() -> Queue<u32> {
    let metrics = Metrics::new(&prometheus::Registry::new()).unwrap();
    Queue::new(Duration::from_millis(30), metrics.queue("test"))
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

#[tokio::test(start_paused = true)]
async fn backoff_doubles_up_to_its_limit_and_a_success_resets_it() {
    let queue = queue();
    queue.add(1);
    queue.next().await;
    let requeue = Outcome::Succeeded { requeue: Some(Duration::from_secs(1)) };
    let mut waits = Vec::new();
    for outcome in [Outcome::Failed; 4].into_iter().chain([requeue, Outcome::Failed]) {
        let finished = Instant::now();
        queue.finish(1, outcome);
        queue.next().await;
        waits.push(finished.elapsed().as_millis());
    }
    assert_eq!(waits, [5, 10, 20, 30, 1000, 5]);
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
