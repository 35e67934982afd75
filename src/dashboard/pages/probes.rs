//! What monitoring asks for.

use http::{Response, StatusCode};

use crate::dashboard::reply::{self, Reply};
use crate::dashboard::visit::Visit;
use crate::{Result, Store};

/// Anyone may ask, as often as they like, so the cause goes only to the debug log.
pub(crate) fn health(store: &Store) -> Response<Vec<u8>> {
    match store.check_health() {
        Ok(()) => reply::plain(StatusCode::OK, "ok"),
        Err(error) => {
            tracing::debug!(error = error.one_line(), "the health check failed");
            reply::plain(StatusCode::SERVICE_UNAVAILABLE, "unhealthy")
        }
    }
}

pub(crate) fn metrics(visit: &Visit<'_>) -> Result<Reply> {
    Ok(Reply::Raw(reply::typed(StatusCode::OK, "text/plain; version=0.0.4; charset=utf-8", visit.store.metrics()?)))
}
