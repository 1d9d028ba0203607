//! What subscribers hear of.

use std::fmt;

use super::{Key, Meta};

/// An object came, changed or went. One that was replaced by another of its name is two changes.
pub struct Change<'a, T: ?Sized> {
    /// `None` if it has just come.
    pub old: Option<&'a T>,
    /// `None` if it has gone.
    pub new: Option<&'a T>,
    /// The latest metadata, and the earlier if the object has changed.
    metas: (&'a Meta, Option<&'a Meta>),
}

impl<'a, T: ?Sized> Change<'a, T> {
    /// `None` if there is neither state.
    pub(super) fn between(old: Option<&'a T>, new: Option<&'a T>, meta: fn(&T) -> &Meta) -> Option<Self> {
        Some(Self { old, new, metas: (meta(new.or(old)?), new.and(old).map(meta)) })
    }

    pub(crate) fn map<U: ?Sized>(self, part: fn(&'a T) -> Option<&'a U>) -> Change<'a, U> {
        Change { old: self.old.and_then(part), new: self.new.and_then(part), metas: self.metas }
    }

    /// Whether it came or went, or `part` of its metadata changed.
    pub(crate) fn meta_differs<P: PartialEq>(&self, part: impl Fn(&'a Meta) -> P) -> bool {
        self.metas.1.is_none_or(|old| part(old) != part(self.metas.0))
    }

    /// The key of the object.
    pub fn key(&self) -> &'a Key {
        &self.metas.0.key
    }

    /// The old state and then the new, as far as they exist.
    pub fn both(&self) -> impl Iterator<Item = &'a T> + use<'a, T> {
        self.old.into_iter().chain(self.new)
    }

    /// Its last state, if it has gone.
    pub fn gone(&self) -> Option<&'a T> {
        self.old.filter(|_| self.new.is_none())
    }

    /// Whether it came or went, or `part` of it changed.
    pub fn differs<P: PartialEq>(&self, part: impl Fn(&'a T) -> P) -> bool {
        self.old.map(&part) != self.new.map(&part)
    }

    /// Whether it came or went, its deletion began, or its `generation` changed.
    ///
    /// That counts changes of the spec, and not those of the status or the labels. ConfigMaps, Secrets and some
    /// other kinds have no generation, so no edit of theirs counts.
    pub fn generation_changed(&self) -> bool {
        self.meta_differs(|meta| (meta.generation, meta.is_deleting()))
    }
}

impl<T: ?Sized> Clone for Change<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T: ?Sized> Copy for Change<'_, T> {}

impl<T: ?Sized> fmt::Debug for Change<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Change").field("key", self.key()).finish_non_exhaustive()
    }
}
