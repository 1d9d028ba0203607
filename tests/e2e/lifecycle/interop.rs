//! Regent and stock on one Lease.

use regent::sandbox::Signal;

use super::seat::{BRISK, Seat};
use crate::harness::Cluster;

/// More renewals than fit in one lease duration, so a rival that did not see them would have taken over.
const A_WHOLE_TERM: usize = 10;

#[tokio::test]
async fn stock_and_regent_respect_each_others_lease_and_succeed_each_other() {
    let cluster = Cluster::shared().await;
    let seat = Seat::new(cluster);
    let regent = seat.regent(BRISK).start().await;
    regent.leads().await;
    let stock = seat.candidate(cluster.stock(), BRISK).start().await;
    stock.logged("attempting to acquire leader lease").await;
    seat.is_renewed(A_WHOLE_TERM).await;

    regent.signal(Signal::Terminate);
    assert_eq!(regent.exit_code().await, Some(0));
    stock.leads().await;
    let regent = seat.regent(BRISK).start().await;
    regent.logged("standing by").await;
    seat.is_renewed(A_WHOLE_TERM).await;

    // Stock does not release, so this is a takeover by expiry.
    stock.signal(Signal::Terminate);
    regent.leads().await;
    assert_eq!(seat.spec().await.lease_transitions, Some(2));

    let stock = seat.candidate(cluster.stock(), BRISK).start().await;
    regent.signal(Signal::Kill);
    stock.leads().await;
    assert_eq!(seat.spec().await.lease_transitions, Some(3));
}
