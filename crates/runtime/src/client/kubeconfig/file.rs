//! A kubeconfig as client-go reads it: every field may be missing, and an empty one is unset.

use std::collections::HashMap;
use std::path::Path;

use kube::config::NamedExtension;
use serde::{Deserialize, Deserializer};

#[derive(Clone, Default)]
pub(super) struct Text(pub(super) Option<String>);

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(Option::<String>::deserialize(deserializer)?.filter(|text| !text.is_empty())))
    }
}

impl Text {
    fn resolve(&mut self, directory: &Path) {
        self.0 = self.0.take().map(|path| directory.join(path).to_string_lossy().into());
    }

    /// Base64 without the line breaks of a YAML block.
    pub(super) fn unwrapped(&self) -> Option<String> {
        self.0.as_ref().map(|text| text.split_whitespace().collect())
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub(super) struct File {
    pub(super) current_context: Text,
    pub(super) clusters: Option<Vec<Named<Cluster>>>,
    pub(super) users: Option<Vec<Named<User>>>,
    pub(super) contexts: Option<Vec<Named<Context>>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Named<T: Default> {
    pub(super) name: Text,
    #[serde(rename = "cluster", alias = "user", alias = "context")]
    pub(super) entry: Option<T>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct Context {
    pub(super) cluster: Text,
    pub(super) user: Text,
    pub(super) namespace: Text,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub(super) struct Cluster {
    pub(super) server: Text,
    pub(super) tls_server_name: Text,
    pub(super) insecure_skip_tls_verify: Option<bool>,
    pub(super) certificate_authority: Text,
    pub(super) certificate_authority_data: Text,
    pub(super) proxy_url: Text,
    pub(super) extensions: Option<Vec<NamedExtension>>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub(super) struct User {
    pub(super) client_certificate: Text,
    pub(super) client_certificate_data: Text,
    pub(super) client_key: Text,
    pub(super) client_key_data: Text,
    pub(super) token: Text,
    #[serde(rename = "tokenFile")]
    pub(super) token_file: Text,
    pub(super) username: Text,
    pub(super) password: Text,
    pub(super) r#as: Text,
    pub(super) as_uid: Text,
    pub(super) as_groups: Option<Vec<String>>,
    pub(super) as_user_extra: Option<HashMap<String, Vec<String>>>,
    pub(super) auth_provider: Option<kube::config::AuthProviderConfig>,
    pub(super) exec: Option<Exec>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Exec {
    pub(super) api_version: Text,
    pub(super) command: Text,
    pub(super) args: Option<Vec<String>>,
    pub(super) env: Option<Vec<HashMap<String, String>>>,
    pub(super) install_hint: Text,
    pub(super) interactive_mode: Text,
    pub(super) provide_cluster_info: Option<bool>,
}

impl File {
    /// Makes its paths relative to `directory`.
    pub(super) fn resolve(&mut self, directory: &Path) {
        let clusters = self.clusters.iter_mut().flatten().filter_map(|named| named.entry.as_mut());
        clusters.for_each(|cluster| cluster.certificate_authority.resolve(directory));
        for user in self.users.iter_mut().flatten().filter_map(|named| named.entry.as_mut()) {
            // A bare command is looked for on PATH.
            let command = user.exec.as_mut().map(|exec| &mut exec.command);
            let command =
                command.filter(|it| it.0.as_ref().is_some_and(|it| it.contains(std::path::is_separator)));
            let paths = [&mut user.client_certificate, &mut user.client_key, &mut user.token_file];
            paths.into_iter().chain(command).for_each(|path| path.resolve(directory));
        }
    }
}
