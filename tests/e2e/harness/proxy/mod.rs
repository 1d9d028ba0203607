//! A faulty network between one replica and the real API server.
//!
//! It ends TLS so that rules can see requests, speaks HTTP/1.1, and forwards under the client's own
//! identity. It dials from an address of its own, by which the audit log tells replicas apart.

mod connection;
mod exchange;
mod rule;
mod tls;

use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::thread::{self, JoinHandle};

use parking_lot::Mutex;
use regent::sandbox::{ApiServer, ControlPlane, User};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::Cluster;
use rule::Entry;
pub use rule::{Fault, Match, Rule, Seen};
pub use tls::open_acceptor;

/// Runs on a thread of its own until it is dropped.
pub struct Proxy {
    shared: Arc<Shared>,
    address: SocketAddr,
    stop: CancellationToken,
    thread: Option<JoinHandle<()>>,
}

struct Shared {
    plane: Arc<ControlPlane>,
    /// A new connection goes to the first that accepts it, as with a load balancer.
    servers: Vec<SocketAddr>,
    source: IpAddr,
    faults: watch::Sender<Faults>,
    /// Numbers connections and requests, so that a fault can apply to those that exist so far.
    serial: AtomicU64,
    open_watches: AtomicUsize,
    seen: Mutex<Vec<Seen>>,
    tasks: TaskTracker,
    writes: TaskTracker,
}

#[derive(Default)]
struct Faults {
    rules: Vec<Entry>,
    frozen_below: u64,
    closed_below: u64,
}

impl Cluster {
    pub fn proxy(&self) -> Proxy {
        self.proxy_preferring(0)
    }

    /// A proxy to the API server with this index, and to the others while that one is stopped.
    pub fn proxy_preferring(&self, server: usize) -> Proxy {
        let mut servers: Vec<_> = self.api_servers().iter().map(ApiServer::address).collect();
        servers.rotate_left(server);
        static NEXT_SOURCE: AtomicU32 = AtomicU32::new(Ipv4Addr::new(127, 0, 0, 2).to_bits());
        let shared = Arc::new(Shared {
            plane: self.plane.clone(),
            servers,
            source: Ipv4Addr::from_bits(NEXT_SOURCE.fetch_add(1, SeqCst)).into(),
            faults: watch::Sender::default(),
            serial: AtomicU64::new(0),
            open_watches: AtomicUsize::new(0),
            seen: Mutex::default(),
            tasks: TaskTracker::new(),
            writes: TaskTracker::new(),
        });
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let stop = CancellationToken::new();
        let work = stop.clone().run_until_cancelled_owned(connection::accept(listener, shared.clone()));
        let thread = thread::spawn(move || {
            tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(work);
        });
        Proxy { shared, address, stop, thread: Some(thread) }
    }
}

impl Proxy {
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The address that the API server sees.
    pub fn source(&self) -> IpAddr {
        self.shared.source
    }

    pub fn kubeconfig(&self, user: &User) -> PathBuf {
        self.shared.plane.kubeconfig_via(user, self.address).unwrap()
    }

    /// A client that goes through the proxy, and never retries.
    pub fn client(&self, user: &User) -> kube::Client {
        let mut config = self.shared.plane.config(user).unwrap();
        config.cluster_url = format!("https://{}", self.address).parse().unwrap();
        config.default_retry = false;
        config.try_into().unwrap()
    }

    /// Applies `fault` to matching requests until the rule is released. The oldest matching rule wins.
    pub fn inject(&self, matching: Match, fault: Fault) -> Rule {
        Rule::add(self.shared.clone(), matching, fault)
    }

    /// No byte and no FIN passes on the connections that are open now. New ones work.
    pub fn freeze_connections(&self) {
        self.shared.faults.send_modify(|faults| faults.frozen_below = self.shared.next_serial());
    }

    /// Freezes open connections and new ones alike.
    pub fn blackhole(&self) {
        self.shared.faults.send_modify(|faults| faults.frozen_below = u64::MAX);
    }

    /// Closes the connections that are open now. New ones work.
    pub fn close_connections(&self) {
        self.shared.faults.send_modify(|faults| faults.closed_below = self.shared.next_serial());
    }

    /// Closes open connections, and new ones as soon as they are made.
    pub fn refuse(&self) {
        self.shared.faults.send_modify(|faults| faults.closed_below = u64::MAX);
    }

    /// Ends freezing and refusing. What was sent into a frozen connection now arrives. Rules stay.
    pub fn restore(&self) {
        self.shared.faults.send_modify(|faults| {
            faults.frozen_below = 0;
            faults.closed_below = faults.closed_below.min(self.shared.next_serial());
        });
    }

    pub fn open_watches(&self) -> usize {
        self.shared.open_watches.load(SeqCst)
    }

    pub fn open_writes(&self) -> usize {
        self.shared.writes.len()
    }

    /// The matching requests that have reached the proxy, oldest first.
    pub fn seen(&self, matching: &Match) -> Vec<Seen> {
        self.shared.seen.lock().iter().filter(|request| matching.accepts(request)).cloned().collect()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.stop.cancel();
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

impl Shared {
    fn next_serial(&self) -> u64 {
        self.serial.fetch_add(1, SeqCst)
    }

    async fn until(&self, condition: impl Fn(&Faults) -> bool) {
        self.faults.subscribe().wait_for(|faults| condition(faults)).await.unwrap();
    }
}
