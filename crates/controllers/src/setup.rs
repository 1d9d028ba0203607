//! Adds the selected controllers to a manager.

use std::cell::RefCell;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use prometheus::Registry;
use regent_base::reload::FileError;
use regent_runtime::view::{Meta, View};
use regent_runtime::{Cache, Controller, Manager, QueueKey, Watch};

use crate::auth::RootCa;
use crate::discovery::Discovery;
use crate::flags::{AnyFlag, Flag, FlagError, Settings};
use crate::registry::ControllerSpec;
use crate::{FeatureSource, Selection};

/// Those that several controllers follow.
pub(crate) const FLAGS: &[&dyn AnyFlag] = &[&START_INTERVAL, &MIN_RESYNC_PERIOD, &ROOT_CA_FILE];
const START_INTERVAL: Flag<Duration> = Flag::duration(
    "controller-start-interval",
    "0s",
    "the pause between one controller's start and the next",
)
.in_configz("Generic", "ControllerStartInterval");
const MIN_RESYNC_PERIOD: Flag<Duration> =
    Flag::duration("min-resync-period", "12h0m0s", "the least time between passes over unchanged objects")
        .in_configz("Generic", "MinResyncPeriod");
const ROOT_CA_FILE: Flag<Option<PathBuf>> =
    Flag::path("root-ca-file", "the CA bundle to publish in every Namespace and token Secret");

#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    #[error("--root-ca-file: {0}; give a PEM bundle of the API server's certificate authorities")]
    RootCa(FileError),
    #[error("--service-account-private-key-file: {0}; give a PEM-encoded RSA or ECDSA private key")]
    SigningKey(FileError),
    #[error("--cluster-signing-*-file: {0}; give one PEM certificate, and its RSA, ECDSA or Ed25519 key")]
    Issuer(FileError),
    #[error(transparent)]
    Flag(#[from] FlagError),
    #[error("cannot register metrics: {0}")]
    Metrics(#[from] prometheus::Error),
}

pub fn install(manager: &mut Manager, selection: &Selection, settings: &Settings) -> Result<(), SetupError> {
    let mut shared = Shared::default();
    selection.builders().try_for_each(|(spec, build)| {
        build(&mut Setup {
            manager,
            settings,
            spec,
            shared: &mut shared,
            caches: RefCell::default(),
            resync: None,
        })
    })
}

/// A controller's state lives as long as the process does. Saying so lets each of its closures borrow it.
pub(crate) fn keep<T>(state: T) -> &'static T {
    Box::leak(Box::new(state))
}

/// What one controller is built from.
pub(crate) struct Setup<'a> {
    pub(crate) manager: &'a mut Manager,
    pub(crate) settings: &'a Settings,
    spec: &'static ControllerSpec,
    shared: &'a mut Shared,
    /// Those that it has asked for so far.
    caches: RefCell<Vec<Cache<Meta>>>,
    /// In place of `--min-resync-period`. Zero for none.
    pub(crate) resync: Option<Duration>,
}

/// Each part is made when the first controller asks for it.
#[derive(Default)]
struct Shared {
    discovery: Option<Arc<Discovery>>,
    root_ca: Option<Arc<RootCa>>,
    added: u32,
}

impl Setup<'_> {
    /// The shared cache of every `K`. The controller waits for it.
    pub(crate) fn cache<K: kube::Resource<DynamicType = ()>, V: View>(&self) -> Cache<V> {
        self.watch(Watch::<K>::all())
    }

    /// Like [`Self::cache`], for some objects of a kind.
    pub(crate) fn watch<V: View>(&self, watch: Watch<impl Sized>) -> Cache<V> {
        let cache = self.manager.view(watch);
        self.caches.borrow_mut().push(cache.metadata());
        cache
    }

    /// Like [`Self::cache`], for one that the controller can work without.
    pub(crate) fn optional<K: kube::Resource<DynamicType = ()>, V: View>(&self) -> Cache<V> {
        self.manager.view(Watch::<K>::all()).optional()
    }

    pub(crate) fn flag<T>(&self, flag: &Flag<T>) -> Result<T, FlagError> {
        self.settings.get(flag)
    }

    pub(crate) fn features(&self) -> FeatureSource {
        self.settings.features.clone()
    }

    pub(crate) fn registry(&self) -> &Registry {
        self.manager.registry()
    }

    pub(crate) fn discovery(&mut self) -> Result<Arc<Discovery>, SetupError> {
        Ok(match &self.shared.discovery {
            Some(discovery) => discovery.clone(),
            None => self.shared.discovery.insert(Discovery::install(self.manager)?).clone(),
        })
    }

    pub(crate) fn root_ca(&mut self) -> Result<Arc<RootCa>, SetupError> {
        Ok(match &self.shared.root_ca {
            Some(root_ca) => root_ca.clone(),
            None => {
                let file = self.flag(&ROOT_CA_FILE)?;
                let root_ca = RootCa::install(self.manager, file.as_deref(), &self.settings.authorities);
                self.shared.root_ca.insert(root_ca.map_err(SetupError::RootCa)?).clone()
            }
        })
    }

    /// In place of [`Self::add`], for a controller that its flags turn off.
    pub(crate) fn skip(&self, why: &str) -> Result<(), SetupError> {
        tracing::info!(controller = self.spec.name, "not started, because {why}");
        Ok(())
    }

    /// Applies the flags that all controllers follow, and hands it to the manager.
    pub(crate) fn add<K>(&mut self, controller: Controller<K, impl QueueKey>) -> Result<(), SetupError> {
        // Spread over up to twice the period, so that controllers do not all resync at once.
        let period = self.flag(&MIN_RESYNC_PERIOD)?;
        let controller = self
            .caches
            .borrow()
            .iter()
            .fold(controller, Controller::reads)
            .resync(self.resync.unwrap_or(period.saturating_add(period.mul_f64(fastrand::f64()))))
            .start_after(self.flag(&START_INTERVAL)?.saturating_mul(self.shared.added));
        let account = self.spec.account.filter(|_| self.settings.uses_accounts);
        self.manager.controller(account.into_iter().fold(controller, Controller::service_account));
        self.shared.added += 1;
        Ok(())
    }
}
