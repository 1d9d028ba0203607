//! Reads a request, and refuses whatever two readers could understand differently.
//!
//! The API server and approvers judge a request by Go's reading of it. A lenient parser would let us sign a subject or a
//! name that they never saw: x509-parser stops silently at what it cannot read, and overlooks a tag's form.

use base64::prelude::{BASE64_STANDARD, Engine};
use x509_parser::der_parser::asn1_rs::{Any, FromDer};

use super::request::{ATTRIBUTES, COMMON_NAME, NameKind, Request, SERIAL_NUMBER};

const BOOLEAN: u8 = 0x01;
const INTEGER: u8 = 0x02;
const OCTETS: u8 = 0x04;
const OID: u8 = 0x06;
const SEQUENCE: u8 = 0x30;
const SET: u8 = 0x31;
const REQUEST_ATTRIBUTES: u8 = 0xa0;
/// UTF8String, NumericString, PrintableString and IA5String.
const STRINGS: [u8; 4] = [0x0c, 0x12, 0x13, 0x16];
const EXTENSION_REQUEST: &[u8] = &[0x2a, 0x86, 0x48, 0x86, 0xf7, 0x0d, 1, 9, 14];
const ALTERNATIVE_NAMES: &[u8] = &[0x55, 29, 17];

/// The whole first byte of its tag, its content, and all of its encoding.
#[derive(Clone, Copy)]
struct Element<'a>(u8, &'a [u8], &'a [u8]);

/// Accounts for every byte.
fn elements(mut bytes: &[u8]) -> Option<Vec<Element<'_>>> {
    let mut all = Vec::new();
    while let Some(&tag) = bytes.first() {
        let (rest, any) = Any::from_der(bytes).ok()?;
        all.push(Element(tag, any.data, &bytes[..bytes.len() - rest.len()]));
        bytes = rest;
    }
    Some(all)
}

/// The contents of elements that must all have this tag.
fn each(tag: u8, bytes: &[u8]) -> Option<Vec<&[u8]>> {
    elements(bytes)?.into_iter().map(|Element(found, content, _)| (found == tag).then_some(content)).collect()
}

fn only(tag: u8, bytes: &[u8]) -> Option<&[u8]> {
    <[_; 1]>::try_from(each(tag, bytes)?).ok().map(|[content]| content)
}

/// Readers of PEM disagree on which of several blocks is the first.
fn der(pem: &[u8]) -> Option<Vec<u8>> {
    let text = str::from_utf8(pem).ok().filter(|text| text.matches("-----BEGIN").count() == 1)?;
    let (_, rest) = text.split_once("-----BEGIN CERTIFICATE REQUEST-----")?;
    let (body, _) = rest.split_once("-----END CERTIFICATE REQUEST-----")?;
    BASE64_STANDARD.decode(String::from_iter(body.split_ascii_whitespace())).ok()
}

pub(super) fn read(pem: &[u8]) -> Option<Request> {
    let der = der(pem)?;
    let [Element(SEQUENCE, info, _), _algorithm, _signature] = elements(only(SEQUENCE, &der)?)?[..] else {
        return None;
    };
    let [
        Element(INTEGER, ..),
        Element(SEQUENCE, name, _),
        Element(SEQUENCE, _, key),
        Element(REQUEST_ATTRIBUTES, attributes, _),
    ] = elements(info)?[..]
    else {
        return None;
    };
    Some(Request { subject: subject(name)?, names: names(attributes)?, key: key.to_vec() })
}

fn subject(name: &[u8]) -> Option<Vec<(u8, String)>> {
    let mut subject = Vec::new();
    for set in each(SET, name)? {
        for attribute in each(SEQUENCE, set)? {
            let [Element(OID, oid, _), Element(tag, text, _)] = elements(attribute)?[..] else { return None };
            let &[0x55, 4, number] = oid else { continue };
            if ATTRIBUTES.contains(&number) {
                // Admission reads only plain strings. It must not miss a group that we would grant.
                let text = str::from_utf8(text).ok().filter(|_| STRINGS.contains(&tag))?;
                // Of these two, it takes the last.
                subject
                    .retain(|(other, _)| *other != number || ![COMMON_NAME, SERIAL_NUMBER].contains(&number));
                subject.push((number, text.to_owned()));
            }
        }
    }
    Some(subject)
}

fn names(attributes: &[u8]) -> Option<Vec<(NameKind, Vec<u8>)>> {
    let mut lists = Vec::new();
    for attribute in each(SEQUENCE, attributes)? {
        let [Element(OID, oid, _), Element(SET, values, _)] = elements(attribute)?[..] else { return None };
        if oid == EXTENSION_REQUEST {
            for extension in each(SEQUENCE, only(SEQUENCE, values)?)? {
                let ([Element(OID, oid, _), Element(OCTETS, value, _)]
                | [Element(OID, oid, _), Element(BOOLEAN, ..), Element(OCTETS, value, _)]) =
                    elements(extension)?[..]
                else {
                    return None;
                };
                lists.extend((oid == ALTERNATIVE_NAMES).then_some(value));
            }
        }
    }
    let given = match lists[..] {
        [] => Vec::new(),
        [list] => elements(only(SEQUENCE, list)?)?,
        _ => return None,
    };
    // Only the primitive form counts. An approver is not shown the other.
    let of_kind = |kind: NameKind| {
        given.iter().filter(move |it| it.0 == 0x80 | kind as u8).map(move |it| (kind, it.1.to_vec()))
    };
    Some(
        [NameKind::Dns, NameKind::Email, NameKind::Ip, NameKind::Uri].into_iter().flat_map(of_kind).collect(),
    )
}
