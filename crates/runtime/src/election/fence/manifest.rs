//! The objects that install the fence for one Lease and one identity.

use std::fmt;

use serde_json::json;

use crate::cache::Key;
use crate::client::{ACCOUNT_NAMESPACE, HOLDER_EXTRA, LEASE_EXTRA, Principal, TERM_EXTRA};
use crate::election::Election;

const DENIAL: &str =
    "the term of this write is over: the Lease has been released or has passed to another holder";
/// Most of a quiet cluster's writes are renewals of Leases. The built-in controllers bind no pod and renew no Lease
/// under a stamp, but an operator or a guarded scheduler may.
const NOT_THE_CONTROLLERS_WRITES: &str = r#"
    # The controllers neither renew Leases nor bind pods, so the server is spared the policy for those.
    excludeResourceRules:
      - apiGroups: [coordination.k8s.io]
        apiVersions: ["*"]
        operations: [UPDATE]
        resources: [leases]
      - apiGroups: [""]
        apiVersions: ["*"]
        operations: [CREATE]
        resources: [pods/binding]"#;
const LONGEST_NAME: usize = 253;

/// The YAML that installs the fence: an admission policy, its binding, and the right to stamp writes.
///
/// A stamp is an impersonation of oneself, so the roles give the identity no power that it lacked.
///
/// ```
/// use regent_runtime::{Election, FenceManifest};
///
/// let election = Election::new("operators", "greeter");
/// let yaml = FenceManifest::new(&election, "system:serviceaccount:operators:greeter").to_string();
/// assert!(yaml.contains("kind: ValidatingAdmissionPolicy"));
/// ```
#[derive(Clone, Debug)]
pub struct FenceManifest {
    lease: Key,
    identity: Principal,
    accounts: Vec<&'static str>,
    other_accounts: Vec<Key>,
}

impl FenceManifest {
    /// For replicas that compete in `election` as `username`, which is what `kubectl auth whoami` shows.
    pub fn new(election: &Election, username: &str) -> Self {
        Self {
            lease: election.lease.clone(),
            identity: Principal::new(username.into(), Vec::new()),
            accounts: Vec::new(),
            other_accounts: Vec::new(),
        }
    }

    /// Names the groups that the identity is in. A ServiceAccount's own and `system:authenticated` may be left
    /// out. It must really be in each: the manifest lets it act as a member.
    #[must_use]
    pub fn groups(self, groups: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let identity = Principal::new(self.identity.username, groups.into_iter().map(Into::into).collect());
        Self { identity, ..self }
    }

    /// Adds the controllers' accounts. Only for an identity that may already create their tokens.
    pub(crate) fn service_accounts(self, accounts: Vec<&'static str>) -> Self {
        Self { accounts, ..self }
    }

    /// The same, for the accounts of a guarded program.
    pub(crate) fn other_accounts(self, other_accounts: Vec<Key>) -> Self {
        Self { other_accounts, ..self }
    }

    /// The shell command that installs it.
    pub(crate) fn command(&self) -> String {
        self.command_with(&format!(" --use-service-account-credentials={}", !self.accounts.is_empty()))
    }

    pub(super) fn command_with(&self, accounts: &str) -> String {
        let Principal { username, groups } = &self.identity;
        let flag =
            |name: &str, value: &str| format!(" --{name}={}", shlex::try_quote(value).unwrap_or_default());
        let groups = String::from_iter(groups.iter().map(|group| flag("group", group)));
        format!(
            "regent fence manifest{}{}{groups}{accounts} | kubectl apply -f -",
            flag("lease", &self.lease.to_string()),
            flag("user", username),
        )
    }

