//! A manager is killed between two of its writes, and its successor ends where it would have.
//!
//! Each case runs in many Namespaces at once. The proxy lets a different number of writes through to each, so one
//! SIGKILL leaves every state in which a kill could have left the case. The end must equal that of an undisturbed
//! run, in its objects and in how many were created on the way.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use futures::{StreamExt, stream};
use regent::sandbox::Signal;

use super::{Case, Plot, cases, cluster, manager};
use crate::differential::World;
use crate::harness::{Cluster, Fault, Match, Proxy, Replica, Seen, ensure, eventually, holds};

const AT_ONCE: usize = 12;
/// Longer than any pause between two writes of a case that looks repaired.
const REST: Duration = Duration::from_millis(1500);
const ALL: usize = usize::MAX;

/// A case that ran undisturbed.
struct Reference<'a> {
    case: &'a Case,
    end: World,
    writes: usize,
}

/// A case that gets so many writes from each manager but the last.
struct Copy<'a> {
    plot: Plot<'a>,
    reference: &'a Reference<'a>,
    allowances: Vec<usize>,
}

/// Refuses the writes to a plot after the first `allowance`. Returns a count of all that were tried.
fn ration(proxy: &Proxy, plot: &Plot<'_>, allowance: usize) -> Arc<AtomicUsize> {
    let tried = Arc::new(AtomicUsize::new(0));
    let counter = tried.clone();
    let is_over =
        move |request: &Seen| !request.path.contains("/events") && counter.fetch_add(1, SeqCst) >= allowance;
    proxy.inject(Match::write(&plot.side.namespace).and(is_over), Fault::Unavailable);
    tried
}

async fn each<T>(work: impl IntoIterator<Item = impl Future<Output = T>>) -> Vec<T> {
    stream::iter(work).buffered(AT_ONCE).collect().await
}

async fn references<'a>(cluster: &'a Cluster, proxy: &Proxy, cases: &'a [Case]) -> Vec<Reference<'a>> {
    let run = async |case: &'a Case| {
        let mut plot = Plot::set_up(cluster, case).await;
        let tried = ration(proxy, &plot, ALL);
        plot.take(&case.drift).await;
        let mut end = plot.reaches(case.repaired).await;
        loop {
            tokio::time::sleep(REST).await;
            let later = plot.reaches(case.repaired).await;
            if std::mem::replace(&mut end, later) == end {
                assert!(tried.load(SeqCst) > 0, "the drift of {} needs no write", case.controller);
                return Reference { case, end, writes: tried.load(SeqCst) };
            }
        }
    };
    each(cases.iter().map(run)).await
}

async fn copies<'a>(
    cluster: &'a Cluster,
    references: &'a [Reference<'a>],
    allowances: impl Fn(usize) -> Vec<Vec<usize>>,
) -> Vec<Copy<'a>> {
    let wanted =
        references.iter().flat_map(|it| allowances(it.writes).into_iter().map(move |each| (it, each)));
    each(wanted.map(|(reference, allowances)| async move {
        Copy { plot: Plot::set_up(cluster, reference.case).await, reference, allowances }
    }))
    .await
}

impl Copy<'_> {
    /// Waits until the manager wants one write more than it gets, or has none left to make.
    async fn uses_up(&mut self, leg: usize, tried: &AtomicUsize) {
        let (allowance, repaired) = (self.allowances[leg], self.plot.case.repaired);
        eventually(&format!("{} has had its {allowance} writes", self.plot.side.namespace), async || {
            holds!(tried.load(SeqCst) > allowance || repaired(&self.plot.side.observe().await))
        })
        .await;
    }

    async fn drifts(&mut self, proxy: &Proxy) {
        let tried = ration(proxy, &self.plot, self.allowances[0]);
        self.plot.take(&self.plot.case.drift).await;
        self.uses_up(0, &tried).await;
    }

    async fn ends_well(&mut self) {
        let story = format!("killed after {:?} of {} writes", self.allowances, self.reference.writes);
        self.plot.comes_to_equal(&self.reference.end, &story).await;
    }
}

/// A write that commits after its successor has listed is the fence's business, and has tests of its own.
async fn kill(manager: Replica, proxy: &Proxy) {
    manager.signal(Signal::Kill);
    manager.exit_code().await;
    proxy.inject(Match::any(), Fault::Unavailable);
    eventually("no write is under way", async || {
        ensure!(proxy.open_writes() == 0);
        Ok(())
    })
    .await;
}

/// Twice, since a successor that has not started yet leaves a finished copy as it is.
async fn all_end_well(copies: &mut [Copy<'_>]) {
    each(copies.iter_mut().map(Copy::ends_well)).await;
    tokio::time::sleep(REST).await;
    each(copies.iter_mut().map(Copy::ends_well)).await;
}

#[tokio::test]
async fn killed_between_any_two_writes_the_successor_ends_in_the_same_state() {
    let cluster = cluster().await;
    let cases = cases(&cluster).await;
    let proxy = cluster.proxy();
    let first = manager(cluster.regent().via(&proxy)).await;
    let references = references(&cluster, &proxy, &cases).await;
    let mut copies =
        copies(&cluster, &references, |writes| (0..writes).map(|some| vec![some]).collect()).await;
    each(copies.iter_mut().map(|copy| copy.drifts(&proxy))).await;
    kill(first, &proxy).await;

    let _successor = manager(cluster.regent()).await;
    all_end_well(&mut copies).await;
}

/// The reference is stock's, so equal counts of created objects mean that no pod was replaced and no revision added.
#[tokio::test]
async fn stock_then_regent_then_stock_ends_as_stock_alone_does_at_rest_or_half_way() {
    let cluster = cluster().await;
    let cases = cases(&cluster).await;
    let proxies = [cluster.proxy(), cluster.proxy()];
    let stock = manager(cluster.stock().via(&proxies[0])).await;
    let references = references(&cluster, &proxies[0], &cases).await;
    let allowances = |writes: usize| {
        let mut all = vec![vec![ALL, ALL], vec![0, ALL]];
        if writes > 2 {
            all.extend([vec![0, writes / 2], vec![writes / 2, ALL], vec![writes / 3, writes / 3]]);
        }
        all
    };
    let mut copies = copies(&cluster, &references, allowances).await;
    each(copies.iter_mut().map(|copy| copy.drifts(&proxies[0]))).await;
    kill(stock, &proxies[0]).await;

    let tried: Vec<_> =
        copies.iter().map(|copy| ration(&proxies[1], &copy.plot, copy.allowances[1])).collect();
    let regent = manager(cluster.regent().via(&proxies[1])).await;
    each(copies.iter_mut().zip(&tried).map(|(copy, tried)| copy.uses_up(1, tried))).await;
    kill(regent, &proxies[1]).await;

    let _stock = manager(cluster.stock()).await;
    all_end_well(&mut copies).await;
}
