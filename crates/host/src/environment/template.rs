//! `$VAR` and `${VAR}`, as systemd expands them in a command. A value is never expanded again.

use std::borrow::Cow;
use std::net::Ipv6Addr;

use serde::Deserialize;

use super::{Environment, NODE_IP, is_variable_name};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub enum Template {
    /// `$VAR` alone: as many arguments as the value has words.
    Words(String),
    /// Always one argument.
    Joined(Vec<Piece>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Piece {
    Text(String),
    Variable(String),
}

impl TryFrom<String> for Template {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        if text.contains('\0') {
            return Err("an argument cannot hold a NUL character");
        }
        // systemd would drop such an argument without a word.
        if let Some(name) = text.strip_prefix('$').filter(|name| !name.starts_with(['{', '$'])) {
            let remedy =
                "$NAME must stand alone; write ${NAME} inside a longer argument, or $$ for a dollar sign";
            return is_variable_name(name).then(|| Self::Words(name.into())).ok_or(remedy);
        }
        let (mut pieces, mut rest) = (Vec::new(), text.as_str());
        while let Some((before, after)) = rest.split_once('$') {
            let braced = after.strip_prefix('{').and_then(|inside| inside.split_once('}'));
            pieces.push(Piece::Text(before.into()));
            // A colon is a shell's syntax, such as ${X:-default}, which is left for the shell.
            rest = if let Some((name, after)) = braced.filter(|(name, _)| !name.contains(':')) {
                pieces.push(Piece::Variable(name.into()));
                after
            } else {
                pieces.push(Piece::Text("$".into()));
                after.strip_prefix('$').unwrap_or(after)
            };
        }
        pieces.push(Piece::Text(rest.into()));
        Ok(Self::Joined(pieces))
    }
}

impl Template {
    pub(super) fn mentions(&self, variable: &str) -> bool {
        self.variables().any(|name| name == variable)
    }

    fn variables(&self) -> impl Iterator<Item = &String> {
        let (whole, pieces) = match self {
            Self::Words(name) => (Some(name), &[][..]),
            Self::Joined(pieces) => (None, &pieces[..]),
        };
        whole.into_iter().chain(pieces.iter().filter_map(|piece| match piece {
            Piece::Variable(name) => Some(name),
            Piece::Text(_) => None,
        }))
    }

    /// What it will look like, if that does not depend on any variable but the host's address.
    pub fn sample(&self) -> Option<String> {
        let values = Environment::default().with([(NODE_IP, "127.0.0.1")]);
        let is_bracketed = self.text(&values).contains("[127.0.0.1]");
        let values = if is_bracketed { values.with([(NODE_IP, "::1")]) } else { values };
        self.variables().all(|name| name == NODE_IP).then(|| self.text(&values))
    }

    pub fn arguments(&self, values: &Environment) -> Vec<String> {
        match self {
            Self::Words(_) => words(&self.text(values)),
            Self::Joined(_) => vec![self.text(values)],
        }
    }

    pub fn text(&self, values: &Environment) -> String {
        self.join(values, |text, value| text.push_str(value))
    }

    /// Like [`Template::text`], with brackets round a value that is an IPv6 address.
    pub fn address(&self, values: &Environment) -> String {
        self.join(values, |text, value| match value.parse::<Ipv6Addr>() {
            Ok(_) if !text.ends_with('[') => text.extend(["[", value, "]"]),
            _ => text.push_str(value),
        })
    }

    fn join(&self, values: &Environment, append: impl Fn(&mut String, &str)) -> String {
        let value = |name: &str| values.get(name).map_or(Cow::Borrowed(""), |value| value.to_string_lossy());
        match self {
            Self::Words(name) => value(name).into(),
            Self::Joined(pieces) => pieces.iter().fold(String::new(), |mut text, piece| {
                match piece {
                    Piece::Text(literal) => text.push_str(literal),
                    Piece::Variable(name) => append(&mut text, &value(name)),
                }
                text
            }),
        }
    }
}

/// Splits at white space. Quotes group, and a backslash protects the next character.
fn words(value: &str) -> Vec<String> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
    let mut characters = value.chars();
    while let Some(character) = characters.next() {
        if quote.is_none() && matches!(character, ' ' | '\t' | '\n' | '\r') {
            words.extend(word.take());
            continue;
        }
        let word = word.get_or_insert_default();
        match character {
            '\\' => word.extend(characters.next()),
            '\'' | '"' if quote.is_none() => quote = Some(character),
            _ if quote == Some(character) => quote = None,
            _ => word.push(character),
        }
    }
    words.extend(word);
    words
}
