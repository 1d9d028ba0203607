//! A number of pods, or a percentage of them.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde::Deserialize;

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub(crate) struct IntOrPercent(IntOrString);

impl IntOrPercent {
    pub(crate) fn is_percentage(&self) -> bool {
        matches!(self.0, IntOrString::String(_))
    }

    pub(crate) fn rounded_down(&self, total: i64) -> i64 {
        self.hundredths(total) / 100
    }

    pub(crate) fn rounded_up(&self, total: i64) -> i64 {
        self.hundredths(total).saturating_add(99) / 100
    }

    fn hundredths(&self, total: i64) -> i64 {
        match &self.0 {
            IntOrString::Int(pods) => i64::from(*pods) * 100,
            IntOrString::String(share) => {
                // The server lets any number of digits pass, and the cast saturates.
                (share.trim_end_matches('%').parse().unwrap_or(0f64) as i64).saturating_mul(total)
            }
        }
    }
}
