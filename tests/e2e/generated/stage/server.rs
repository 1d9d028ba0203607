//! Requests for objects of any kind, as JSON.

use futures::{AsyncBufReadExt, Stream};
use http::{Method, Request};
use serde_json::Value;

const MOST_CONNECTIONS: usize = 100;

#[derive(Clone)]
pub struct Server(kube::Client);

impl Server {
    pub fn new(client: kube::Client) -> Self {
        Self(client)
    }

    pub async fn send(&self, method: Method, path: &str, body: &Value) -> kube::Result<Value> {
        let media = if method == Method::PATCH {
            "application/strategic-merge-patch+json"
        } else {
            "application/json"
        };
        let body = if body.is_null() { Vec::new() } else { body.to_string().into() };
        let mut retries = 0..MOST_CONNECTIONS;
        loop {
            let request = Request::builder().method(&method).uri(path).header("content-type", media);
            match self.0.request_text(request.body(body.clone()).unwrap()).await {
                // The pool may still hold connections to a server that was restarted.
                Err(kube::Error::Service(_)) if retries.next().is_some() => {}
                answer => return answer?.parse().map_err(kube::Error::SerdeError),
            }
        }
    }

    pub async fn get(&self, path: &str) -> kube::Result<Value> {
        self.send(Method::GET, path, &Value::Null).await
    }

    pub async fn post(&self, path: &str, body: &Value) -> kube::Result<Value> {
        self.send(Method::POST, path, body).await
    }

    /// One event a line.
    pub async fn watch(
        &self,
        path: &str,
        version: &str,
    ) -> kube::Result<impl Stream<Item = std::io::Result<String>>> {
        let request = Request::get(format!("{path}?watch=true&resourceVersion={version}")).body(Vec::new());
        Ok(self.0.request_stream(request.unwrap()).await?.lines())
    }
}
