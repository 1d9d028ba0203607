use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use rcgen::{BasicConstraints, CertificateParams, DistinguishedName, DnType, IsCa, KeyPair, SanType};
use serde_json::{Value, json};

use super::approving::entitlements;
use super::cleaner::expiry;
use super::issuer::{Issuer, Unsigned};
use super::request::{Refusal, Request, Signer};
use super::signing::answer;
use super::view::SigningRequest;
use crate::sample::{NOW, ago, decode};

const NODE: [(u64, &str); 2] = [(10, "system:nodes"), (3, "system:node:a")];
const CLIENT: [&str; 2] = ["digital signature", "client auth"];
const YEAR: Duration = Duration::from_secs(365 * 86_400);

fn parameters(subject: &[(u64, &str)], names: &[&str]) -> CertificateParams {
    let mut parameters = CertificateParams::default();
    parameters.distinguished_name = DistinguishedName::new();
    for (place, (number, text)) in subject.iter().enumerate() {
        // rcgen keeps one value for each of its types, so a repeat needs the other spelling.
        let is_repeat = subject[..place].iter().any(|it| it.0 == *number);
        let oid = [2, 5, 4, *number];
        parameters
            .distinguished_name
            .push(if is_repeat { DnType::CustomDnType(oid.into()) } else { DnType::from_oid(&oid) }, *text);
    }
    let name = |it: &&str| if it.contains('@') { SanType::Rfc822Name } else { SanType::DnsName }((*it).try_into().unwrap());
    parameters.subject_alt_names = names.iter().map(name).collect();
    parameters
}

fn pem(parameters: &CertificateParams) -> String {
    parameters.serialize_request(&KeyPair::generate().unwrap()).unwrap().pem().unwrap()
}

fn asking(pem: &str, seconds: Option<u64>, username: &str) -> SigningRequest {
    decode(
        json!({"spec": {"request": BASE64_STANDARD.encode(pem), "usages": CLIENT, "expirationSeconds": seconds, "username": username}}),
    )
}

#[test]
fn each_signer_grants_only_its_own_subjects_names_and_usages() {
    use Signer::{ApiServerClient, KubeletClient, KubeletServing, Legacy};
    let (serving, forbidden) =
        (["digital signature", "server auth"], |usage: &str| Err(Refusal::ForbiddenUsage(usage.into())));
    let names = |result| matches!(result, Err(Refusal::Names(_)));
    for (signer, subject, hosts, usages, expected) in [
        (KubeletClient, &NODE[..], &[][..], &CLIENT[..], Some(Ok(()))),
        (KubeletClient, &NODE[1..], &[], &CLIENT, Some(Err(Refusal::NotANode))),
        (
            KubeletClient,
            &[NODE[0], (10, "system:masters"), NODE[1]],
            &[],
            &CLIENT,
            Some(Err(Refusal::NotANode)),
        ),
        (KubeletClient, &[NODE[0], NODE[1], (3, "admin")], &[], &CLIENT, Some(Err(Refusal::NotANode))),
        (KubeletClient, &NODE, &["a"], &CLIENT, None),
        (KubeletClient, &NODE, &[], &serving, Some(Err(Refusal::MissingUsage("client auth")))),
        (KubeletServing, &NODE, &["a"], &serving, Some(Ok(()))),
        (KubeletServing, &NODE, &[], &serving, None),
        (KubeletServing, &NODE, &["a", "a@example.com"], &serving, None),
        (
            KubeletServing,
            &NODE,
            &["a"],
            &["digital signature", "server auth", "client auth"],
            Some(forbidden("client auth")),
        ),
        (ApiServerClient, &[(3, "me")], &[], &["client auth"], Some(Ok(()))),
        (ApiServerClient, &[(3, "me")], &[], &["client auth", "cert sign"], Some(forbidden("cert sign"))),
        (Legacy, &[], &["a"], &["any"], Some(Ok(()))),
    ] {
        let request = Request::parse(pem(&parameters(subject, hosts)).as_bytes()).unwrap();
        let outcome = signer.check(&request, &Vec::from_iter(usages.iter().map(|it| it.to_string())));
        match expected {
            Some(expected) => assert_eq!(outcome, expected, "{signer:?} {subject:?} {usages:?}"),
            None => assert!(names(outcome), "{signer:?} {hosts:?}"),
        }
    }
}

/// A request in which the bytes `old` have become `new`.
fn altered(parameters: &CertificateParams, old: &[u8], new: &[u8]) -> Result<Request, Refusal> {
    let mut der = parameters.serialize_request(&KeyPair::generate().unwrap()).unwrap().der().to_vec();
    let at = memchr::memmem::find(&der, old).unwrap();
    der[at..at + old.len()].copy_from_slice(new);
    let body = BASE64_STANDARD.encode(der);
    Request::parse(
        format!("-----BEGIN CERTIFICATE REQUEST-----\n{body}\n-----END CERTIFICATE REQUEST-----\n")
            .as_bytes(),
    )
}

#[test]
fn a_group_that_admission_cannot_read_is_refused() {
    // The number of a UTF8String's tag, in another class.
    let outcome = altered(&parameters(&[(10, "system:masters")], &[]), b"\x0c\x0esystem", b"\x8c\x0esystem");
    assert_eq!(outcome.unwrap_err(), Refusal::Malformed);
}

#[test]
fn a_second_block_is_refused_but_a_description_is_not() {
    let [hidden, shown] = ["system:masters", "guests"].map(|group| pem(&parameters(&[(10, group)], &[])));
    // Go skips a block with text after its last dashes.
    let both = format!("{}x\n{shown}", hidden.trim_end());
    assert_eq!(Request::parse(both.as_bytes()).unwrap_err(), Refusal::Malformed);
    assert_eq!(
        Request::parse(format!("ObjectRef: O=guests\n{shown}").as_bytes()).unwrap().values(10),
        ["guests"]
    );
}

