//! A PersistentVolumeClaim.

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::controllers::object::{Indexed, Object};

pub(in crate::controllers) type Claim = Object<Spec, IgnoredAny>;

#[derive(Debug, Default, Deserialize)]
pub(in crate::controllers) struct Spec {}

impl Indexed for Spec {}
