//! A leaf certificate in the form that webpki reads.
//!
//! Go accepts a leaf of version 1, and one that calls itself a CA. `openssl` makes both by default, and webpki refuses
//! both. So webpki gets a copy that differs in just those points, and does all the checking. The issuer's signature is
//! still checked against the original.

use rustls::client::danger::HandshakeSignatureValid;
use rustls::pki_types::{
    AlgorithmIdentifier, CertificateDer, InvalidSignature, SignatureVerificationAlgorithm,
};
use rustls::{CertificateError, DigitallySignedStruct};
use yasna::{ASN1Result, Tag, construct_der, parse_der};

use super::ecdsa::ALGORITHMS;

const VERSION: u8 = 0xa0;
const EXTENSIONS: u8 = 0xa3;
const UNIQUE_IDS: [u8; 2] = [0x81, 0x82];
/// The object identifier 2.5.29.19, in DER.
const BASIC_CONSTRAINTS: [u8; 5] = [6, 3, 0x55, 0x1d, 0x13];

pub(super) struct Leaf {
    pub(super) copy: CertificateDer<'static>,
    /// The part that a signature covers, of the copy and of the original.
    signed: [Vec<u8>; 2],
}

impl Leaf {
    pub(super) fn new(der: &[u8]) -> Result<Self, CertificateError> {
        let malformed = |_| CertificateError::BadEncoding;
        let mut parts = items(der).map_err(malformed)?;
        let original = parts.first().ok_or(CertificateError::BadEncoding)?.clone();
        parts[0] = rewrite(&original).map_err(malformed)?;
        Ok(Self { copy: sequence(&parts).into(), signed: [parts.swap_remove(0), original] })
    }

    /// Algorithms that, asked about the copy, check the original.
    pub(super) fn algorithms(&self) -> Vec<OfOriginal<'_>> {
        ALGORITHMS
            .all
            .iter()
            .map(|algorithm| OfOriginal { algorithm: *algorithm, signed: &self.signed })
            .collect()
    }
}

fn rewrite(signed: &[u8]) -> ASN1Result<Vec<u8>> {
    let version = |number| construct_der(|it| it.write_tagged(Tag::context(0), |it| it.write_u8(number)));
    let (mut fields, given) = (vec![version(2)], items(signed)?);
    let is_current = given.first() == fields.first();
    for field in given {
        match field[0] {
            // An unknown version stays, for webpki to refuse.
            VERSION if (0..=2).any(|number| field == version(number)) => {}
            tag if UNIQUE_IDS.contains(&tag) => {}
            // Go reads none in the earlier versions.
            EXTENSIONS if !is_current => {}
            EXTENSIONS => {
                let all = parse_der(&field, |it| it.read_tagged(Tag::context(3), |it| it.read_der()))?;
                let mut kept = items(&all)?;
                kept.retain(|it| {
                    !items(it).is_ok_and(|parts| parts.first().is_some_and(|id| *id == BASIC_CONSTRAINTS))
                });
                let tagged = || {
                    construct_der(|it| it.write_tagged(Tag::context(3), |it| it.write_der(&sequence(&kept))))
                };
                fields.extend((!kept.is_empty()).then(tagged));
            }
            _ => fields.push(field),
        }
    }
    Ok(sequence(&fields))
}

fn items(sequence: &[u8]) -> ASN1Result<Vec<Vec<u8>>> {
    parse_der(sequence, |it| it.collect_sequence_of(|it| it.read_der()))
}

fn sequence(items: &[Vec<u8>]) -> Vec<u8> {
    construct_der(|it| it.write_sequence(|it| items.iter().for_each(|item| it.next().write_der(item))))
}

#[derive(Debug)]
pub(super) struct OfOriginal<'a> {
    algorithm: &'static dyn SignatureVerificationAlgorithm,
    signed: &'a [Vec<u8>; 2],
}

impl SignatureVerificationAlgorithm for OfOriginal<'_> {
    fn verify_signature(&self, key: &[u8], message: &[u8], signature: &[u8]) -> Result<(), InvalidSignature> {
        let [copy, original] = self.signed;
        self.algorithm.verify_signature(key, if message == copy { original } else { message }, signature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        self.algorithm.public_key_alg_id()
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        self.algorithm.signature_alg_id()
    }
}

type Verdict = Result<HandshakeSignatureValid, rustls::Error>;

/// Whether the peer holds the key of `leaf`.
pub fn verify_tls12_signature(message: &[u8], leaf: &[u8], signature: &DigitallySignedStruct) -> Verdict {
    rustls::crypto::verify_tls12_signature(message, &Leaf::new(leaf)?.copy, signature, &ALGORITHMS)
}

pub fn verify_tls13_signature(message: &[u8], leaf: &[u8], signature: &DigitallySignedStruct) -> Verdict {
    rustls::crypto::verify_tls13_signature(message, &Leaf::new(leaf)?.copy, signature, &ALGORITHMS)
}
