//! Users named in headers by a proxy that we trust.

use std::collections::BTreeMap;

use http::{HeaderMap, HeaderValue};
use percent_encoding::percent_decode_str;

use super::User;
use super::certificate::Authority;
use crate::serve::ProxyHeaders;

#[derive(Clone)]
pub(super) struct FrontProxy {
    pub(super) authority: Authority,
    pub(super) headers: ProxyHeaders,
}

impl ProxyHeaders {
    pub(super) fn allows(&self, common_name: &str) -> bool {
        self.allowed_names.is_empty() || self.allowed_names.iter().any(|allowed| allowed == common_name)
    }

    pub(super) fn user(&self, headers: &HeaderMap) -> Option<User> {
        let first = |names: &[String]| names.iter().filter_map(|name| headers.get(name)).find_map(text);
        let mut extra = BTreeMap::<_, Vec<_>>::new();
        for prefix in self.extra_prefix.iter().map(|prefix| prefix.to_ascii_lowercase()) {
            for (name, value) in headers {
                if let Some(key) = name.as_str().strip_prefix(&prefix) {
                    extra
                        .entry(percent_decode_str(key).decode_utf8_lossy().into())
                        .or_default()
                        .extend(text(value));
                }
            }
        }
        Some(User {
            name: first(&self.username)?,
            uid: first(&self.uid),
            groups: self.group.iter().flat_map(|name| headers.get_all(name)).filter_map(text).collect(),
            extra,
        })
    }
}

fn text(value: &HeaderValue) -> Option<String> {
    str::from_utf8(value.as_bytes()).ok().filter(|text| !text.is_empty()).map(String::from)
}
