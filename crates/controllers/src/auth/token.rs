//! Fills in the legacy token Secrets that users create, and deletes those whose ServiceAccount is gone.

use std::fmt;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::api::core::v1::{Secret, ServiceAccount};
use regent_base::reload::Reloaded;
use regent_runtime::api::{Api, Error, Path};
use regent_runtime::view::{IndexKey, Interned, Meta, Metadata, Text, View, WireMeta, from_slice};
use regent_runtime::{Action, Cache, Context, Controller, Key, Watch};
use serde::Deserialize;
use serde_json::Value;

use super::RootCa;
use super::jwt::Signer;
use crate::Failure;
use crate::flags::Flag;
use crate::index::{self, keys};
use crate::registry::ControllerSpec;
use crate::setup::{Setup, SetupError, keep};

const ACCOUNT_UID: &str = "kubernetes.io/service-account.uid";

pub(crate) const SPEC: ControllerSpec = ControllerSpec::new("serviceaccount-token-controller", build)
    .alias("serviceaccount-token")
    .flags(&[&WORKERS, &KEY_FILE]);
const WORKERS: Flag<NonZeroUsize> =
    Flag::workers("concurrent-serviceaccount-token-syncs", "5", "token Secrets reconciled at once")
        .in_configz("SAController", "ConcurrentSATokenSyncs");
const KEY_FILE: Flag<Option<PathBuf>> =
    Flag::path("service-account-private-key-file", "the key that signs the tokens in Secrets");

fn build(setup: &mut Setup<'_>) -> Result<(), SetupError> {
    let Some(key_file) = setup.flag(&KEY_FILE)? else {
        return setup.skip("there is no --service-account-private-key-file");
    };
    let this = keep(Reconciler {
        signer: Reloaded::load(vec![key_file], |files| Signer::new(&files[0]))
            .map_err(SetupError::SigningKey)?,
        secrets: secrets(setup),
        accounts: setup.cache::<ServiceAccount, _>(),
        root_ca: setup.root_ca()?,
    });
    let controller = Controller::keyed(
        SPEC.name,
        || this.backlog(),
        async move |task, context| this.reconcile(&task, &context).await,
    )
    .about(|(Task::Maintain(secret) | Task::Unlist(secret, _))| this.secrets.object_ref(secret))
    .on(&this.secrets, |change, queue| {
        let key = change.key().clone();
        queue.add(match change.gone() {
            Some(gone) => Task::Unlist(key, gone.account.clone()),
            None => Task::Maintain(key),
        });
    })
    .on(&this.accounts, |change, queue| {
        let Key { namespace, name } = change.key();
        queue.add_all(
            keys(this.secrets.find([index::referring(namespace, name)])).into_iter().map(Task::Maintain),
        );
    })
    .on_start(|queue| this.root_ca.wake(queue, || this.backlog()));
    setup.add(controller.queue_name("serviceaccount_tokens_secret").workers(setup.flag(&WORKERS)?))
}

pub(super) fn secrets(setup: &Setup<'_>) -> Cache<TokenSecret> {
    setup.watch(Watch::<Secret>::all().field("type", "kubernetes.io/service-account-token"))
}

/// A token Secret, without its token.
pub(super) struct TokenSecret {
    pub(super) meta: Meta,
    pub(super) account: Account,
    has_token: bool,
    has_namespace: bool,
    /// In base64.
    ca: Interned<str>,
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
            ca: Interned<str>,
        }
        let Wire { metadata, data } = from_slice(json)?;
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

    fn index_keys<'a>(&'a self, emit: &mut dyn FnMut(IndexKey<'a>)) {
        emit(index::referring(&self.meta.key.namespace, &self.account.name));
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

struct Reconciler {
    secrets: Cache<TokenSecret>,
    accounts: Cache<Metadata>,
    root_ca: Arc<RootCa>,
    signer: Reloaded<Signer>,
}

impl Reconciler {
    fn backlog(&self) -> Vec<Task> {
        self.secrets.keys().into_iter().map(Task::Maintain).collect()
    }

    async fn reconcile(&self, task: &Task, context: &Context) -> Result<Action, Failure> {
        match task {
            Task::Maintain(key) => self.maintain(key, &context.api).await?,
            Task::Unlist(secret, account) => self.unlist(secret, account, &context.api).await?,
        }
        Ok(Action::await_change())
    }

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
        self.secrets.resource().object(&key.namespace, &key.name)
    }

    fn account_path(&self, key: &Key) -> Path {
        self.accounts.resource().object(&key.namespace, &key.name)
    }
}
