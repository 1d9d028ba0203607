//! Bootstrap tokens: signs `cluster-info` with each, so that a joining node can trust it, and deletes expired ones.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::sync::Arc;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::Timestamp;
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use regent_runtime::view::{Meta, View, WireMeta, decodable_only, from_slice, parse_time};
use regent_runtime::{Action, Cache, Context, Controller, Key, Watch};
use ring::hmac;
use serde::Deserialize;
use serde_json::json;

use crate::expiry::delete_at;
use crate::object::{Flat, Indexed};
use crate::registry::ControllerSpec;
use crate::setup::{Setup, SetupError, keep};
use crate::{Failure, undecodable};

const PUBLIC: &str = "kube-public";
const INFO: &str = "cluster-info";
const SIGNATURE: &str = "jws-kubeconfig-";

pub(super) struct Token {
    meta: Meta,
    pub(super) expiry: Option<Timestamp>,
    /// It then neither signs nor is deleted. The API server does not accept it either.
    has_unreadable_expiry: bool,
    /// With its ID, if it is well formed and may sign.
    key: Option<(String, hmac::Key)>,
}

impl View for Token {
    fn decode(json: &[u8]) -> serde_json::Result<Self> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Wire {
            metadata: WireMeta,
            data: BTreeMap<String, ByteString>,
        }
        let Wire { metadata, data } = from_slice(json)?;
        let (meta, field) =
            (metadata.split().0, |name: &str| data.get(name).map(|it| &it.0[..]).filter(|it| !it.is_empty()));
        let is_id =
            |id: &&str| id.len() == 6 && id.bytes().all(|it| it.is_ascii_lowercase() || it.is_ascii_digit());
        let id = meta.key.name.strip_prefix("bootstrap-token-").filter(is_id);
        let id = id.filter(|id| {
            field("token-id") == Some(id.as_bytes()) && field("usage-bootstrap-signing") == Some(b"true")
        });
        let key = id
            .zip(field("token-secret"))
            .map(|(id, secret)| (id.into(), hmac::Key::new(hmac::HMAC_SHA256, secret)));
        let expiry = field("expiration").map(|time| parse_time(&String::from_utf8_lossy(time)));
        let has_unreadable_expiry = expiry == Some(None);
        Ok(Self {
            meta,
            expiry: expiry.flatten(),
            has_unreadable_expiry,
            key: key.filter(|_| !has_unreadable_expiry),
        })
    }

    fn meta(&self) -> &Meta {
        &self.meta
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Data {
    data: BTreeMap<String, String>,
}

impl Indexed for Data {}

fn tokens(setup: &Setup<'_>) -> Cache<Token> {
    setup.watch(Watch::<Secret>::namespaced("kube-system").field("type", "bootstrap.kubernetes.io/token"))
}

pub(crate) const SIGNER_SPEC: ControllerSpec =
    ControllerSpec::new("bootstrap-signer-controller", build_signer)
        .alias("bootstrapsigner")
        .account("bootstrap-signer")
        .on_request();

pub(crate) const CLEANER_SPEC: ControllerSpec =
    ControllerSpec::new("token-cleaner-controller", build_cleaner)
        .alias("tokencleaner")
        .account("token-cleaner")
        .on_request();

fn build_signer(setup: &mut Setup<'_>) -> Result<(), SetupError> {
    let info = Watch::<ConfigMap>::namespaced(PUBLIC).field("metadata.name", INFO);
    let this = keep(Signer { tokens: tokens(setup), info: setup.watch(info) });
    let controller = Controller::new(SIGNER_SPEC.name, &this.info, async move |info, context| {
        this.reconcile(&info, &context).await
    })
    .watches(&this.tokens, |_| [Key::new(PUBLIC, INFO)]);
    setup.add(controller.queue_name("bootstrap_signer_queue").workers(NonZeroUsize::MIN))
}

fn build_cleaner(setup: &mut Setup<'_>) -> Result<(), SetupError> {
    let this = keep(Cleaner { tokens: tokens(setup) });
    let controller = Controller::new(CLEANER_SPEC.name, &this.tokens, async move |token, context| {
        this.reconcile(&token, &context).await
    });
    setup.add(controller.queue_name("token_cleaner").workers(NonZeroUsize::MIN))
}

struct Signer {
    tokens: Cache<Token>,
    info: Cache<Flat<Data>>,
}

/// `data` with a JSON Web Signature of its kubeconfig, less the payload, for each live token and no other.
pub(super) fn signed(
    data: &BTreeMap<String, String>,
    tokens: &[Arc<Token>],
    now: Timestamp,
) -> BTreeMap<String, String> {
    let mut data = data.clone();
    let Some(payload) = data.get("kubeconfig").map(|it| BASE64_URL_SAFE_NO_PAD.encode(it)) else {
        return data;
    };
    data.retain(|name, _| !name.starts_with(SIGNATURE));
    for (id, key) in tokens
        .iter()
        .filter(|token| token.expiry.is_none_or(|it| it > now))
        .filter_map(|token| token.key.as_ref())
    {
        // kubeadm signs again and compares the text, so the header must be exactly this.
        let header = BASE64_URL_SAFE_NO_PAD.encode(format!(r#"{{"alg":"HS256","kid":"{id}"}}"#));
        let tag = BASE64_URL_SAFE_NO_PAD.encode(hmac::sign(key, format!("{header}.{payload}").as_bytes()));
        data.insert(format!("{SIGNATURE}{id}"), format!("{header}..{tag}"));
    }
    data
}

impl Signer {
    async fn reconcile(&self, info: &Flat<Data>, Context { api, .. }: &Context) -> Result<Action, Failure> {
        let (tokens, now) = (decodable_only(|| self.tokens.list()), Timestamp::now());
        let mut data = signed(&info.body.data, &tokens, now);
        for token in undecodable::matching(&self.tokens, |_| true) {
            let name = token.key.name.replacen("bootstrap-token-", SIGNATURE, 1);
            data.extend(info.body.data.get(&name).map(|signature| (name, signature.clone())));
        }
        let expiry = tokens.iter().filter_map(|token| token.expiry).filter(|it| *it > now).min();
        let action = Action::requeue_at(expiry).even_on_failure();
        if data != info.body.data {
            info.raw
                .change(api, info.meta.key.path(self.info.resource()), |object| object["data"] = json!(data))
                .await?;
        }
        Ok(action)
    }
}

struct Cleaner {
    tokens: Cache<Token>,
}

impl Cleaner {
    async fn reconcile(
        &self,
        token: &Token,
        context @ Context { api, .. }: &Context,
    ) -> Result<Action, Failure> {
        if token.has_unreadable_expiry {
            let message = "Its expiration cannot be read, so it does not work; write it as 2030-01-31T12:00:00Z, or delete it";
            context.warn("InvalidExpiration", message);
        }
        delete_at(api, self.tokens.resource(), &token.meta, token.expiry).await
    }
}
