//! Requests signed as a provider would sign them.

use std::time::SystemTime;

use http::header::CONTENT_TYPE;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request};

use super::settings::Source;
use super::verifier::Verifier;
use crate::random::Random;
use crate::signing::location::{Location, header_name};
use crate::{Error, Result, clock};

/// Builds the request that a source's provider would send, to try a receiver without the provider.
///
/// ```
/// use sealpost::{SampleRequest, Source};
///
/// let github = Source::github("github", "test_secret");
/// let request = SampleRequest::new(&github, r#"{"action":"opened"}"#).event_type("issues").sign()?;
/// assert_eq!(request.uri(), "/hooks/github");
/// assert_eq!(request.headers()["x-github-event"], "issues");
/// # Ok::<(), sealpost::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct SampleRequest {
    source: Source,
    body: Vec<u8>,
    id: Option<String>,
    event_type: Option<String>,
    headers: Vec<(String, String)>,
    time: Option<SystemTime>,
}

impl SampleRequest {
    /// A request with this body, which is sent unchanged unless the provider puts its signatures there, as Adyen does.
    pub fn new(source: &Source, body: impl Into<Vec<u8>>) -> Self {
        Self { source: source.clone(), body: body.into(), id: None, event_type: None, headers: Vec::new(), time: None }
    }

    /// The id, for a provider that sends it in a header. The default is a new one.
    pub fn id(mut self, id: impl Into<String>) -> Self {
        self.id = Some(id.into());
        self
    }

    /// The type, which a provider that sends it in a header needs.
    pub fn event_type(mut self, event_type: impl Into<String>) -> Self {
        self.event_type = Some(event_type.into());
        self
    }

    /// Adds or replaces a header. `Content-Type` is `application/json` unless set.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.push((name.into(), value.into()));
        self
    }

    /// The time of signing. The default is now.
    pub fn at(mut self, time: SystemTime) -> Self {
        self.time = Some(time);
        self
    }

    pub(crate) fn or_at(mut self, time: SystemTime) -> Self {
        self.time.get_or_insert(time);
        self
    }

    /// A POST to `/hooks/<source>`, signed with the source's first secret.
    ///
    /// An id or type that the provider carries in the body is not written there: it must agree with the body's.
    ///
    /// # Errors
    ///
    /// [`Error::Invalid`] if it does not, if a header is missing or malformed, or as for [`Verifier::new`].
    pub fn sign(mut self) -> Result<Request<Vec<u8>>> {
        let verifier = Verifier::new(&self.source)?;
        let now = clock::to_millis(self.time.unwrap_or_else(SystemTime::now));
        let new_id = Random::new(None).id(now);
        let mut headers = self.plain_headers(&verifier, &new_id)?;
        self.check_labels(&verifier, &headers)?;
        for (name, value) in verifier.sign(&headers, &mut self.body, &new_id, now)? {
            set(&mut headers, name, &value)?.set_sensitive(true);
        }
        let mut request = Request::new(self.body);
        *request.method_mut() = Method::POST;
        *request.uri_mut() = format!("/hooks/{}", self.source.name).parse().unwrap_or_default();
        *request.headers_mut() = headers;
        Ok(request)
    }

    fn plain_headers(&self, verifier: &Verifier, new_id: &str) -> Result<HeaderMap> {
        let mut headers = HeaderMap::new();
        set(&mut headers, CONTENT_TYPE, "application/json")?;
        for &(name, value) in self.source.provider.sample_headers {
            set(&mut headers, HeaderName::from_static(name), value)?;
        }
        if let Some(name) = verifier.extractor.id.header().or(verifier.extractor.digest_with.header()) {
            set(&mut headers, name.clone(), self.id.as_deref().unwrap_or(new_id))?;
        }
        if let (Some(name), Some(event_type)) = (verifier.extractor.event_type.header(), &self.event_type) {
            set(&mut headers, name.clone(), event_type)?;
        }
        for (name, value) in &self.headers {
            set(&mut headers, header_name("header", name)?, value)?;
        }
        Ok(headers)
    }

    fn check_labels(&self, verifier: &Verifier, headers: &HeaderMap) -> Result<()> {
        let (extractor, provider) = (&verifier.extractor, self.source.provider.name);
        if let Some(name) = extractor.event_type.header().filter(|&name| !headers.contains_key(name)) {
            return Err(Error::invalid(format!("{provider} sends the type in the {name} header"), "give the type"));
        }
        let message = extractor.read(headers, &self.body, |_| true).into_iter().flatten().next().unwrap_or_default();
        let check = |label: &str, location: &Location, given: &Option<String>, found: &str| match given {
            Some(given) if location.header().is_none() && given != found => Err(Error::invalid(
                format!("{provider} takes the {label} from the body, which does not give {given:?}"),
                format!("change the body, or leave the {label} out"),
            )),
            _ => Ok(()),
        };
        let id = if extractor.id.is_unset() { &extractor.digest_with } else { &extractor.id };
        check("id", id, &self.id, &message.id)?;
        check("type", &extractor.event_type, &self.event_type, &message.event_type)
    }
}

fn set<'a>(headers: &'a mut HeaderMap, name: HeaderName, value: &str) -> Result<&'a mut HeaderValue> {
    let value = HeaderValue::from_bytes(value.as_bytes()).map_err(|_| {
        Error::invalid(format!("the {name} header cannot hold this value"), "remove its control characters")
    })?;
    headers.remove(&name);
    Ok(headers.entry(name).or_insert(value))
}

crate::secret::debug_fields!(SampleRequest, |it| source = it.source.name, id = it.id);
