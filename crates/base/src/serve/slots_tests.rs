use futures::FutureExt;
use tokio::time::advance;

use super::*;

fn is_lost(slot: &Slot) -> bool {
    slot.lost().now_or_never().is_some()
}

#[tokio::test(start_paused = true)]
async fn a_full_server_evicts_only_its_quietest_connection() {
    let slots = Slots::default();
    let held: Vec<_> = (0..MAX_CONNECTIONS).map(|_| slots.admit()).collect();
    advance(Duration::from_secs(1)).await;
    held[0].saw_request();
    let newcomer = slots.admit();
    let lost: Vec<_> = (0..MAX_CONNECTIONS).filter(|index| is_lost(&held[*index])).collect();
    assert_eq!(lost, [1]);
    assert!(!is_lost(&newcomer));
}

#[tokio::test(start_paused = true)]
async fn a_closed_connection_frees_its_place() {
    let slots = Slots::default();
    let first = slots.admit();
    (0..MAX_CONNECTIONS).for_each(|_| drop(slots.admit()));
    assert!(!is_lost(&first));
}

#[tokio::test(start_paused = true)]
async fn only_a_request_extends_a_connections_time() {
    let slots = Slots::default();
    let (silent, scraper) = (slots.admit(), slots.admit());
    scraper.saw_request();
    advance(FIRST_REQUEST).await;
    assert!(is_lost(&silent) && !is_lost(&scraper));
    advance(NEXT_REQUEST - FIRST_REQUEST).await;
    assert!(is_lost(&scraper));
}
