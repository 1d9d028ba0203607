//! A certificate authority's key, and the certificates that it makes.
//!
//! The certificate is put together here because rcgen cannot repeat an attribute, and a subject's groups are that.

use jiff::{SignedDuration, Timestamp};
use ring::rand::{SecureRandom, SystemRandom};
use rustls::SignatureScheme;
use x509_parser::extensions::ParsedExtension;
use yasna::models::ObjectIdentifier;
use yasna::tags::{TAG_GENERALIZEDTIME, TAG_UTCTIME};
use yasna::{DERWriter, Tag, construct_der};

use super::request::{ATTRIBUTES, Request};

/// For clocks that are behind ours.
const BACKDATE: SignedDuration = SignedDuration::from_mins(5);
/// A life shorter than this is not shortened by the backdating.
const SHORT: SignedDuration = SignedDuration::from_hours(8);
const ALGORITHMS: [(SignatureScheme, &[u64]); 5] = [
    (SignatureScheme::RSA_PKCS1_SHA256, &[1, 2, 840, 113_549, 1, 1, 11]),
    (SignatureScheme::ECDSA_NISTP256_SHA256, &[1, 2, 840, 10045, 4, 3, 2]),
    (SignatureScheme::ECDSA_NISTP384_SHA384, &[1, 2, 840, 10045, 4, 3, 3]),
    (SignatureScheme::ECDSA_NISTP521_SHA512, &[1, 2, 840, 10045, 4, 3, 4]),
    (SignatureScheme::ED25519, &[1, 3, 101, 112]),
];
/// The API's names for each bit of a key's usage.
const KEY_USAGES: [&[&str]; 9] = [
    &["digital signature", "signing"],
    &["content commitment"],
    &["key encipherment"],
    &["data encipherment"],
    &["key agreement"],
    &["cert sign"],
    &["crl sign"],
    &["encipher only"],
    &["decipher only"],
];
const fn purpose(number: u64) -> [u64; 9] {
    [1, 3, 6, 1, 5, 5, 7, 3, number]
}
const PURPOSES: [(&[&str], &[u64]); 12] = [
    (&["any"], &[2, 5, 29, 37, 0]),
    (&["server auth"], &purpose(1)),
    (&["client auth"], &purpose(2)),
    (&["code signing"], &purpose(3)),
    (&["email protection", "s/mime"], &purpose(4)),
    (&["ipsec end system"], &purpose(5)),
    (&["ipsec tunnel"], &purpose(6)),
    (&["ipsec user"], &purpose(7)),
    (&["timestamping"], &purpose(8)),
    (&["ocsp signing"], &purpose(9)),
    (&["microsoft sgc"], &[1, 3, 6, 1, 4, 1, 311, 10, 3, 3]),
    (&["netscape sgc"], &[2, 16, 840, 1, 113_730, 4, 1]),
];

#[derive(Debug, thiserror::Error)]
pub(super) enum Unsigned {
    #[error("the signing certificate expired at {0}; replace it")]
    Expired(Timestamp),
    #[error("the signing key failed")]
    Key,
}

pub(super) struct Issuer {
    signer: Box<dyn rustls::sign::Signer>,
    algorithm: Vec<u8>,
    subject: Vec<u8>,
    key_id: Option<Vec<u8>>,
    expiry: Timestamp,
}

fn oid(writer: DERWriter<'_>, numbers: &[u64]) {
    writer.write_oid(&ObjectIdentifier::from_slice(numbers));
}

/// Of things that are each in DER already.
fn sequence(items: &[Vec<u8>]) -> Vec<u8> {
    construct_der(|it| it.write_sequence(|it| items.iter().for_each(|item| it.next().write_der(item))))
}

impl Issuer {
    pub(super) fn new(certificate: &[u8], key: &[u8]) -> Result<Self, String> {
        let chain = regent_base::reload::certificates(certificate)?;
        let [der] = &chain[..] else { return Err("it holds more than one certificate".into()) };
        let (_, certificate) =
            x509_parser::parse_x509_certificate(der).map_err(|_| "it is not a certificate")?;
        let key = regent_base::crypto::signing_key(key).map_err(|problem| problem.to_string())?;
        // Half way through a replacement of both files, they would make certificates that nobody accepts.
        if key.public_key().is_none_or(|public| *public != *certificate.public_key().raw) {
            return Err("the key is not that of the certificate".into());
        }
        let (signer, numbers) = ALGORITHMS
            .iter()
            .find_map(|(scheme, it)| Some((key.choose_scheme(&[*scheme])?, it)))
            .ok_or("its key is of an unsupported type")?;
        let parameters = (signer.scheme() == SignatureScheme::RSA_PKCS1_SHA256)
            .then(|| construct_der(|it| it.write_null()));
        let key_id = certificate.iter_extensions().find_map(|extension| match extension.parsed_extension() {
            ParsedExtension::SubjectKeyIdentifier(id) => Some(id.0.to_vec()),
            _ => None,
        });
        Ok(Self {
            signer,
            algorithm: sequence(&Vec::from_iter(
                [construct_der(|it| oid(it, numbers))].into_iter().chain(parameters),
            )),
            subject: certificate.subject().as_raw().to_vec(),
            key_id,
            expiry: Timestamp::from_second(certificate.validity().not_after.timestamp())
                .unwrap_or(Timestamp::MAX),
        })
    }

