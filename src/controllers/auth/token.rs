//! Fills in the legacy token Secrets that users create, and deletes those whose ServiceAccount is gone.

use std::fmt;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::api::core::v1::{Secret, ServiceAccount};
use serde::Deserialize;
use serde_json::Value;

use super::RootCa;
use super::jwt::Signer;
use crate::cache::{AnyCache, Cache, Key, Meta, Metadata, Shared, Source, Term, Text, View, WireMeta};
use crate::client::{Api, Error, Path, Resource};
use crate::controllers::setup::{Setup, SetupError};
use crate::lifecycle::Moment;
use crate::reconcile::{Action, Context, Failure, Queue, Reconciler, Settings, Subject, backlog_of};
use crate::reload::Reloaded;

const ACCOUNT_UID: &str = "kubernetes.io/service-account.uid";

pub(in crate::controllers) fn install(setup: &mut Setup<'_>, named: Settings) -> Result<(), SetupError> {
    let Some(key_file) = setup.settings.service_account_private_key_file.clone() else {
        tracing::info!(
            controller = named.name,
            "not started, because there is no --service-account-private-key-file"
        );
        return Ok(());
    };
    let controller = Controller {
        signer: Reloaded::load(vec![key_file], |files| Signer::new(&files[0]))
            .map_err(SetupError::SigningKey)?,
        secrets: secrets(setup),
        accounts: setup.cache::<ServiceAccount, _>(),
        root_ca: setup.root_ca()?,
    };
    let settings = Settings {
        queue: "serviceaccount_tokens_secret".into(),
        caches: vec![controller.secrets.clone(), controller.accounts.clone()],
        workers: setup.settings.service_account_token_workers,
        ..named
    };
    setup.add(settings, Arc::new(controller));
    Ok(())
}

pub(super) fn secrets(setup: &Setup<'_>) -> Arc<Cache<TokenSecret>> {
    setup.manager.caches().declare(
        Source::from(Resource::of::<Secret>()).with_field("type", "kubernetes.io/service-account-token"),
    )
}

/// A token Secret, without its token.
pub(super) struct TokenSecret {
    pub(super) meta: Meta,
    pub(super) account: Account,
    has_token: bool,
    has_namespace: bool,
    /// In base64.
    ca: Shared<str>,
}

#[derive(Clone, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub(super) struct Account {
    #[serde(rename = "kubernetes.io/service-account.name")]
    pub(super) name: Text,
    /// Empty until the Secret is first filled in.
    #[serde(rename = "kubernetes.io/service-account.uid")]
    pub(super) uid: Text,
}

impl Account {
    fn is(&self, account: &Meta) -> bool {
        self.uid.is_empty() || self.uid == account.uid
    }
}

impl View for TokenSecret {
    fn decode(json: &[u8]) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct Wire {
            metadata: WireMeta<Account>,
            #[serde(default)]
            data: Data,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Data {
            token: Option<String>,
            namespace: Option<String>,
            #[serde(rename = "ca.crt")]
            ca: Shared<str>,
        }
        let Wire { metadata, data } = crate::json::from_slice(json)?;
        let (meta, account) = metadata.split();
        let is_set = |value: Option<String>| value.is_some_and(|value| !value.is_empty());
        Ok(Self {
            meta,
            account,
            has_token: is_set(data.token),
            has_namespace: is_set(data.namespace),
            ca: data.ca,
        })
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }

    fn terms<'a>(&'a self, emit: &mut dyn FnMut(Term<'a>)) {
        emit(Term::Referring { namespace: &self.meta.key.namespace, name: &self.account.name });
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Task {
    Maintain(Key),
    /// Take a deleted Secret off its account's list. Only the deletion tells that the entry was a token's, so
    /// a leader that dies first leaves the entry behind, as stock does.
    Unlist(Key, Account),
}

impl fmt::Display for Task {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Maintain(secret) | Self::Unlist(secret, _)) = self;
        secret.fmt(f)
    }
}

struct Controller {
    secrets: Arc<Cache<TokenSecret>>,
    accounts: Arc<Cache<Metadata>>,
    root_ca: Arc<RootCa>,
    signer: Reloaded<Signer>,
}

impl Reconciler for Controller {
    type Key = Task;

