//! The keys of a control plane, laid out as kubeadm does. All are ECDSA P-256, which is quick to make.

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DistinguishedName, DnType, ExtendedKeyUsagePurpose,
    IsCa, KeyPair, KeyUsagePurpose,
};

use super::directory::Directory;
use super::{Credentials, Error, File, User};

pub(super) const FRONT_PROXY_CLIENT: &str = "front-proxy-client";

pub(super) struct Pki {
    pub(super) cluster: Authority,
    /// Apart from the cluster's, or any client certificate could claim any user in a header.
    front_proxy: Authority,
    service_accounts: KeyPair,
}

impl Pki {
    pub(super) fn generate() -> Result<Self, Error> {
        Ok(Self {
            cluster: Authority::generate("kubernetes").map_err(Error::certificate)?,
            front_proxy: Authority::generate("front-proxy-ca").map_err(Error::certificate)?,
            service_accounts: KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)
                .map_err(Error::certificate)?,
        })
    }

    pub(super) fn write(&self, directory: &Directory) -> Result<(), Error> {
        let serving = self.cluster.server()?;
        let proxy_client = self.front_proxy.client(&User::named(FRONT_PROXY_CLIENT))?;
        let files = [
            (File::CaCertificate, self.cluster.certificate()),
            (File::CaKey, self.cluster.0.key().serialize_pem()),
            (File::ServingCertificate, serving.certificate),
            (File::ServingKey, serving.key),
            (File::FrontProxyCaCertificate, self.front_proxy.certificate()),
            (File::FrontProxyClientCertificate, proxy_client.certificate),
            (File::FrontProxyClientKey, proxy_client.key),
            (File::ServiceAccountKey, self.service_accounts.serialize_pem()),
            (File::ServiceAccountPublicKey, self.service_accounts.public_key_pem()),
        ];
        files.iter().try_for_each(|(file, pem)| directory.write(file.name(), pem).map(drop))
    }
}

pub(super) struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    fn generate(name: &str) -> Result<Self, rcgen::Error> {
        let mut params = CertificateParams::default();
        params.distinguished_name = subject(&User::named(name));
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::DigitalSignature];
        CertifiedIssuer::self_signed(params, KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?).map(Self)
    }

    pub(super) fn certificate(&self) -> String {
        self.0.pem()
    }

    pub(super) fn der(&self) -> Vec<u8> {
        self.0.der().to_vec()
    }

    pub(super) fn client(&self, user: &User) -> Result<Credentials, Error> {
        self.issue(user, &[], ExtendedKeyUsagePurpose::ClientAuth).map_err(Error::certificate)
    }

    fn server(&self) -> Result<Credentials, Error> {
        let hosts = ["127.0.0.1", "localhost", "kubernetes.default.svc"];
        self.issue(&User::named("kube-apiserver"), &hosts, ExtendedKeyUsagePurpose::ServerAuth)
            .map_err(Error::certificate)
    }

    fn issue(
        &self,
        user: &User,
        hosts: &[&str],
        purpose: ExtendedKeyUsagePurpose,
    ) -> Result<Credentials, rcgen::Error> {
        let mut params = CertificateParams::new(hosts.iter().map(ToString::to_string).collect::<Vec<_>>())?;
        params.distinguished_name = subject(user);
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![purpose];
        params.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
        Ok(Credentials { certificate: params.signed_by(&key, &self.0)?.pem(), key: key.serialize_pem() })
    }
}

fn subject(user: &User) -> DistinguishedName {
    let mut name = DistinguishedName::new();
    if let Some(group) = &user.group {
        name.push(DnType::OrganizationName, group.as_str());
    }
    name.push(DnType::CommonName, user.name.as_str());
    name
}
