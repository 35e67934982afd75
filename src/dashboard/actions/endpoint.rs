//! Testing an endpoint.

use crate::Result;
use crate::dashboard::context::PageContext;
use crate::dashboard::response::{Output, done};
use crate::dashboard::words::{self, Tone};

pub(crate) fn test(ctx: &PageContext<'_>) -> Result<Output> {
    let found = ctx.store.test_endpoint(&ctx.store.endpoint(ctx.fields.text("endpoint"))?);
    let (name, took) = (&found.endpoint, words::millis(found.took_ms.unsigned_abs()));
    let (tone, verdict) = match found.failed {
        None => (Tone::Good, format!("{name} works: a test event was {} in {took}.", found.detail)),
        Some(step) => (Tone::Bad, format!("The test of {name} failed ({step}): {}", found.detail)),
    };
    let rules = String::from_iter(found.rules.iter().map(|(setting, given)| format!(" [{setting}: {given}]")));
    Ok(done(tone, verdict + &rules, "endpoints"))
}
