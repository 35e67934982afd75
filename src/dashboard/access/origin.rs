//! What a browser says about the page that a request came from.

use crate::dashboard::visit::Asked;

/// Another port of this host counts as another site, though it is sent our cookie. A program sends neither header.
pub(crate) fn is_cross_site(asked: &Asked<'_>) -> bool {
    if let Some(site) = asked.header("sec-fetch-site") {
        return !matches!(site, "same-origin" | "none");
    }
    // Browsers send only this one to a plain HTTP address that is not loopback.
    asked.header("origin").is_some_and(|origin| {
        let host = asked.header("host").or(asked.uri.authority().map(|authority| authority.as_str()));
        origin.split_once("://").is_none_or(|(_, from)| Some(from) != host)
    })
}

/// Whether the browser speaks HTTPS, to us or to a proxy.
pub(super) fn is_https(asked: &Asked<'_>) -> bool {
    [asked.uri.scheme_str(), asked.header("x-forwarded-proto"), asked.header("origin")]
        .into_iter()
        .flatten()
        .any(|scheme| scheme.starts_with("https"))
}
