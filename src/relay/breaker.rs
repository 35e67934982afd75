//! Tells an outage from bad events, by what has failed since the endpoint's last success. It does no I/O.
//!
//! A few failures in a row put the endpoint in doubt. Only a success can settle that, so an endpoint that answers gets
//! a budget of requests in which to find one, and after that only probes. All of the state is in [`Health`], which the
//! file keeps, so a restart neither forgets a doubt nor refills a budget.

use std::time::Duration;

use crate::clock::{self, Millis};
use crate::limits;
use crate::outbox::endpoint::Settings;
use crate::probe::planted_bug;
use crate::tables::attempts::Blame;
use crate::tables::deliveries::Progress;
use crate::tables::leases::Health;
use crate::transport::attempt::Attempt;

#[derive(Default)]
pub(crate) struct Breaker {
    pub(crate) health: Health,
}

/// What may leave without waiting for its turn as a probe.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Allowed {
    All,
    Untried,
    Nothing,
}

impl Allowed {
    pub(crate) fn covers(self, is_retry: bool) -> bool {
        self == Self::All || self == Self::Untried && !is_retry
    }
}

impl Breaker {
    pub(crate) fn is_in_doubt(&self) -> bool {
        self.health.away_since.is_some() || self.failed() >= limits::FAILURES_UNTIL_DOUBT
    }

    fn failed(&self) -> u32 {
        self.health.failed_untried.saturating_add(self.health.failed_retries)
    }

    pub(crate) fn allowed(&self) -> Allowed {
        planted_bug!(NoBudget => if self.is_in_doubt() { return Allowed::Nothing });
        planted_bug!(EndlessBudget => return Allowed::All);
        match &self.health {
            _ if !self.is_in_doubt() => Allowed::All,
            health if health.is_silent || health.failed_untried >= limits::UNTRIED_BUDGET => Allowed::Nothing,
            health if health.failed_retries >= limits::RETRY_BUDGET => Allowed::Untried,
            _ => Allowed::All,
        }
    }

    /// The wait before the next probe. A receiver that answers may only be refusing the events it was given.
    pub(crate) fn probe_wait(&self) -> Duration {
        let wait = backoff(self.health.probes);
        if self.health.is_silent { wait } else { wait.min(limits::LONGEST_ANSWERED_PROBE_WAIT) }
    }

    /// A number that moves on with each success and each different event that fails, for choices that take turns.
    pub(crate) fn turn(&self) -> u64 {
        // The factor is odd, and larger than both budgets, so that the turns after one success are new ones.
        self.health.accepted.unsigned_abs().wrapping_mul(1001).wrapping_add(self.failed().into())
    }

    /// Returns whether this success ends a doubt.
    pub(crate) fn accept(&mut self, now: Millis, events: usize) -> bool {
        let was_in_doubt = self.is_in_doubt();
        self.health =
            Health { accepted: self.health.accepted + events as i64, accepted_at: Some(now), ..Health::default() };
        was_in_doubt
    }

    /// Takes note of a failure, here and in the event's progress. Returns whether it spends one of the event's attempts.
    pub(crate) fn fail(
        &mut self,
        progress: &mut Progress,
        is_retry: bool,
        attempt: &Attempt,
        settings: &Settings,
    ) -> bool {
        let (was_in_doubt, now) = (self.is_in_doubt(), attempt.at + attempt.took);
        let mark = progress.accepted_mark.replace(self.health.accepted);
        let others_accepted = mark.is_some_and(|mark| mark < self.health.accepted);
        progress.suspect |= others_accepted;
        let is_recent = |at: Millis| (now - at).abs() <= clock::millis(limits::SUCCESS_COUNTS_FOR);
        let works_for_others = others_accepted && self.health.accepted_at.is_some_and(is_recent);
        planted_bug!(SuspectsNeverCount => if progress.suspect { return attempt.blame == Blame::LikelyEvent });

        self.count(is_retry, mark == Some(self.health.accepted));
        // A transport's own timer can end a little before ours.
        let has_hung = clock::duration(attempt.took) >= settings.timeout().mul_f64(0.9);
        let is_unreachable = attempt.blame == Blame::Endpoint && attempt.status.is_none();
        if is_unreachable || !(has_hung && progress.suspect) {
            self.health.is_silent = is_unreachable || has_hung;
        }
        self.health.last_error = Some(attempt.cause());
        if self.is_in_doubt() && !progress.suspect {
            // Events that are known to fail are no reason to tell a person that the endpoint is away.
            self.health.away_since.get_or_insert(now);
        }
        if was_in_doubt && !progress.suspect && settings.drops_repeats() {
            // Nothing has been accepted since its first failure, so all that it has spent was spent in this outage.
            // At other receivers nothing is given back, since the count is all that bounds the copies.
            progress.spent = 0;
        }
        match attempt.blame {
            Blame::LikelyEvent => works_for_others || !was_in_doubt,
            Blame::Unknown if works_for_others || !settings.drops_repeats() => true,
            // A gateway answers 502 for as long as the receiver behind it is down.
            Blame::Unknown => !was_in_doubt && attempt.status != Some(502) && progress.unspent >= limits::FREE_UNKNOWNS,
            _ => false,
        }
    }

    /// `is_repeat` says that this event has failed before since the last success.
    fn count(&mut self, is_retry: bool, is_repeat: bool) {
        let is_in_doubt = self.is_in_doubt();
        let Health { failed_untried, failed_retries, .. } = &mut self.health;
        match (is_retry, is_repeat) {
            (_, true) if !is_in_doubt => {}
            (false, _) => *failed_untried = failed_untried.saturating_add(1),
            (true, false) => *failed_retries = failed_retries.saturating_add(1),
            // Retries go in the order in which they came due, so each has had its turn.
            (true, true) => *failed_retries = limits::RETRY_BUDGET.max(*failed_retries),
        }
    }
}

/// The wait after some failures in a row that used no step of the retry schedule: 1 s, doubling to a minute.
pub(crate) fn backoff(earlier_failures: u32) -> Duration {
    limits::FIRST_BACKOFF.saturating_mul(1 << earlier_failures.min(16)).min(limits::LONGEST_BACKOFF)
}
