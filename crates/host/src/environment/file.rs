//! The syntax of systemd's `EnvironmentFile=`.

use super::is_variable_name;

#[derive(Default)]
pub(super) struct Parsed {
    pub(super) assignments: Vec<(String, String)>,
    pub(super) ignored_lines: Vec<usize>,
    /// The line of an assignment whose quote takes in the rest of the file.
    pub(super) unclosed: Option<usize>,
}

const BLANK: [char; 2] = [' ', '\t'];

pub(super) fn parse(text: &str) -> Parsed {
    let (mut parsed, mut rest, mut number) = (Parsed::default(), text, 1);
    while !rest.is_empty() {
        let (line, following) = rest.split_once('\n').unwrap_or((rest, ""));
        let content = line.trim_matches(BLANK);
        let next = match line.split_once('=') {
            _ if content.is_empty() || content.starts_with(['#', ';']) => following,
            Some((name, _)) => {
                let (value, next) = value(&rest[name.len() + 1..]);
                parsed.unclosed = next.is_none().then_some(number);
                match name.trim_matches(BLANK) {
                    name if is_variable_name(name) => parsed.assignments.push((name.into(), value)),
                    _ => parsed.ignored_lines.push(number),
                }
                next.unwrap_or_default()
            }
            None => {
                parsed.ignored_lines.push(number);
                following
            }
        };
        number += rest[..rest.len() - next.len()].matches('\n').count();
        rest = next;
    }
    parsed
}

/// A value is any number of quoted parts, and then the rest of the line, in which quotes are plain characters.
/// Returns it with the text that follows, or with `None` if a quote is never closed.
fn value(mut text: &str) -> (String, Option<&str>) {
    let mut value = String::new();
    loop {
        text = text.trim_start_matches(BLANK);
        let rest = if let Some(inside) = text.strip_prefix('\'') {
            let mut parts = inside.splitn(2, '\'');
            value.extend(parts.next());
            parts.next()
        } else if let Some(inside) = text.strip_prefix('"') {
            double_quoted(inside, &mut value)
        } else {
            let rest = unquoted(text, &mut value);
            return (value, Some(rest));
        };
        let Some(rest) = rest else { return (value, None) };
        text = rest;
    }
}

fn double_quoted<'a>(text: &'a str, value: &mut String) -> Option<&'a str> {
    let mut characters = text.chars();
    while let Some(character) = Some(characters.next()?).filter(|character| *character != '"') {
        match (character == '\\').then(|| characters.next()) {
            None => value.push(character),
            Some(None | Some('\n')) => {}
            Some(Some(escaped @ ('"' | '\\' | '`' | '$'))) => value.push(escaped),
            Some(Some(other)) => value.extend(['\\', other]),
        }
    }
    Some(characters.as_str())
}

fn unquoted<'a>(text: &'a str, value: &mut String) -> &'a str {
    let (mut characters, mut without_trailing_blanks) = (text.chars(), value.len());
    while let Some(character) = characters.next().filter(|character| *character != '\n') {
        match character {
            '\\' => value.extend(characters.next().filter(|escaped| *escaped != '\n')),
            _ => value.push(character),
        }
        if !BLANK.contains(&character) {
            without_trailing_blanks = value.len();
        }
    }
    value.truncate(without_trailing_blanks);
    characters.as_str()
}
