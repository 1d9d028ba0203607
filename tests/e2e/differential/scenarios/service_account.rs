//! ServiceAccounts and their legacy tokens.

use k8s_openapi::api::authentication::v1::SelfSubjectReview;
use k8s_openapi::api::core::v1::Secret;
use kube::config::AuthInfo;
use kube::{Api, Client};
use regent::sandbox::User;
use serde_json::json;

use crate::differential::Scenario;
use crate::differential::manifests::{With, metadata, object, token_secret};
use crate::harness::eventually;

#[tokio::test]
async fn only_the_default_account_is_made_anew() {
    let mut s = Scenario::new("default-account").await;
    s.create(object("ServiceAccount", "other")).await;
    s.patch("ServiceAccount/default", metadata(json!({"labels": {"old": "yes"}}))).await;

    s.kubectl("delete serviceaccount default other --wait=false").await;
    s.checkpoint("made anew", |w| w.count("ServiceAccount") == 1 && w.has("ServiceAccount/default")).await;
    for prefix in ["root_ca_cert_publisher_", "garbagecollector_controller_"] {
        s.has_stocks_metrics(prefix).await;
    }
}

#[tokio::test]
async fn a_legacy_token_is_issued_accepted_and_removed_with_its_account() {
    let mut s = Scenario::new("token").await;
    s.create(object("ServiceAccount", "robot")).await;
    s.create(token_secret("token", "robot")).await;
    s.checkpoint("issued", |w| w.get("Secret/token")["data"]["token"]["claims"].is_object()).await;

    for cluster in s.sides.iter().map(|side| side.cluster) {
        let data = cluster.api::<Secret>(&s.namespace).get("token").await.unwrap().data.unwrap();
        let mut config = cluster.config(&User::admin()).unwrap();
        let token = String::from_utf8(data["token"].0.clone()).unwrap();
        config.auth_info = AuthInfo { token: Some(token.into()), ..Default::default() };
        let reviews = Api::<SelfSubjectReview>::all(Client::try_from(config).unwrap());
        let review = eventually("the server accepts the token", async || {
            Ok(reviews.create(&Default::default(), &Default::default()).await?)
        })
        .await;
        let user = review.status.unwrap().user_info.unwrap().username.unwrap();
        assert_eq!(user, format!("system:serviceaccount:{}:robot", s.namespace));
    }

    s.kubectl("delete serviceaccount/robot").await;
    s.checkpoint("removed", |w| !w.has("Secret/token")).await;
}

#[tokio::test]
async fn a_token_secret_for_no_account_is_removed() {
    let mut s = Scenario::new("stray-token").await;
    let earlier =
        metadata(json!({"annotations": {"kubernetes.io/service-account.uid": "an-earlier-account"}}));
    s.create(token_secret("absent", "nobody")).await;
    s.create(token_secret("outlived", "default").with(earlier)).await;
    s.create(object("Secret", "opaque")).await;
    s.checkpoint("removed", |w| w.count("Secret") == 1 && w.has("Secret/opaque")).await;
}

#[tokio::test]
async fn a_deleted_token_secret_is_struck_from_its_account() {
    let mut s = Scenario::new("listed-token").await;
    s.create(
        object("ServiceAccount", "robot").with(json!({"secrets": [{"name": "token"}, {"name": "other"}]})),
    )
    .await;
    s.create(token_secret("token", "robot")).await;
    s.checkpoint("issued", |w| w.get("Secret/token")["data"]["token"].is_object()).await;

    s.kubectl("delete secret/token").await;
    s.checkpoint("struck", |w| w.get("ServiceAccount/robot")["secrets"] == json!([{"name": "other"}])).await;
}
