//! A user's future, with an owner.

use futures::future::BoxFuture;
use regent_base::lifecycle::Scope;
use tokio_util::sync::CancellationToken;

use crate::client::Client;
use crate::reconcile::{Failure, with_causes};

type Work =
    Box<dyn FnOnce(kube::Client, CancellationToken) -> BoxFuture<'static, Result<(), Failure>> + Send>;

pub(crate) struct Job {
    pub(crate) name: String,
    pub(crate) work: Work,
}

impl Job {
    pub(super) fn start(self, scope: &Scope, client: Client, default_namespace: String) {
        let (Self { name, work }, owner) = (self, scope.clone());
        scope.spawn(name.clone(), async move {
            if let Err(error) = work(client.to_kube(&default_namespace), owner.token().clone()).await {
                owner.fail(name, with_causes(&*error));
            }
        });
    }
}
