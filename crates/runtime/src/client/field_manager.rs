//! The name under which the API server records who wrote which field.

use std::sync::Arc;

use bytes::Bytes;
use http::{Method, Request};

use super::{Address, Error};

const PARAMETER: &str = "fieldManager";
/// The API server's limit, in bytes.
const LONGEST: usize = 128;

#[derive(Clone, Debug)]
pub(crate) struct FieldManager(Arc<str>);

impl FieldManager {
    pub(crate) fn new(name: &str) -> Result<Self, String> {
        Some(Self::after(name)).filter(|it| *it.0 == *name).ok_or_else(|| {
            format!("{name:?} cannot be a field manager; use 1 to {LONGEST} bytes of printable text")
        })
    }

    /// For a name that was chosen for another purpose, and so may not fit.
    pub(crate) fn after(name: &str) -> Self {
        let is_printable = |it: &char| !it.is_control() && (*it == ' ' || !it.is_whitespace());
        let name: String = name.chars().filter(is_printable).collect();
        Self(if name.is_empty() { "regent" } else { &name[..name.floor_char_boundary(LONGEST)] }.into())
    }

    /// Names it in a write that names none.
    pub(super) fn add_to(&self, request: &mut Request<Bytes>) -> Result<(), Error> {
        let (path, query) = (request.uri().path(), request.uri().query().unwrap_or_default());
        let stores = [Method::POST, Method::PUT, Method::PATCH].contains(request.method())
            // A proxy would pass the parameter on to a pod or a node.
            && Address::parse(path).is_some_and(|address| address.subresource != "proxy");
        if stores && form_urlencoded::parse(query.as_bytes()).all(|(key, _)| key != PARAMETER) {
            let query =
                form_urlencoded::Serializer::new(query.to_owned()).append_pair(PARAMETER, &self.0).finish();
            let named = format!("{path}?{query}");
            *request.uri_mut() = named.try_into().map_err(http::Error::from)?;
        }
        Ok(())
    }
}

#[test]
fn a_write_gets_the_name_unless_it_has_one_or_stores_nothing() {
    let named = |method, uri: &str| {
        let mut request = Request::builder().method(method).uri(uri).body(Bytes::new()).unwrap();
        FieldManager::after("a-b&c\n").add_to(&mut request).unwrap();
        request.uri().query().unwrap_or_default().to_owned()
    };
    const POD: &str = "/api/v1/namespaces/shop/pods/web";
    assert_eq!(named(Method::PUT, POD), "fieldManager=a-b%26c");
    assert_eq!(named(Method::PATCH, &format!("{POD}?dryRun=All")), "dryRun=All&fieldManager=a-b%26c");
    assert_eq!(named(Method::PATCH, &format!("{POD}?&fieldManager=own")), "&fieldManager=own");
    assert_eq!([named(Method::DELETE, POD), named(Method::POST, &format!("{POD}/proxy/form"))], ["", ""]);
    assert_eq!(
        ["own", "", &"x".repeat(129)].map(|name| FieldManager::new(name).is_ok()),
        [true, false, false]
    );
}