    fn write_policy(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = quoted(&policy_name(&self.lease));
        let (lease_namespace, lease_name) = (quoted(&self.lease.namespace), quoted(&self.lease.name));
        let lease = quoted(&self.lease.to_string());
        let exclusions = if self.accounts.is_empty() { "" } else { NOT_THE_CONTROLLERS_WRITES };
        write!(
            f,
            "\
# Once installed, keep the policy and its binding. If the last pair that takes a Lease is broken up, a new one
# protects nothing until the API server restarts. To turn the fence off, delete the roles instead.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {name}
spec:
  # With Fail here and Deny in the binding, a missing Lease would refuse every write in the cluster.
  failurePolicy: Ignore
  paramKind:
    apiVersion: coordination.k8s.io/v1
    kind: Lease
  matchConstraints:
    resourceRules:
      - apiGroups: [\"*\"]
        apiVersions: [\"*\"]
        operations: [CREATE, UPDATE, DELETE]
        resources: [\"*/*\"]{exclusions}
  # The whole test is here, because the server copies the object for each stage of a policy that it reaches.
  # A server whose copy of the Lease is older than the term cannot judge it, and must not refuse it.
  matchConditions:
    - name: stamped-with-a-past-term
      expression: >-
        has(request.userInfo.extra) && '{LEASE_EXTRA}' in request.userInfo.extra &&
        request.userInfo.extra['{LEASE_EXTRA}'] == [{lease}] &&
        !(has(params.spec.holderIdentity) &&
        params.spec.holderIdentity == request.userInfo.extra['{HOLDER_EXTRA}'][0]) &&
        int(params.metadata.resourceVersion) >= int(request.userInfo.extra['{TERM_EXTRA}'][0])
  validations:
    - expression: \"false\"
      reason: Forbidden
      message: \"{DENIAL}\"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {name}
spec:
  policyName: {name}
  validationActions: [Deny]
  paramRef:
    namespace: {lease_namespace}
    name: {lease_name}
    parameterNotFoundAction: Allow
"
        )
    }

    /// A role that allows impersonating these names, and its binding. No names at all means any name.
    fn write_role(
        &self,
        f: &mut fmt::Formatter<'_>,
        namespace: Option<&str>,
        rules: &[(&str, String, Vec<&str>)],
    ) -> fmt::Result {
        let kind = if namespace.is_some() { "Role" } else { "ClusterRole" };
        let name = quoted(&policy_name(&self.lease));
        let place =
            namespace.map(|namespace| format!("\n  namespace: {}", quoted(namespace))).unwrap_or_default();
        let head = |kind: &str| {
            format!(
                "---\napiVersion: rbac.authorization.k8s.io/v1\nkind: {kind}\nmetadata:\n  name: {name}{place}"
            )
        };
        writeln!(f, "{}\nrules:", head(kind))?;
        for (group, resource, names) in rules {
            writeln!(
                f,
                "  - verbs: [impersonate]\n    apiGroups: [{}]\n    resources: [{resource}]",
                quoted(group)
            )?;
            if !names.is_empty() {
                writeln!(f, "    resourceNames:")?;
                names.iter().try_for_each(|name| writeln!(f, "      - {}", quoted(name)))?;
            }
        }
        writeln!(f, "{}", head(&format!("{kind}Binding")))?;
        writeln!(
            f,
            "roleRef:\n  apiGroup: rbac.authorization.k8s.io\n  kind: {kind}\n  name: {name}\nsubjects:"
        )?;
        match self.identity.service_account() {
            Some((namespace, name)) => {
                writeln!(
                    f,
                    "  - kind: ServiceAccount\n    namespace: {}\n    name: {}",
                    quoted(namespace),
                    quoted(name)
                )
            }
            None => writeln!(f, "  - kind: User\n    name: {}", quoted(&self.identity.username)),
        }
    }
}

impl fmt::Display for FenceManifest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write_policy(f)?;
        let lease = self.lease.to_string();
        let extra = |name, values| ("authentication.k8s.io", format!("userextras/{name}"), values);
        let mut rules =
            vec![extra(LEASE_EXTRA, vec![&*lease]), extra(HOLDER_EXTRA, vec![]), extra(TERM_EXTRA, vec![])];
        let mut accounts = std::collections::BTreeMap::<&str, Vec<&str>>::new();
        self.accounts.iter().for_each(|name| accounts.entry(ACCOUNT_NAMESPACE).or_default().push(name));
        self.other_accounts
            .iter()
            .for_each(|key| accounts.entry(&key.namespace).or_default().push(&key.name));
        match self.identity.service_account() {
            Some((namespace, name)) => accounts.entry(namespace).or_default().push(name),
            None => rules.push(("", "users".into(), vec![&self.identity.username])),
        }
        if !self.identity.groups.is_empty() {
            rules.push(("", "groups".into(), self.identity.groups.iter().map(String::as_str).collect()));
        }
        self.write_role(f, None, &rules)?;
        let mut accounts = accounts.into_iter();
        accounts.try_for_each(|(namespace, names)| {
            self.write_role(f, Some(namespace), &[("", "serviceaccounts".into(), names)])
        })
    }
}

/// JSON's strings are also YAML's and CEL's, and stay on one line.
fn quoted(text: &str) -> String {
    json!(text).to_string()
}

/// A Namespace's name has no dot, so no two Leases share this.
fn policy_name(lease: &Key) -> String {
    let name = format!("regent-fence.{}.{}", lease.namespace, lease.name);
    if name.len() <= LONGEST_NAME {
        return name;
    }
    let sum = ring::digest::digest(&ring::digest::SHA256, name.as_bytes());
    let suffix: String = sum.as_ref()[..8].iter().map(|byte| format!("{byte:02x}")).collect();
    format!("{}{suffix}", &name[..name.floor_char_boundary(LONGEST_NAME - suffix.len())])
}

/// The cause that the API server gives when this Lease's policy refuses a write. Installed policies outlive
/// releases, so these words and the names in them must stay.
pub(in crate::election) fn refusal(lease: &Key) -> String {
    let name = policy_name(lease);
    format!("ValidatingAdmissionPolicy '{name}' with binding '{name}' denied request: {DENIAL}")
}
