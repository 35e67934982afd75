//! Starts, stops and inspects a real `nats-server`.
#![allow(dead_code, reason = "each test binary uses its own part")]

use async_nats::ConnectOptions;
use async_nats::jetstream::message::StreamMessage;
use async_nats::jetstream::{self, Context, stream};
use sealpost::{Endpoint, NatsStream};
use serde_json::Value;

use crate::binary::{Folder, Running, SECRET};

pub const STREAM: &str = "EVENTS";

pub struct Broker {
    process: Option<Running>,
    port: String,
    folder: Folder,
}

impl Broker {
    /// With these lines in its config, and no stream.
    pub fn bare(config: &str) -> Self {
        let mut broker = Self { process: None, port: "-1".to_owned(), folder: Folder::empty() };
        broker.folder.write("nats.conf", config);
        broker.start();
        broker
    }

    pub fn with_stream() -> Self {
        let broker = Self::bare("");
        broker.create_stream(stream::Config::default());
        broker
    }

    /// On the same port and files as before.
    pub fn start(&mut self) {
        // Debian installs it outside a plain user's PATH.
        let path = format!("{}:/usr/sbin", std::env::var("PATH").unwrap());
        let arguments = ["-c", "nats.conf", "-js", "-sd", ".", "-a", "127.0.0.1", "-p", &self.port];
        let mut process = Running::start(self.folder.program("nats-server").env("PATH", path).args(arguments));
        self.port = process.wait_for_log("Listening for client connections").rsplit(':').next().unwrap().to_owned();
        process.wait_for_log("Server is ready");
        self.process = Some(process);
    }

    pub fn stop(&mut self) {
        self.process.take().unwrap().stop("INT");
    }

    pub fn url(&self) -> String {
        format!("nats://127.0.0.1:{}", self.port)
    }

    pub fn endpoint(&self) -> Endpoint {
        Endpoint::new("broker", self.url(), SECRET)
    }

    pub fn stream(&self) -> NatsStream {
        NatsStream::new(self.url(), STREAM)
    }

    pub fn create_stream(&self, config: stream::Config) {
        let config = stream::Config { name: STREAM.into(), subjects: vec!["outbox.>".into()], ..config };
        self.ask(async |jetstream| jetstream.create_stream(config).await.unwrap());
    }

    pub fn count(&self) -> u64 {
        self.ask(async |jetstream| jetstream.get_stream(STREAM).await.unwrap().cached_info().state.messages)
    }

    pub fn messages(&self) -> Vec<StreamMessage> {
        self.ask(async |jetstream| {
            let (stream, mut messages) = (jetstream.get_stream(STREAM).await.unwrap(), Vec::new());
            for sequence in 1..=stream.cached_info().state.last_sequence {
                messages.push(stream.get_raw_message(sequence).await.unwrap());
            }
            messages
        })
    }

    /// What the broker reports of a consumer.
    pub fn consumer(&self, name: &str) -> Value {
        let subject = format!("CONSUMER.INFO.{STREAM}.{name}");
        self.ask(async |jetstream| jetstream.request(subject, &serde_json::json!({})).await.unwrap())
    }

    pub fn ask<T>(&self, question: impl AsyncFnOnce(Context) -> T) -> T {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(async {
            question(jetstream::new(ConnectOptions::new().connect(self.url()).await.unwrap())).await
        })
    }
}
