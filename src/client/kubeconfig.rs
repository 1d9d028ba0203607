//! Says what is wrong with a kubeconfig.

use kube::config::KubeconfigError;

/// Parsers quote their input, and this input holds keys.
pub(crate) fn describe_kubeconfig_error(error: &KubeconfigError) -> String {
    match error {
        KubeconfigError::Parse(error) => match error.location() {
            Some(at) => format!("it is malformed at line {}, column {}", at.line(), at.column()),
            None => "it is malformed".into(),
        },
        KubeconfigError::ParseCertificates(_) => "its certificate authority is not valid PEM".into(),
        KubeconfigError::CurrentContextNotSet => "it has no current-context".into(),
        KubeconfigError::ReadConfig(error, _) => error.to_string(),
        other => other.to_string(),
    }
}
