use std::future::pending;
use std::time::Duration;

use tokio::runtime::Handle;

use super::scope::Laggards;
use super::{Cause, Tree};

const LIMIT: Duration = Duration::from_secs(10);

#[tokio::test]
async fn the_first_cause_is_kept() {
    let tree = Tree::default();
    tree.stop(Cause::Signal("SIGTERM"));
    tree.scope(Handle::current()).fail("server", "broken");
    assert_eq!(tree.stopping().await, Cause::Signal("SIGTERM"));
}

#[tokio::test]
async fn a_panic_is_a_component_failure() {
    let tree = Tree::default();
    tree.scope(Handle::current()).spawn("informer", async { panic!("boom") });
    assert_eq!(tree.stopping().await.to_string(), "informer failed: panicked: boom");
}

#[tokio::test]
async fn a_stop_leaves_each_scope_running_until_its_turn() {
    let tree = Tree::default();
    let (workers, servers) = (tree.scope(Handle::current()), tree.scope(Handle::current()));
    workers.spawn_until_stopped("worker", pending());
    tree.stop(Cause::Requested);
    assert!(!workers.token().is_cancelled());
    assert_eq!(workers.stop(LIMIT).await, Ok(()));
    assert!(!servers.token().is_cancelled());
}

#[tokio::test(start_paused = true)]
async fn only_tasks_that_outlast_the_limit_are_named() {
    let scope = Tree::default().scope(Handle::current());
    scope.spawn("slow", tokio::time::sleep(LIMIT / 2));
    scope.spawn("stuck", pending());
    assert_eq!(scope.stop(LIMIT).await, Err(Laggards(vec!["stuck".into()])));
}
