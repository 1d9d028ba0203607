//! Reads metadata from the server itself, for decisions that rest on something being absent.

use regent_runtime::api::{Api, Error, Path};
use regent_runtime::view::{Meta, Metadata, from_slice};
use serde::Deserialize;

use crate::accept::METADATA_LIST;

/// Small, because each object's annotations may be 256 KiB, and a stop waits for a page that is being deleted.
const PAGE: &str = "100";

/// The objects of a collection, a page at a time.
pub(super) struct Pages<'a> {
    api: &'a Api,
    collection: Path,
    /// `None` after the last page.
    next: Option<String>,
    /// Selects the objects of the page that was last returned.
    pub(super) current: Path,
    must_be_served: bool,
}

#[derive(Deserialize)]
struct Page {
    metadata: Position,
    items: Option<Vec<Metadata>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Position {
    #[serde(default)]
    resource_version: String,
    r#continue: Option<String>,
}

impl<'a> Pages<'a> {
    pub(super) fn new(api: &'a Api, collection: Path) -> Self {
        Self {
            api,
            current: collection.clone(),
            collection,
            next: Some(String::new()),
            must_be_served: false,
        }
    }

    /// Makes it an error if the resource cannot be listed.
    pub(super) fn of_served_resource(self) -> Self {
        Self { must_be_served: true, ..self }
    }

    /// A resource that has ceased to exist, or cannot be listed, has no objects.
    pub(super) async fn next(&mut self) -> Result<Option<Vec<Meta>>, Error> {
        let Some(token) = self.next.take() else { return Ok(None) };
        self.current = self.collection.clone().query("limit", PAGE).query("continue", &token);
        let page: Page = match self.api.get_as(self.current.clone(), METADATA_LIST).await {
            Err(error) if is_unsupported(&error) && !self.must_be_served => return Ok(None),
            other => from_slice(&other?)?,
        };
        self.next = page.metadata.r#continue.filter(|token| !token.is_empty());
        Ok(Some(page.items.into_iter().flatten().map(|item| item.0).collect()))
    }
}

/// The resourceVersion that the collection has now.
pub(super) async fn version(api: &Api, collection: Path) -> Result<String, Error> {
    let page: Page = from_slice(&api.get_as(collection.query("limit", "1"), METADATA_LIST).await?)?;
    Ok(page.metadata.resource_version)
}

pub(super) fn is_unsupported(error: &Error) -> bool {
    error.is_not_found() || error.has_code(http::StatusCode::METHOD_NOT_ALLOWED)
}
