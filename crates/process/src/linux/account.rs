//! The user that a child runs as.

use std::ffi::{CString, OsString};

use nix::unistd::{Gid, Group, Uid, User, getgrouplist};

#[derive(Clone, Debug)]
pub struct Account {
    pub(super) user: Uid,
    pub(super) group: Gid,
    pub(super) groups: Vec<Gid>,
    /// What a login would set.
    pub variables: Vec<(&'static str, OsString)>,
}

#[derive(Debug, thiserror::Error)]
pub enum AccountError {
    #[error("there is no {kind} called {name:?}; create it, or give a number")]
    Unknown { kind: &'static str, name: String },
    #[error("user {0} has no account to take a group from; write {0}:GROUP")]
    NoGroup(Uid),
    #[error("cannot read the user database: {0}")]
    Database(#[from] nix::Error),
}

impl Account {
    /// Resolves `USER` or `USER:GROUP`, each a name or a number. It may ask a directory service, and block.
    pub fn look_up(text: &str) -> Result<Self, AccountError> {
        let unknown = |kind, name: &str| AccountError::Unknown { kind, name: name.into() };
        let (name, group) = text.split_once(':').map_or((text, None), |(user, group)| (user, Some(group)));
        let (user, entry) = match number(name).map(Uid::from_raw) {
            Some(id) => (id, User::from_uid(id).ok().flatten()),
            None => User::from_name(name)?.map(|user| (user.uid, Some(user))).ok_or(unknown("user", name))?,
        };
        let group = match group.map(|name| (name, number(name))) {
            Some((_, Some(id))) => Gid::from_raw(id),
            Some((name, None)) => Group::from_name(name)?.ok_or(unknown("group", name))?.gid,
            None => entry.as_ref().ok_or(AccountError::NoGroup(user))?.gid,
        };
        let Some(User { name, dir, .. }) = entry else {
            return Ok(Self { user, group, groups: vec![group], variables: Vec::new() });
        };
        let groups = getgrouplist(&CString::new(name.as_str()).unwrap_or_default(), group)?;
        let variables = vec![("HOME", dir.into()), ("LOGNAME", name.clone().into()), ("USER", name.into())];
        Ok(Self { user, group, groups, variables })
    }
}

/// To the kernel, the highest number means "leave it unchanged".
fn number(text: &str) -> Option<u32> {
    text.parse().ok().filter(|id| *id != u32::MAX)
}
