//! What a request asks for, and whether a signer may grant it.
//!
//! A certificate is built from [`Request`] alone, so nothing that was not checked here can reach one.

/// The attributes of a subject that are kept, by the last number of their OID 2.5.4.N, in the order of a certificate.
/// Any other might carry an identity, such as a UID, that no approver has seen.
pub(super) const ATTRIBUTES: [u8; 9] = [6, 8, 7, 9, 17, ORGANIZATION, 11, COMMON_NAME, SERIAL_NUMBER];
const ORGANIZATION: u8 = 10;
pub(super) const COMMON_NAME: u8 = 3;
pub(super) const SERIAL_NUMBER: u8 = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Signer {
    KubeletClient,
    KubeletServing,
    ApiServerClient,
    Legacy,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Refusal {
    #[error("the request must be a single PEM block of PKCS #10 in strict DER, with a subject in UTF-8")]
    Malformed,
    #[error("the subject must be O=system:nodes and CN=system:node:NAME")]
    NotANode,
    #[error("this signer needs {0}")]
    Names(&'static str),
    #[error("the usage {0:?} is missing")]
    MissingUsage(&'static str),
    #[error("this signer does not grant the usage {0:?}")]
    ForbiddenUsage(String),
}

#[derive(Debug)]
pub(super) struct Request {
    pub(super) subject: Vec<(u8, String)>,
    pub(super) names: Vec<(NameKind, Vec<u8>)>,
    /// A SubjectPublicKeyInfo. The API server has checked that the request was signed with it.
    pub(super) key: Vec<u8>,
}

/// With its tag in a certificate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum NameKind {
    Email = 1,
    Dns = 2,
    Uri = 6,
    Ip = 7,
}

impl Request {
    pub(super) fn parse(pem: &[u8]) -> Result<Self, Refusal> {
        super::pkcs10::read(pem).ok_or(Refusal::Malformed)
    }

    pub(super) fn values(&self, attribute: u8) -> Vec<&str> {
        self.subject.iter().filter(|(number, _)| *number == attribute).map(|(_, text)| &**text).collect()
    }

    pub(super) fn common_name(&self) -> &str {
        self.values(COMMON_NAME).pop().unwrap_or_default()
    }
}

impl Signer {
    pub(crate) const ALL: [Self; 4] =
        [Self::KubeletClient, Self::KubeletServing, Self::ApiServerClient, Self::Legacy];

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::KubeletClient => "kubernetes.io/kube-apiserver-client-kubelet",
            Self::KubeletServing => "kubernetes.io/kubelet-serving",
            Self::ApiServerClient => "kubernetes.io/kube-apiserver-client",
            Self::Legacy => "kubernetes.io/legacy-unknown",
        }
    }

    pub(super) fn check(self, request: &Request, usages: &[String]) -> Result<(), Refusal> {
        let required: &[_] = match self {
            Self::KubeletClient => &["digital signature", "client auth"],
            Self::KubeletServing => &["digital signature", "server auth"],
            Self::ApiServerClient => &["client auth"],
            Self::Legacy => return Ok(()),
        };
        let is_node = request.values(ORGANIZATION) == ["system:nodes"]
            && request.common_name().starts_with("system:node:");
        let are_hosts = request.names.iter().all(|(kind, _)| matches!(kind, NameKind::Dns | NameKind::Ip));
        match self {
            Self::KubeletClient | Self::KubeletServing if !is_node => return Err(Refusal::NotANode),
            Self::KubeletClient if !request.names.is_empty() => {
                return Err(Refusal::Names("no alternative name"));
            }
            Self::KubeletServing if request.names.is_empty() || !are_hosts => {
                return Err(Refusal::Names("DNS names or IP addresses, and no other alternative name"));
            }
            _ => {}
        }
        if let Some(missing) = required.iter().find(|it| !usages.iter().any(|usage| usage == **it)) {
            return Err(Refusal::MissingUsage(missing));
        }
        let is_allowed = |usage: &str| {
            required.contains(&usage) || ["digital signature", "key encipherment"].contains(&usage)
        };
        usages
            .iter()
            .find(|usage| !is_allowed(usage))
            .map_or(Ok(()), |usage| Err(Refusal::ForbiddenUsage(usage.clone())))
    }
}
