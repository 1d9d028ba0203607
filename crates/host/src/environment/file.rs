//! The syntax of systemd's `EnvironmentFile=`.

use super::is_variable_name;

#[derive(Default)]
pub(super) struct Parsed {
    pub(super) assignments: Vec<(String, String)>,
    pub(super) ignored_lines: Vec<usize>,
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
                match name.trim_matches(BLANK) {
                    name if is_variable_name(name) => parsed.assignments.push((name.into(), value)),
                    _ => parsed.ignored_lines.push(number),
                }
                next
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
/// Returns it with the text that follows.
fn value(mut text: &str) -> (String, &str) {
    let mut value = String::new();
    loop {
        text = text.trim_start_matches(BLANK);
        text = if let Some(inside) = text.strip_prefix('\'') {
            let (part, rest) = inside.split_once('\'').unwrap_or((inside, ""));
            value += part;
            rest
        } else if let Some(inside) = text.strip_prefix('"') {
            double_quoted(inside, &mut value)
        } else {
            let rest = unquoted(text, &mut value);
            return (value, rest);
        };
    }
}

fn double_quoted<'a>(text: &'a str, value: &mut String) -> &'a str {
    let mut characters = text.chars();
    while let Some(character) = characters.next().filter(|character| *character != '"') {
        match (character == '\\').then(|| characters.next()) {
            None => value.push(character),
            Some(None | Some('\n')) => {}
            Some(Some(escaped @ ('"' | '\\' | '`' | '$'))) => value.push(escaped),
            Some(Some(other)) => value.extend(['\\', other]),
        }
    }
    characters.as_str()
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