    fn watch(self: &Arc<Self>, queue: &Queue<Task>, _: Moment) {
        let tasks = queue.clone();
        self.secrets.subscribe(move |change| match (change.old, change.new) {
            (_, Some(new)) => tasks.add(Task::Maintain(new.meta.key.clone())),
            (Some(gone), None) => tasks.add(Task::Unlist(gone.meta.key.clone(), gone.account.clone())),
            (None, None) => {}
        });
        let (secrets, tasks) = (self.secrets.clone(), queue.clone());
        self.accounts.subscribe(move |change| {
            let keys = change.both().take(1).map(|account| &account.0.key);
            let tokens =
                secrets.find(keys.map(|Key { namespace, name }| Term::Referring { namespace, name }));
            tokens.iter().for_each(|secret| tasks.add(Task::Maintain(secret.meta.key.clone())));
        });
        let (secrets, tasks) = (self.secrets.clone(), queue.clone());
        self.root_ca
            .subscribe(move || tasks.add_backlog(backlog_of(&*secrets).into_iter().map(Task::Maintain)));
    }

    fn backlog(&self) -> Vec<Task> {
        backlog_of(&*self.secrets).into_iter().map(Task::Maintain).collect()
    }

    fn subject(&self, task: &Task) -> Option<Subject> {
        let (Task::Maintain(secret) | Task::Unlist(secret, _)) = task;
        Subject::cached(&*self.secrets, secret)
    }

    async fn reconcile(&self, task: &Task, context: &Context) -> Result<Action, Failure> {
        match task {
            Task::Maintain(key) => self.maintain(key, &context.api).await?,
            Task::Unlist(secret, account) => self.unlist(secret, account, &context.api).await?,
        }
        Ok(Action::await_change())
    }
}

impl Controller {
    async fn maintain(&self, key: &Key, api: &Api) -> Result<(), Failure> {
        let Some(secret) = self.secrets.get(key) else { return Ok(()) };
        let ca = BASE64_STANDARD.encode(&*self.root_ca.get());
        let needs_ca = !ca.is_empty() && *secret.ca != *ca;
        let cached = self.accounts.get(&key.sibling(secret.account.name.clone()));
        if cached.is_some_and(|account| secret.account.is(&account.0))
            && secret.has_token
            && secret.has_namespace
            && !needs_ca
        {
            return Ok(());
        }
        // Neither a token nor a deletion may rest on a cache of accounts that lags.
        let Some((account, _)) = self.live_account(key, &secret.account, api).await? else {
            if secret.meta.is_deleting() {
                return Ok(());
            }
            let version = secret.meta.version.to_string();
            return Ok(api
                .delete(self.secret_path(key), &secret.meta.uid, Some(&version), None)
                .await
                .map(drop)?);
        };
        let Some(live) = api.get(self.secret_path(key)).await? else { return Ok(()) };
        if Metadata::decode(&live)?.0 != secret.meta {
            // The newer version is on its way to the cache, and will wake us.
            return Ok(());
        }
        let mut object: Value = serde_json::from_slice(&live).map_err(Error::from)?;
        let before = object.clone();
        if needs_ca {
            object["data"]["ca.crt"] = ca.into();
        }
        if !secret.has_namespace {
            object["data"]["namespace"] = BASE64_STANDARD.encode(&*key.namespace).into();
        }
        if !secret.has_token {
            object["data"]["token"] =
                BASE64_STANDARD.encode(self.signer.get().token(&account, &key.name)?).into();
        }
        if object != before {
            object["metadata"]["annotations"][ACCOUNT_UID] = (&*account.uid).into();
            api.update(self.secret_path(key), &object).await?;
        }
        Ok(())
    }

    async fn unlist(&self, secret: &Key, account: &Account, api: &Api) -> Result<(), Error> {
        let Some((account, mut object)) = self.live_account(secret, account, api).await? else {
            return Ok(());
        };
        let Some(listed) = object.get_mut("secrets").and_then(Value::as_array_mut) else { return Ok(()) };
        let before = listed.len();
        listed.retain(|entry| entry["name"] != *secret.name);
        if listed.len() < before && api.get(self.secret_path(secret)).await?.is_none() {
            api.update(self.account_path(&account.key), &object).await?;
        }
        Ok(())
    }

    async fn live_account(
        &self,
        secret: &Key,
        account: &Account,
        api: &Api,
    ) -> Result<Option<(Meta, Value)>, Error> {
        let Some(json) = api.get(self.account_path(&secret.sibling(account.name.clone()))).await? else {
            return Ok(None);
        };
        let (Metadata(meta), object) = (Metadata::decode(&json)?, serde_json::from_slice(&json)?);
        Ok(account.is(&meta).then_some((meta, object)))
    }

    fn secret_path(&self, key: &Key) -> Path {
        self.secrets.source().resource.object(&key.namespace, &key.name)
    }

    fn account_path(&self, key: &Key) -> Path {
        self.accounts.source().resource.object(&key.namespace, &key.name)
    }
}
