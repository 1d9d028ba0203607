//! A validating admission webhook that every replica serves. It refuses a ConfigMap with the key `password`.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use axum::routing::post;
use axum::{Json, Router};
use clap::Parser;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::core::DynamicObject;
use kube::core::admission::{AdmissionRequest, AdmissionResponse, AdmissionReview};
use prometheus::IntCounter;
use regent::Server;

#[derive(Parser)]
struct Flags {
    #[arg(long, default_value = "0.0.0.0:9443")]
    webhook_address: SocketAddr,
    /// Holds tls.crt and tls.key, as a mounted Secret does. They are read again when they change.
    #[arg(long)]
    cert_dir: PathBuf,
    #[command(flatten)]
    regent: regent::Options,
}

fn validate(review: AdmissionReview<ConfigMap>) -> AdmissionResponse {
    let Ok(request): Result<AdmissionRequest<_>, _> = review.try_into() else {
        return AdmissionResponse::invalid("there is no request");
    };
    let data = request.object.as_ref().and_then(|map| map.data.as_ref());
    match data.is_some_and(|data| data.contains_key("password")) {
        true => AdmissionResponse::from(&request).deny("a password belongs in a Secret"),
        false => AdmissionResponse::from(&request),
    }
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    tracing_subscriber::fmt().init();
    let Flags { webhook_address, cert_dir, regent } = Flags::parse();
    let mut manager = regent.manager("webhook").await?;
    let reviews = IntCounter::new("webhook_reviews_total", "Admission reviews.")?;
    manager.registry().register(Box::new(reviews.clone()))?;
    let review = async move |Json(review)| -> Json<AdmissionReview<DynamicObject>> {
        reviews.inc();
        Json(validate(review).into_review())
    };
    let server = Server::https(webhook_address)
        .certificate(cert_dir.join("tls.crt"), cert_dir.join("tls.key"))
        .routes(Router::new().route("/validate", post(review)));
    // The Service goes on sending calls until it has noticed that this replica is no longer ready.
    manager.serve(server).linger(Duration::from_secs(5));
    Ok(manager.run().await?)
}
