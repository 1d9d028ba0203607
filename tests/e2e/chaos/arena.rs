//! The competing processes, restarted as a supervisor would, and the API servers' lives.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::net::IpAddr;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::{Duration, Instant};

use super::schedule::Fault;
use super::scheduling;
use crate::harness::{Cluster, LeaseRecord, PATIENCE, Proxy, Replica, read_audit};

/// Stock's. Regent has the default timing and a quick takeover.
const STOCKS_TIMING: [Duration; 3] =
    [Duration::from_secs(2), Duration::from_millis(1500), Duration::from_millis(300)];
/// Those that the workload needs. With all, its start would outlast its terms.
const STOCKS_CONTROLLERS: &str = "--controllers=deployment,replicaset,garbagecollector,serviceaccount";
const LONG_TIMING: [Duration; 3] = [Duration::from_secs(30), Duration::from_secs(25), STOCKS_TIMING[2]];
/// A takeover this soon after a fault may have been decided during it.
const AFTERMATH: Duration = Duration::from_secs(1);
/// Short, so that late requests arrive within milliseconds of a new term.
const POLL: Duration = Duration::from_millis(5);
/// A dead member's proxy may still have requests to deliver.
const RETIRED: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Build {
    Regent,
    /// Regent with `--fencing=off`.
    Unfenced,
    Stock,
}

/// What the members are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Component {
    ControllerManager,
    Scheduler,
}

/// One process. It has a proxy of its own, so its source address names it in the audit logs.
pub struct Member {
    pub build: Build,
    pub replica: Replica,
    pub proxy: Proxy,
    /// The API server that it uses while that one runs.
    pub server: usize,
}

pub struct Arena<'a> {
    pub cluster: &'a Cluster,
    component: Component,
    pub members: Vec<Rc<Member>>,
    /// By exit code, which is `None` for a death by signal.
    pub exits: BTreeMap<(Build, Option<i32>), usize>,
    /// The logs of Regent processes that ended in a way that no fault explains.
    pub crashes: Vec<String>,
    /// A build that is not restarted for now.
    pub benched: Option<Build>,
    /// Takeovers from a Regent that no fault had struck: by the successor's build, and the fault at the time.
    pub needless: BTreeMap<(Build, Option<Fault>), usize>,
    pub fault: Option<Fault>,
    /// The sources of the members that a fault has struck, and when it ended.
    struck: HashMap<IpAddr, Option<Instant>>,
    builds: HashMap<IpAddr, Build>,
    has_long_leases: bool,
    retired: VecDeque<Rc<Member>>,
    random: fastrand::Rng,
    /// How far each server's log has been read.
    offsets: Vec<u64>,
    past_logs: Vec<PathBuf>,
    /// The latest write of the Lease, and its sender.
    lease: Option<(LeaseRecord, IpAddr)>,
}

impl<'a> Arena<'a> {
    pub fn new(cluster: &'a Cluster, component: Component, seed: u64) -> Self {
        Self {
            cluster,
            component,
            members: Vec::new(),
            exits: BTreeMap::new(),
            crashes: Vec::new(),
            benched: None,
            needless: BTreeMap::new(),
            fault: None,
            struck: HashMap::new(),
            builds: HashMap::new(),
            has_long_leases: false,
            retired: VecDeque::new(),
            random: fastrand::Rng::with_seed(seed),
            offsets: vec![0; cluster.api_servers().len()],
            past_logs: Vec::new(),
            lease: None,
        }
    }

    pub async fn enter(&mut self, builds: &[Build]) {
        for &build in builds {
            let member = self.launch(build).await;
            self.members.push(member);
        }
    }

    async fn launch(&mut self, build: Build) -> Rc<Member> {
        let server = self.random.usize(..self.offsets.len());
        let proxy = self.cluster.proxy_preferring(server);
        let launch = match build {
            _ if self.component == Component::Scheduler => {
                scheduling::launch(self.cluster, build, &proxy).await
            }
            Build::Regent => self.cluster.regent().via(&proxy),
            Build::Unfenced => self.cluster.regent().via(&proxy).flag("--fencing=off"),
            Build::Stock => self.cluster.stock().via(&proxy).flag(STOCKS_CONTROLLERS),
        };
        let launch = match build {
            _ if self.has_long_leases => launch.timing(LONG_TIMING),
            Build::Stock => launch.timing(STOCKS_TIMING),
            _ => launch.flag("--takeover-after=2s"),
        };
        let replica = launch.start().await;
        self.builds.insert(proxy.source(), build);
        Rc::new(Member { build, replica, proxy, server })
    }

    /// For when the faults are over. On a slow machine, a member's start can cost the leader its short Lease, and
    /// that leader's restart the next one, without end.
    pub fn lengthen_leases(&mut self) {
        self.has_long_leases = true;
    }

