//! Gathers the findings, and reads the lists that they come from.

use std::sync::{Mutex, PoisonError};

use regent_runtime::unstable::status::{Finding, Severity, Topic};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::api::{Api, Error, Path};
use crate::view::from_slice;
use crate::view::{Labels, Meta, WireMeta};

/// The most that one finding names.
const NAMED: usize = 1000;
const FINE: [(Topic, &str); 7] = [
    (Topic::Release, "Regent supports this release and its feature gates"),
    (Topic::Flags, "the controllers' flags equal those of the running manager"),
    (Topic::Objects, "no object needs what Regent lacks"),
    (Topic::Deletions, "Regent would delete nothing that the present leader leaves"),
    (Topic::Writes, "Regent would change nothing that the present leader leaves"),
    (Topic::Permissions, "this identity may do all that Regent needs"),
    (Topic::Fence, "the fence is installed for this Lease and identity"),
];

#[derive(Clone, Default)]
pub(super) struct Findings(Vec<Finding>);

impl Findings {
    pub(super) fn add(&mut self, severity: Severity, topic: Topic, summary: &str, remedy: &str) {
        let (summary, remedy) = (summary.into(), remedy.into());
        self.0.push(Finding { severity, topic, summary, count: 0, objects: Vec::new(), remedy });
    }

    /// Adds nothing if there are no `objects`.
    pub(super) fn about(
        &mut self,
        severity: Severity,
        topic: Topic,
        summary: &str,
        remedy: &str,
        mut objects: Vec<String>,
    ) {
        objects.sort_unstable();
        objects.dedup();
        let (count, summary, remedy) = (objects.len(), summary.into(), remedy.into());
        objects.truncate(NAMED);
        self.0.extend((count > 0).then_some(Finding { severity, topic, summary, count, objects, remedy }));
    }

    pub(super) fn cannot_read(&mut self, topic: Topic, what: &str, error: &Error) {
        let remedy = match error.has_code(http::StatusCode::FORBIDDEN) {
            true => "let this identity list them, and check again",
            false => "check again when the API server answers",
        };
        self.add(Severity::Unchecked, topic, &format!("cannot read {what}: {error}"), remedy);
    }

    /// Every object of a collection, as the few fields that `T` has. `None` if that is noted as unchecked.
    pub(super) async fn list<T: DeserializeOwned + Send>(
        &mut self,
        topic: Topic,
        api: &Api,
        collection: Path,
    ) -> Option<Vec<T>> {
        let what = collection
            .as_str()
            .split('?')
            .next()
            .and_then(|path| path.rsplit('/').next())
            .unwrap_or_default()
            .to_owned();
        let found = Mutex::new(Vec::new());
        let keep = |json: &str| {
            found.lock().unwrap_or_else(PoisonError::into_inner).push(from_slice(json.as_bytes())?);
            Ok(false)
        };
        match api.any(collection, &keep).await {
            Ok(_) => found.into_inner().ok(),
            Err(error) => {
                self.cannot_read(topic, &what, &error);
                None
            }
        }
    }

    /// The gravest first. A topic is fine only if there is nothing else to say of it.
    pub(super) fn complete(mut self) -> Vec<Finding> {
        for (topic, summary) in FINE {
            if self.0.iter().all(|finding| finding.topic != topic) {
                self.add(Severity::Fine, topic, summary, "");
            }
        }
        self.0.sort_unstable();
        self.0.dedup();
        self.0
    }

    /// Like [`Self::list`], with each object as its metadata and annotations, its spec and its status.
    pub(super) async fn objects<Spec, Status>(
        &mut self,
        topic: Topic,
        api: &Api,
        collection: Path,
    ) -> Vec<((Meta, Labels), Spec, Status)>
    where
        Spec: Default + DeserializeOwned + Send,
        Status: Default + DeserializeOwned + Send,
    {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Object<Spec: Default, Status: Default> {
            metadata: WireMeta<Labels>,
            spec: Spec,
            status: Status,
        }
        let listed = self.list::<Object<Spec, Status>>(topic, api, collection).await;
        listed.into_iter().flatten().map(|it| (it.metadata.split(), it.spec, it.status)).collect()
    }
}
