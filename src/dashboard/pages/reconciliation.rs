//! What the checks found at their last run.

use askama::Template;

use crate::Result;
use crate::dashboard::reply::{Page, Reply};
use crate::dashboard::visit::Visit;
use crate::dashboard::words;
use crate::limits::dashboard::FINDINGS;
use crate::ops::CheckReport;

#[derive(Template)]
#[template(path = "reconciliation.html")]
struct Reconciliation<'a> {
    visit: &'a Visit<'a>,
    checks: Vec<CheckReport>,
}

pub(crate) fn show(visit: &Visit<'_>) -> Result<Reply> {
    let mut checks = visit.store.check_reports()?;
    checks.sort_by_key(|check| check.failing_since.is_none());
    checks.iter_mut().for_each(|check| check.findings.truncate(FINDINGS));
    Ok(Page::new("Reconciliation", &Reconciliation { visit, checks })?.into())
}
