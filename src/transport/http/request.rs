//! A request's method, URL and headers.

use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{Method, Request};

use super::path::UrlTemplate;
use crate::outbox::endpoint::HttpSettings;
use crate::text::excerpt;
use crate::transport::Delivery;
use crate::transport::headers::Headers;
use crate::transport::url::Url;
use crate::{Error, Result};

pub(super) struct RequestTemplate {
    method: Method,
    target: UrlTemplate,
    pub(super) headers: Headers,
}

impl RequestTemplate {
    pub(super) fn new(url: &Url, endpoint: &str, own: &HttpSettings) -> Result<Self> {
        let headers = Headers::new(endpoint, &own.message)?;
        if headers.extra.contains_key(AUTHORIZATION) && (own.server.auth.is_some() || url.login.is_some()) {
            return Err(Error::invalid("headers sets Authorization, and so does auth or the URL", "keep one of them"));
        }
        Ok(Self { method: method(own.method.as_deref().unwrap_or("POST"))?, target: UrlTemplate::new(url)?, headers })
    }

    /// The error is a reason for quarantine.
    pub(super) fn request<'a>(&self, delivery: &'a Delivery) -> Result<Request<&'a [u8]>, String> {
        let mut request = Request::new(delivery.body.as_slice());
        *request.method_mut() = self.method.clone();
        *request.uri_mut() = self.target.uri(delivery)?;
        *request.headers_mut() = self.headers.of(delivery)?;
        if self.method == Method::GET {
            *request.body_mut() = &[];
            request.headers_mut().remove(CONTENT_TYPE);
        }
        Ok(request)
    }
}

fn method(name: &str) -> Result<Method> {
    let known = [Method::POST, Method::PUT, Method::PATCH, Method::DELETE, Method::GET];
    known.into_iter().find(|method| method.as_str().eq_ignore_ascii_case(name.trim())).ok_or_else(|| {
        Error::invalid(
            format!("method {:?} is unknown", excerpt(name.as_bytes())),
            "use POST, PUT, PATCH, DELETE or GET",
        )
    })
}
