//! The certificate authority that pods are told to trust the API server by.

use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use regent_base::reload::{FileError, RELOAD_PERIOD, Reloaded, certificates};
use regent_runtime::view::Text;
use regent_runtime::{Manager, Queue, QueueKey};

pub(crate) struct RootCa {
    /// A PEM bundle. Empty if the manager itself trusts the server by the system's authorities.
    current: Mutex<Text>,
    subscribers: Mutex<Vec<Box<dyn Fn() + Send>>>,
}

impl RootCa {
    /// From `file`, followed as it changes; without one, the certificates that the manager has `trusted`.
    pub(crate) fn install(
        manager: &mut Manager,
        file: Option<&Path>,
        trusted: &[Vec<u8>],
    ) -> Result<Arc<Self>, FileError> {
        let new = |bundle| Arc::new(Self { current: Mutex::new(bundle), subscribers: Mutex::default() });
        let Some(file) = file else {
            return Ok(new(trusted
                .iter()
                .map(|der| regent_base::crypto::pem(der))
                .collect::<String>()
                .into()));
        };
        let file = Reloaded::load(vec![file.into()], |files| {
            certificates(&files[0])?;
            // The file is published as it is, in every Namespace.
            if memchr::memmem::find(&files[0], b"PRIVATE KEY-----").is_some() {
                return Err("it holds a private key".into());
            }
            std::str::from_utf8(&files[0]).map(Text::from).map_err(|_| "it is not UTF-8 text".into())
        })?;
        let root_ca = new(Text::clone(&file.get()));
        let this = root_ca.clone();
        manager.beside_caches("reload of the root CA", async move { this.follow(&file).await });
        Ok(root_ca)
    }

    pub(super) fn get(&self) -> Text {
        self.current.lock().clone()
    }

    /// Queues every key of `backlog` whenever it changes.
    pub(super) fn wake<Q: QueueKey>(&self, queue: &Queue<Q>, backlog: impl Fn() -> Vec<Q> + Send + 'static) {
        let queue = queue.clone();
        self.subscribers.lock().push(Box::new(move || queue.add_backlog(backlog())));
    }

    async fn follow(&self, file: &Reloaded<Text>) {
        loop {
            tokio::time::sleep(RELOAD_PERIOD).await;
            let bundle = Text::clone(&file.get());
            if std::mem::replace(&mut *self.current.lock(), bundle.clone()) != bundle {
                self.subscribers.lock().iter().for_each(|on_change| on_change());
            }
        }
    }
}
