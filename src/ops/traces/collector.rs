//! OpenTelemetry's exporter and sampler, as its variables set them, on our HTTP client.

use std::sync::Arc;
use std::time::Duration;
use std::{env, fs, io};

use http::{Request, Response};
use opentelemetry::trace::TraceContextExt;
use opentelemetry::{Context, Key};
use opentelemetry_http::{Bytes, HttpClient, HttpError};
use opentelemetry_otlp::{SpanExporter, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::{Config, SamplingDecision, ShouldSample, SpanData, SpanExporter as _};
use ureq::tls::{Certificate, PemItem, RootCerts, TlsConfig};

use crate::trace::OWN_PREFIX;
use crate::{Error, Result};

const DEFAULT_TIMEOUT_MILLIS: u64 = 10_000;

pub(super) struct Collector {
    exporter: SpanExporter,
    sampler: Box<dyn ShouldSample>,
}

impl Collector {
    pub(super) fn from_env() -> Result<Option<Self>> {
        let is = |name, value: &str| env::var(name).is_ok_and(|set| set.eq_ignore_ascii_case(value));
        if setting("ENDPOINT").is_none() || is("OTEL_SDK_DISABLED", "true") || is("OTEL_TRACES_EXPORTER", "none") {
            return Ok(None);
        }
        if setting("PROTOCOL").is_some_and(|protocol| protocol != "http/protobuf") {
            let hint = "set OTEL_EXPORTER_OTLP_PROTOCOL to http/protobuf, and use the collector's port for it, 4318";
            return Err(Error::invalid("traces can be exported only as http/protobuf", hint));
        }
        // The exporter's own error would quote the URL, which may hold a key.
        let mut exporter =
            SpanExporter::builder().with_http().with_http_client(Client::new()?).build().map_err(|_| {
                let hint = "give an ENDPOINT such as http://localhost:4318, and no COMPRESSION but gzip";
                Error::invalid("the OTEL_EXPORTER_OTLP_ variables cannot be used", hint)
            })?;
        let name = Resource::builder().build().get(&Key::new("service.name")).map(|name| name.to_string());
        let name = name.filter(|name| !name.starts_with("unknown_service")).unwrap_or_else(|| "sealpost".to_owned());
        exporter.set_resource(&Resource::builder().with_service_name(name).build());
        Ok(Some(Self { exporter, sampler: Config::default().sampler }))
    }

    /// Returns whether any was sampled.
    pub(super) fn send(&self, mut spans: Vec<SpanData>) -> Result<bool> {
        spans.retain(|span| self.samples(span));
        if spans.is_empty() {
            return Ok(false);
        }
        let sent = futures_lite::future::block_on(self.exporter.export(spans));
        sent.map(|()| true).map_err(|error| Error::io("the collector took no spans", io::Error::other(error)))
    }

    fn samples(&self, span: &SpanData) -> bool {
        let trace = span.span_context.trace_id();
        let has_caller = !trace.to_bytes().starts_with(&OWN_PREFIX);
        let caller = has_caller.then(|| Context::new().with_remote_span_context(span.span_context.clone()));
        let result = self.sampler.should_sample(caller.as_ref(), trace, &span.name, &span.span_kind, &[], &[]);
        result.decision == SamplingDecision::RecordAndSample
    }
}

/// The variable for traces, or else the one for all signals.
fn setting(name: &str) -> Option<String> {
    let read = |signal| env::var(format!("OTEL_EXPORTER_OTLP_{signal}{name}")).ok().filter(|value| !value.is_empty());
    read("TRACES_").or_else(|| read(""))
}

#[derive(Debug)]
struct Client(ureq::Agent);

impl Client {
    fn new() -> Result<Self> {
        let roots = match setting("CERTIFICATE") {
            Some(path) => {
                let pem = fs::read(&path).map_err(|error| {
                    Error::io(format!("no traces are exported: cannot read the collector's CA, {path}"), error)
                })?;
                let root = |item| if let Ok(PemItem::Certificate(root)) = item { Some(root) } else { None };
                ureq::tls::parse_pem(&pem).filter_map(root).into()
            }
            None => match rustls_native_certs::load_native_certs().certs.as_slice() {
                [] => RootCerts::WebPki,
                system => system.iter().map(|root| Certificate::from_der(root).to_owned()).into(),
            },
        };
        #[allow(deprecated, reason = "the library is built with ring alone")]
        let ring = Arc::new(rustls::crypto::ring::default_provider());
        let millis = setting("TIMEOUT").and_then(|millis| millis.parse().ok()).unwrap_or(DEFAULT_TIMEOUT_MILLIS);
        let config = ureq::Agent::config_builder()
            .tls_config(TlsConfig::builder().root_certs(roots).unversioned_rustls_crypto_provider(ring).build())
            .timeout_global(Some(Duration::from_millis(millis)))
            .http_status_as_error(false)
            .max_redirects(0)
            .proxy(None);
        Ok(Self(config.build().new_agent()))
    }
}

#[async_trait::async_trait]
impl HttpClient for Client {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let (head, mut body) = self.0.run(request.map(Vec::from))?.into_parts();
        Ok(Response::from_parts(head, body.read_to_vec()?.into()))
    }
}
