//! How often a unit may be repaired. Pure.

use std::time::Instant;

use crate::config::Repair;

/// When the repairs within the window began.
#[derive(Default)]
pub(super) struct RepairBudget(Vec<Instant>);

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Permit {
    Now,
    Later,
    Spent,
}

impl RepairBudget {
    pub(super) fn permit(&mut self, rules: &Repair, now: Instant) -> Permit {
        self.0.retain(|time| now.duration_since(*time) < rules.window);
        let doublings = self.0.len().saturating_sub(1) as u32;
        let backoff = rules.backoff.saturating_mul(2_u32.saturating_pow(doublings));
        match self.0.last() {
            _ if self.0.len() >= rules.budget.into() => Permit::Spent,
            Some(last) if now.duration_since(*last) < backoff => Permit::Later,
            _ => Permit::Now,
        }
    }

    pub(super) fn spend(&mut self, now: Instant) {
        self.0.push(now);
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn repairs_back_off_run_out_and_come_back_with_the_window() {
        let (rules, start) = (Repair { budget: 3, ..Repair::default() }, Instant::now());
        let mut budget = RepairBudget::default();
        let steps = [
            (0, Permit::Now),
            (29, Permit::Later),
            (30, Permit::Now),
            (89, Permit::Later),
            (90, Permit::Now),
            (3599, Permit::Spent),
            (3600, Permit::Now),
        ];
        for (seconds, expected) in steps {
            let now = start + Duration::from_secs(seconds);
            assert_eq!(budget.permit(&rules, now), expected, "at {seconds} s");
            if expected == Permit::Now {
                budget.spend(now);
            }
        }
    }

    #[test]
    fn a_budget_of_zero_only_watches() {
        let rules = Repair { budget: 0, ..Repair::default() };
        assert_eq!(RepairBudget::default().permit(&rules, Instant::now()), Permit::Spent);
    }
}
