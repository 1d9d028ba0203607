use rcgen::ExtendedKeyUsagePurpose::{Any, ClientAuth, ServerAuth};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, GeneralSubtree, IsCa, Issuer, KeyPair, KeyUsagePurpose,
    NameConstraints, date_time_ymd,
};
use rustls::pki_types::{ServerName, UnixTime};

use super::authority::Distrust::{self, *};
use super::*;

type Change = fn(&mut CertificateParams);

/// A root, an intermediate and a leaf for `api.example`, each signed by the one before.
fn chain(changes: [Change; 3]) -> Vec<CertificateDer<'static>> {
    let (mut chain, mut issuer) = (Vec::new(), None);
    for (depth, change) in changes.into_iter().enumerate() {
        let (mut params, key) =
            (CertificateParams::new(["api.example".into()]).unwrap(), KeyPair::generate().unwrap());
        params.distinguished_name.push(DnType::CommonName, depth.to_string());
        params.is_ca = if depth < 2 { IsCa::Ca(BasicConstraints::Unconstrained) } else { IsCa::NoCa };
        change(&mut params);
        let made =
            issuer.as_ref().map_or_else(|| params.self_signed(&key), |issuer| params.signed_by(&key, issuer));
        chain.push(made.unwrap().der().clone());
        issuer = Some(Issuer::new(params, key));
    }
    chain
}

fn verify(root: &CertificateDer<'static>, chain: &[CertificateDer<'_>]) -> Result<(), Distrust> {
    let name = ServerName::try_from("api.example").unwrap();
    Authorities(vec![root.clone()]).verify(&chain[2], &chain[1..2], Purpose::Server(&name), UnixTime::now())
}

fn permit(params: &mut CertificateParams, domain: &str) {
    let permitted_subtrees = vec![GeneralSubtree::DnsName(domain.into())];
    params.name_constraints = Some(NameConstraints { permitted_subtrees, excluded_subtrees: Vec::new() });
}

const PLAIN: Change = |_| {};
const EXPIRED: Change = |it| it.not_after = date_time_ymd(2001, 1, 1);
const FOR_CLIENTS: Change = |it| it.extended_key_usages = vec![ClientAuth];

#[test]
fn a_chain_is_judged_as_go_judges_it() {
    let any: Change = |it| it.extended_key_usages = vec![Any];
    let no_ca: Change = |it| it.is_ca = IsCa::ExplicitNoCa;
    let cannot_sign: Change = |it| it.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    let [within, outside]: [Change; 2] = [|it| permit(it, "example"), |it| permit(it, "other")];
    let authority: Change = |it| it.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let cases: [([Change; 3], _); 19] = [
        ([within, within, PLAIN], Ok(())),
        ([outside, PLAIN, PLAIN], Err(NoAuthority)),
        ([PLAIN, outside, PLAIN], Err(NoAuthority)),
        ([PLAIN, outside, authority], Err(NoAuthority)),
        ([PLAIN; 3], Ok(())),
        ([any; 3], Ok(())),
        ([PLAIN, PLAIN, |it| it.extended_key_usages = vec![ClientAuth, ServerAuth]], Ok(())),
        ([PLAIN, PLAIN, authority], Ok(())),
        ([EXPIRED, PLAIN, PLAIN], Err(OutOfDate)),
        ([PLAIN, EXPIRED, PLAIN], Err(OutOfDate)),
        ([PLAIN, PLAIN, EXPIRED], Err(OutOfDate)),
        ([FOR_CLIENTS, PLAIN, PLAIN], Err(WrongUsage)),
        ([PLAIN, FOR_CLIENTS, PLAIN], Err(WrongUsage)),
        ([PLAIN, PLAIN, FOR_CLIENTS], Err(WrongUsage)),
        ([no_ca, PLAIN, PLAIN], Err(NoAuthority)),
        ([PLAIN, no_ca, PLAIN], Err(NoAuthority)),
        ([PLAIN, cannot_sign, PLAIN], Err(NoAuthority)),
        ([|it| it.is_ca = IsCa::Ca(BasicConstraints::Constrained(0)), PLAIN, PLAIN], Err(NoAuthority)),
        ([PLAIN, PLAIN, |it| it.subject_alt_names.clear()], Err(WrongName("api.example".into()))),
    ];
    for (number, (changes, expected)) in cases.into_iter().enumerate() {
        let chain = chain(changes);
        assert_eq!(verify(&chain[0], &chain), expected, "case {number}");
    }
}

#[test]
fn a_pinned_leaf_needs_no_issuer_but_all_else() {
    for (change, expected) in [(PLAIN, Ok(())), (EXPIRED, Err(OutOfDate)), (FOR_CLIENTS, Err(WrongUsage))] {
        let chain = chain([PLAIN, PLAIN, change]);
        assert_eq!(verify(&chain[2], &chain), expected);
    }
}

#[test]
fn a_namesake_of_the_authority_vouches_for_nothing() {
    let [ours, theirs] = [(); 2].map(|()| chain([PLAIN; 3]));
    assert_eq!(verify(&ours[0], &theirs), Err(UnknownAuthority));
}

#[test]
fn no_byte_of_a_leaf_can_be_changed_not_even_one_that_the_copy_lacks() {
    let mut chain = chain([PLAIN, PLAIN, |it| it.is_ca = IsCa::Ca(BasicConstraints::Constrained(3))]);
    let leaf = chain[2].to_vec();
    for index in 0..leaf.len() {
        let mut changed = leaf.clone();
        changed[index] ^= 1;
        chain[2] = changed.into();
        assert!(verify(&chain[0], &chain).is_err(), "byte {index}");
    }
}