    /// From now until [`Self::end_fault`], a takeover from `member` has a cause.
    pub fn strike(&mut self, member: &Member) {
        self.struck.insert(member.proxy.source(), None);
    }

    /// Those that it ended stay struck.
    pub fn end_fault(&mut self) {
        for member in self.members.iter().filter(|member| member.replica.is_running()) {
            self.struck.entry(member.proxy.source()).and_modify(|end| *end = end.or(Some(Instant::now())));
        }
    }

    fn note_takeover(&mut self, old: IpAddr, new: IpAddr) {
        let has_cause =
            self.struck.get(&old).is_some_and(|end| end.is_none_or(|end| end.elapsed() < AFTERMATH));
        if self.builds[&old] != Build::Stock && !has_cause {
            *self.needless.entry((self.builds[&new], self.fault)).or_default() += 1;
        }
    }

    /// Replaces the members that have exited.
    pub async fn revive(&mut self) {
        for index in 0..self.members.len() {
            let member = self.members[index].clone();
            if member.replica.is_running() || self.benched == Some(member.build) {
                continue;
            }
            let code = member.replica.exit_code().await;
            *self.exits.entry((member.build, code)).or_default() += 1;
            if member.build != Build::Stock && !matches!(code, None | Some(0 | 3 | 4)) {
                self.crashes.push(format!("exit code {code:?}:\n{}", member.replica.log()));
            }
            self.members[index] = self.launch(member.build).await;
            self.retired.push_front(member);
            self.retired.truncate(RETIRED);
        }
    }

    /// Waits until a running member holds the Lease.
    pub async fn leader(&mut self) -> Rc<Member> {
        self.until("somebody leads", Self::holder).await
    }

    /// Waits until a member other than `old` holds the Lease.
    pub async fn successor(&mut self, old: &Rc<Member>) -> Rc<Member> {
        self.until("another leads", |arena| arena.holder().filter(|new| !Rc::ptr_eq(new, old))).await
    }

    pub fn holder(&self) -> Option<Rc<Member>> {
        let (_, source) = self.lease.as_ref().filter(|(record, _)| !record.holder.is_empty())?;
        self.members
            .iter()
            .find(|member| member.proxy.source() == *source && member.replica.is_running())
            .cloned()
    }

    pub async fn until<T>(&mut self, what: &str, found: impl Fn(&Self) -> Option<T>) -> T {
        let found = self.within(PATIENCE, found).await;
        found.unwrap_or_else(|| {
            panic!("waited {PATIENCE:?} in vain until {what}; the Lease is {:?}", self.lease)
        })
    }

    /// Keeps the members running and follows the Lease, until something is `found` or the time is up.
    pub async fn within<T>(&mut self, limit: Duration, found: impl Fn(&Self) -> Option<T>) -> Option<T> {
        let start = Instant::now();
        loop {
            self.revive().await;
            self.follow_lease();
            match found(self) {
                None if start.elapsed() < limit => tokio::time::sleep(POLL).await,
                outcome => return outcome,
            }
        }
    }

    /// From the logs, because a server that is asked may be frozen.
    fn follow_lease(&mut self) {
        let logs = self.current_logs();
        let writes = logs.iter().zip(&mut self.offsets).filter(|(log, _)| log.exists());
        let writes =
            writes.flat_map(|(log, offset)| read_audit(log, offset, |line| line.contains("holderIdentity")));
        let mut records =
            Vec::from_iter(writes.filter_map(|write| Some((write.lease_record()?, write.source()))));
        records.sort_by_key(|(record, _)| record.version);
        for (new, source) in records {
            match self.lease.clone() {
                Some((old, _)) if old.version >= new.version => continue,
                Some((old, sender)) if !old.holder.is_empty() && sender != source => {
                    self.note_takeover(sender, source)
                }
                _ => {}
            }
            self.lease = Some((new, source));
        }
    }

    /// Kills a server and sets its log aside: what it had seen dies with it.
    pub async fn crash_server(&mut self, index: usize) {
        self.cluster.api_servers()[index].stop().await.unwrap();
        self.follow_lease();
        let past = self.cluster.directory().join(format!("audit-past-{}.log", self.past_logs.len()));
        std::fs::rename(&self.current_logs()[index], &past).unwrap();
        self.past_logs.push(past);
        self.offsets[index] = 0;
    }

    /// One for each life of each server.
    pub fn audit_logs(&self) -> Vec<PathBuf> {
        [self.past_logs.clone(), self.current_logs()].concat()
    }

    fn current_logs(&self) -> Vec<PathBuf> {
        self.cluster.api_servers().iter().map(|server| server.audit_log().unwrap().to_owned()).collect()
    }
}