    /// In PEM. It is never a CA's, and never outlives the issuer's own.
    pub(super) fn issue(
        &self,
        request: &Request,
        usages: &[String],
        life: SignedDuration,
        now: Timestamp,
    ) -> Result<String, Unsigned> {
        if now >= self.expiry {
            return Err(Unsigned::Expired(self.expiry));
        }
        let start = now - BACKDATE;
        let end = (if life < SHORT { now } else { start })
            .checked_add(life)
            .map_or(self.expiry, |end| end.min(self.expiry));
        let mut serial = [0; 16];
        SystemRandom::new().fill(&mut serial).map_err(|_| Unsigned::Key)?;
        let body = sequence(&[
            construct_der(|it| it.write_tagged(Tag::context(0), |it| it.write_u8(2))),
            construct_der(|it| it.write_bigint_bytes(&serial, true)),
            self.algorithm.clone(),
            self.subject.clone(),
            sequence(&[time(start), time(end)]),
            subject(request),
            request.key.clone(),
            construct_der(|it| {
                it.write_tagged(Tag::context(3), |it| it.write_der(&self.extensions(request, usages)))
            }),
        ]);
        let signature = self.signer.sign(&body).map_err(|_| Unsigned::Key)?;
        let signature = construct_der(|it| it.write_bitvec_bytes(&signature, 8 * signature.len()));
        Ok(regent_base::crypto::pem(&sequence(&[body, self.algorithm.clone(), signature])))
    }

    fn extensions(&self, request: &Request, usages: &[String]) -> Vec<u8> {
        let is_asked = |names: &[&str]| usages.iter().any(|usage| names.contains(&&**usage));
        let bits = KEY_USAGES
            .iter()
            .enumerate()
            .fold(0u16, |bits, (at, names)| bits | (u16::from(is_asked(names)) << (15 - at)));
        let length = 16 - bits.trailing_zeros() as usize;
        let purposes = Vec::from_iter(
            PURPOSES
                .iter()
                .filter(|it| is_asked(it.0))
                .map(|(_, numbers)| construct_der(|it| oid(it, numbers))),
        );
        let tagged = |tag: u64, bytes: &[u8]| {
            construct_der(|it| it.write_tagged_implicit(Tag::context(tag), |it| it.write_bytes(bytes)))
        };
        let names = Vec::from_iter(request.names.iter().map(|(kind, bytes)| tagged(*kind as u64, bytes)));
        let all = [
            (
                15,
                true,
                (bits != 0).then(|| {
                    construct_der(|it| {
                        it.write_bitvec_bytes(&bits.to_be_bytes()[..length.div_ceil(8)], length)
                    })
                }),
            ),
            (37, false, (!purposes.is_empty()).then(|| sequence(&purposes))),
            // Basic constraints, which say "not a CA" by being empty.
            (19, true, Some(sequence(&[]))),
            (35, false, self.key_id.as_ref().map(|id| sequence(&[tagged(0, id)]))),
            (17, request.subject.is_empty(), (!names.is_empty()).then(|| sequence(&names))),
        ];
        let extension = |(number, is_critical, value): (u64, bool, Option<Vec<u8>>)| {
            let (value, critical) = (value?, is_critical.then(|| construct_der(|it| it.write_bool(true))));
            let parts = [construct_der(|it| oid(it, &[2, 5, 29, number]))].into_iter().chain(critical);
            Some(sequence(&Vec::from_iter(parts.chain([construct_der(|it| it.write_bytes(&value))]))))
        };
        sequence(&Vec::from_iter(all.into_iter().filter_map(extension)))
    }
}

fn subject(request: &Request) -> Vec<u8> {
    let attribute = |number: u8, text: &str| {
        let is_printable =
            text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b" '()+,-./:=?".contains(&byte));
        let value = construct_der(|it| {
            if is_printable { it.write_printable_string(text) } else { it.write_utf8_string(text) }
        });
        sequence(&[construct_der(|it| oid(it, &[2, 5, 4, number.into()])), value])
    };
    let sets = ATTRIBUTES
        .iter()
        .map(|number| (*number, request.values(*number)))
        .filter(|(_, values)| !values.is_empty());
    let set = |(number, values): (u8, Vec<&str>)| {
        construct_der(|it| {
            it.write_set_of(|it| values.iter().for_each(|text| it.next().write_der(&attribute(number, text))))
        })
    };
    sequence(&Vec::from_iter(sets.map(set)))
}

/// RFC 5280 has two digits for a year until 2049.
fn time(time: Timestamp) -> Vec<u8> {
    let text = time.strftime("%Y%m%d%H%M%SZ").to_string();
    let (tag, text) =
        if *text < *"2050" { (TAG_UTCTIME, &text[2..]) } else { (TAG_GENERALIZEDTIME, &text[..]) };
    construct_der(|it| it.write_tagged_implicit(tag, |it| it.write_bytes(text.as_bytes())))
}
