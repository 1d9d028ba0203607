//! Installs CustomResourceDefinitions.

use std::time::Duration;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::{Api, Patch, PatchParams};
use kube::{Client, ResourceExt};

use super::{ControlPlane, Error, User};

const ACTION: &str = "install a CustomResourceDefinition";
const PATIENCE: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(50);

impl ControlPlane {
    /// Applies a definition, and waits until its objects can be listed.
    pub async fn install(&self, definition: &CustomResourceDefinition) -> Result<(), Error> {
        let (client, name) = (self.client(&User::admin())?, definition.name_any());
        let definitions = Api::<CustomResourceDefinition>::all(client.clone());
        let applied =
            definitions.patch(&name, &PatchParams::apply("sandbox").force(), &Patch::Apply(definition)).await;
        applied.map_err(Error::api(ACTION))?;
        let served = async {
            while !is_served(&client, definition).await {
                tokio::time::sleep(POLL).await;
            }
        };
        let late = |_| {
            Error::api(ACTION)(format!(
                "{name} is not served after {PATIENCE:?}; check that its names are free"
            ))
        };
        tokio::time::timeout(PATIENCE, served).await.map_err(late)
    }
}

async fn is_served(client: &Client, definition: &CustomResourceDefinition) -> bool {
    let spec = &definition.spec;
    for version in spec.versions.iter().filter(|version| version.served) {
        let path = format!("/apis/{}/{}/{}?limit=1", spec.group, version.name, spec.names.plural);
        let Ok(request) = http::Request::get(path).body(Vec::new()) else { return false };
        if client.request_text(request).await.is_err() {
            return false;
        }
    }
    true
}