#[test]
fn a_name_that_an_approver_is_not_shown_is_not_signed() {
    let asked = parameters(&NODE, &["shown", "hidden"]);
    let constructed = altered(&asked, b"\x82\x06hidden", b"\xa2\x06hidden").unwrap();
    assert_eq!(Vec::from_iter(constructed.names.iter().map(|it| &it.1[..])), [b"shown"]);
    // The attributes now follow their container, which is empty.
    assert_eq!(altered(&asked, b"\xa0\x2b\x30", b"\xa0\x00\x30").unwrap_err(), Refusal::Malformed);
}

#[test]
fn an_empty_part_of_a_subject_does_not_hide_the_rest() {
    let asked = parameters(&[(3, "first"), (11, "x"), (3, "last")], &[]);
    let unit = b"\x31\x0a\x30\x08\x06\x03\x55\x04\x0b\x0c\x01x";
    assert_eq!(altered(&asked, unit, &b"\x31\x00".repeat(6)).unwrap().common_name(), "last");
}

#[test]
fn only_a_node_itself_is_entitled_by_the_right_to_renew() {
    let node = pem(&parameters(&NODE, &[]));
    assert_eq!(entitlements(&asking(&node, None, "system:node:a").spec), ["selfnodeclient", "nodeclient"]);
    assert_eq!(entitlements(&asking(&node, None, "system:node:b").spec), ["nodeclient"]);
    assert!(entitlements(&asking(&pem(&parameters(&[(3, "admin")], &[])), None, "admin").spec).is_empty());
}

#[test]
fn a_certificate_has_only_what_was_checked_and_ends_with_its_issuer() {
    let (key, mut own) = (KeyPair::generate().unwrap(), parameters(&[(3, "ca")], &[]));
    own.not_after = rcgen::date_time_ymd(2051, 1, 1);
    let authority = own.self_signed(&key).unwrap().pem();
    assert!(
        Issuer::new(authority.as_bytes(), KeyPair::generate().unwrap().serialize_pem().as_bytes()).is_err()
    );
    let issuer = Issuer::new(authority.as_bytes(), key.serialize_pem().as_bytes()).unwrap();
    let mut greedy = parameters(&[(3, "me"), (10, "a"), (10, "b")], &[]);
    greedy.distinguished_name.push(DnType::CustomDnType(vec![1, 3, 6, 1, 4, 1, 57683, 2]), "someone's uid");
    greedy.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let end: Timestamp = "2051-01-01T00:00:00Z".parse().unwrap();
    for (seconds, longest, expected) in [
        (None, YEAR, ago(300) + YEAR),
        (Some(1), YEAR, ago(-600)),
        (Some(u64::MAX), YEAR, ago(300) + YEAR),
        (None, 99 * YEAR, end),
    ] {
        let status =
            answer(&asking(&pem(&greedy), seconds, ""), Signer::ApiServerClient, &issuer, longest, NOW)
                .unwrap();
        let (_, block) = x509_parser::pem::parse_x509_pem(&status.certificate.unwrap().0).unwrap();
        let issued = block.parse_x509().unwrap();
        assert_eq!((issued.subject().to_string(), issued.is_ca()), ("O=a + O=b, CN=me".into(), false));
        assert_eq!(
            [issued.validity().not_before, issued.validity().not_after].map(|it| it.timestamp()),
            [ago(300), expected].map(Timestamp::as_second)
        );
    }
    assert!(matches!(
        answer(&asking(&pem(&greedy), None, ""), Signer::Legacy, &issuer, YEAR, end),
        Err(Unsigned::Expired(_))
    ));
}

#[test]
fn an_answered_request_goes_after_an_hour_and_an_unanswered_one_after_a_day() {
    for (kind, certificate, expected) in [
        (None, None, Some(ago(-86_400))),
        (Some("Approved"), None, None),
        (Some("Approved"), Some("AA=="), Some(ago(-3590))),
        (Some("Denied"), None, Some(ago(-3590))),
        (Some("Failed"), None, Some(ago(-3590))),
    ] {
        let conditions = Value::from_iter(
            kind.map(|kind| json!({"type": kind, "status": "True", "lastUpdateTime": ago(10)})),
        );
        let request = decode(
            json!({"metadata": {"creationTimestamp": NOW}, "status": {"conditions": conditions, "certificate": certificate}}),
        );
        assert_eq!(expiry(&request), expected, "{kind:?}");
    }
}

#[test]
fn fuzz_requests() {
    let request = |subject, names| {
        parameters(subject, names).serialize_request(&KeyPair::generate().unwrap()).unwrap().der().to_vec()
    };
    let samples =
        [request(&NODE, &[]), request(&[(3, "zoë"), (3, "b"), (5, "7")], &["a.example", "a@b.example"])];
    regent_fuzz::bytes(&samples, |der| {
        let body = BASE64_STANDARD.encode(der);
        let pem = format!("-----BEGIN CERTIFICATE REQUEST-----\n{body}\n-----END CERTIFICATE REQUEST-----\n");
        let Ok(request) = Request::parse(pem.as_bytes()) else { return false };
        let usages = CLIENT.map(String::from);
        let granted =
            [Signer::KubeletClient, Signer::KubeletServing].map(|it| it.check(&request, &usages).is_ok());
        assert!(!granted.contains(&true) || request.common_name().starts_with("system:node:"));
        true
    });
}
