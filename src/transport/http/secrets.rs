//! Some APIs quote the key that they refuse, and the start of a failure's answer is kept in the file.

use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Request, Response};

use crate::secret::MASK;
use crate::transport::url::Url;

/// What may be a key in an endpoint's headers and URL.
pub(super) struct Secrets(Vec<String>);

impl Secrets {
    pub(super) fn new(url: &Url, headers: &HeaderMap) -> Self {
        let in_headers = headers.iter().filter(|(name, _)| ![ACCEPT, CONTENT_TYPE].contains(name));
        let in_url = url.rest.split(['/', '?', '&', '=']).filter(|part| part.contains(|c: char| c.is_ascii_digit()));
        Self(in_headers.filter_map(|(_, value)| last_word(value)).chain(in_url).map(Into::into).collect())
    }

    /// A success may be kept as a reply, so only the token is masked there: the rest may be no secret at all.
    pub(super) fn hide(
        &self,
        mut answer: Response<Vec<u8>>,
        request: &Request<&[u8]>,
        is_failure: impl Fn(&Response<Vec<u8>>) -> bool,
    ) -> Response<Vec<u8>> {
        let token = request.headers().get(AUTHORIZATION).and_then(last_word);
        // A short one would match by chance.
        for secret in token.into_iter().chain(self.0.iter().map(String::as_str)).filter(|it| it.len() >= 12) {
            let text = String::from_utf8_lossy(answer.body());
            if text.contains(secret) && (Some(secret) == token || is_failure(&answer)) {
                *answer.body_mut() = text.replace(secret, MASK).into_bytes();
            }
        }
        answer
    }
}

fn last_word(value: &HeaderValue) -> Option<&str> {
    value.to_str().ok()?.rsplit(' ').next()
}
