//! Every fixed bound on size, nesting, time and rate.

use std::time::Duration;

// Events

/// The most that a file's payload limit may be raised to. Its default is in the schema.
pub(crate) const PAYLOAD_BYTES_CEILING: usize = 64 << 20;
/// SQLite's own bound, so that every way of emitting has the same one.
pub(crate) const PAYLOAD_DEPTH: usize = 1000;
/// An event's type, aggregate, correlation id and key. The outbox trigger has the same bound.
pub(crate) const LABEL_BYTES: usize = 255;
/// An event's delay, and any wait in a setting. The outbox trigger has the same bound.
pub(crate) const LONGEST_WAIT: Duration = Duration::from_secs(3650 * 86_400);
/// An endpoint's or a source's name.
pub(crate) const NAME_BYTES: usize = 64;
/// What a message quotes of a user's text, and what is kept of a receiver's refusal.
pub(crate) const EXCERPT_BYTES: usize = 256;
pub(crate) const REFUSAL_BYTES: usize = 2 << 10;

// Store

/// Callers that share one commit.
pub(crate) const BATCH_CALLERS: usize = 128;
/// No caller joins a transaction that has been open this long.
pub(crate) const BATCH_TIME: Duration = Duration::from_millis(10);
/// How long a write waits for another program's lock, unless set.
pub(crate) const BUSY_TIMEOUT: Duration = Duration::from_secs(30);
/// How long SQLite itself waits for that lock before we ask again.
pub(crate) const BUSY_SLICE: Duration = Duration::from_millis(3);
/// For this long after another program's commit, background work holds the lock under a third of the time.
pub(crate) const SHARED_FILE_MEMORY: Duration = Duration::from_secs(60);
/// The longest gap after one background write.
pub(crate) const LONGEST_REST: Duration = Duration::from_millis(500);
/// Prepared statements that a connection keeps: ours, and room for the application's.
pub(crate) const CACHED_STATEMENTS: usize = 160;
/// Read connections of a store.
pub(crate) const READERS: u32 = 16;
/// The size that the WAL is cut back to once a long reader has let it go.
pub(crate) const WAL_BYTES: u64 = 16 << 20;
/// The time to the next look for other programs' commits: after a write to the WAL, in a rush, and at the longest.
pub(crate) const POLL_FIRST: Duration = Duration::from_micros(100);
pub(crate) const POLL_BUSY: Duration = Duration::from_millis(5);
pub(crate) const POLL_NET: Duration = Duration::from_secs(1);
/// The longest where writes are not reported. It is also how often a thread looks for work that has come due.
pub(crate) const POLL_IDLE: Duration = Duration::from_millis(100);

// Relay

/// Events, and deliveries, that one transaction routes.
pub(crate) const ROUTE_EVENTS: usize = 512;
pub(crate) const ROUTE_DELIVERIES: usize = 1024;
/// The endpoints that turn an event down share rows. A row of over 1,000 bytes would take a page to itself.
pub(crate) const FILTERED_PER_ROW: usize = 128;
/// Deliveries read ahead for an endpoint: for each slot of its concurrency, in all, and in bytes.
pub(crate) const PREFETCH_PER_SLOT: usize = 16;
pub(crate) const PREFETCH: usize = 512;
pub(crate) const PREFETCH_BYTES: usize = 1 << 20;
/// Deliveries read ahead for all endpoints together. Each still gets one for each slot.
pub(crate) const PREFETCH_SHARED: usize = 4096;
/// The deliveries that one read finds superseded or expired, and that one transaction ends behind those.
pub(crate) const OUTDATED_ROWS: usize = 512;
/// Of so many requests in a row, one is for the types that do not go first.
pub(crate) const FIRST_TURNS: usize = 4;
/// The wall clock keeps step with the uptime if the two differ by no more than this.
pub(crate) const CLOCK_DRIFT: Duration = Duration::from_secs(1);
/// A batch's events and bytes: unless set, and at most. And the longest that one waits to fill.
pub(crate) const BATCH_EVENTS: usize = 100;
pub(crate) const BATCH_EVENTS_CEILING: usize = 5000;
pub(crate) const BATCH_BYTES: usize = 1 << 20;
pub(crate) const BATCH_BYTES_CEILING: usize = 16 << 20;
pub(crate) const BATCH_WAIT: Duration = Duration::from_secs(3600);
/// No further batch is formed in a transaction that has so many events.
pub(crate) const BATCHED_AT_ONCE: usize = 1000;
/// Requests in flight that any endpoint may add to, and more that the endpoints with a recent success share.
pub(crate) const SENDERS: usize = 64;
pub(crate) const BUSY_SENDERS: usize = 512;
pub(crate) const RECENT_SUCCESS: Duration = Duration::from_secs(5);
/// When no request has ended for this long, an endpoint with nothing in flight gets a new thread past those bounds.
pub(crate) const SENDERS_STALLED: Duration = Duration::from_millis(20);
/// An answer within this time came from this machine, and took nothing but processor time. It counts for a moment.
pub(crate) const INSTANT_ANSWER: Duration = Duration::from_micros(250);
pub(crate) const INSTANT_ANSWER_MEMORY: Duration = Duration::from_millis(2);
/// Such an endpoint has a request in flight for each core, and one more for each so many that are queued.
pub(crate) const QUEUED_PER_INSTANT_REQUEST: usize = 64;
/// The bodies of all requests in flight, and again the payloads that are read ahead.
pub(crate) const BODY_BYTES: usize = 32 << 20;
/// The pause after a request could not leave for lack of a descriptor, a thread or a command's slot.
pub(crate) const SHORTAGE_PAUSE: Duration = Duration::from_millis(100);
/// The first and the longest wait after a failure that spends no attempt, and between probes.
pub(crate) const FIRST_BACKOFF: Duration = Duration::from_secs(1);
pub(crate) const LONGEST_BACKOFF: Duration = Duration::from_secs(60);
pub(crate) const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3600);
/// Failures in a row, on different events, after which an endpoint is in doubt.
pub(crate) const FAILURES_UNTIL_DOUBT: u32 = 5;
/// The untried events, and the retries, that may fail at an endpoint that answers before it gets only probes. With
/// the probes of 10 minutes they come to under 1,000 requests.
pub(crate) const UNTRIED_BUDGET: u32 = 512;
pub(crate) const RETRY_BUDGET: u32 = 256;
/// The longest wait between probes of an endpoint that answers.
pub(crate) const LONGEST_ANSWERED_PROBE_WAIT: Duration = Duration::from_secs(5);
/// For this long a success shows that the endpoint works. An event that spent nothing is retried well within it.
pub(crate) const SUCCESS_COUNTS_FOR: Duration = Duration::from_secs(300);
/// Quick retries, about a minute's worth, before an unknown outcome spends an attempt at a receiver that drops repeats.
pub(crate) const FREE_UNKNOWNS: u32 = 6;
/// How often the holder of a lease shows that it is alive.
pub(crate) const HEARTBEAT: Duration = Duration::from_secs(2);
/// A holder starts no request this long after its last heartbeat, and so stops before another takes over.
pub(crate) const LEASE_SEND_TIME: Duration = Duration::from_secs(8);
/// A lease seen unchanged for this long is taken over.
pub(crate) const LEASE_TIME: Duration = Duration::from_secs(10);
/// A lease whose heartbeat is this far from our wall time is taken over at once.
pub(crate) const LEASE_STALE: Duration = Duration::from_secs(60);
/// How often another relay's lease is looked at.
pub(crate) const LEASE_WATCH: Duration = Duration::from_millis(200);
/// A step back of the clock that is smaller than this is sat out.
pub(crate) const CLOCK_STEP: Duration = Duration::from_secs(5);
/// A sender thread with nothing to do ends after this.
pub(crate) const SENDER_IDLE: Duration = Duration::from_secs(30);
/// An idle relay routes in the transaction that emits, if the file has at most this many endpoints.
pub(crate) const STANDBY_ENDPOINTS: usize = 8;
/// How long that transaction waits for the relay to join it.
pub(crate) const STANDBY_WAIT: Duration = Duration::from_micros(500);
/// How long successes that nothing waits for are left to share the next commit, and how many of an endpoint's.
pub(crate) const SETTLE_DELAY: Duration = Duration::from_millis(20);
pub(crate) const LATE_SETTLEMENTS: usize = 8;
/// When writers have been queueing behind it, the relay lets their events gather for this long before it writes again.
pub(crate) const GATHER_TIME: Duration = Duration::from_millis(5);
/// It does not after a step with fewer events than the first of these, or with so many that it may be falling behind.
pub(crate) const GATHER_AFTER_EVENTS: std::ops::Range<usize> = 8..256;
/// The pause after the relay failed to read or write the file.
pub(crate) const STEP_RETRY: Duration = Duration::from_millis(500);
/// How long a dropped relay lets its requests finish.
pub(crate) const DROP_GRACE: Duration = Duration::from_secs(5);
/// How long `drain` and `shutdown` wait, past their time-out, for the relay's last commit.
pub(crate) const LAST_WRITE: Duration = Duration::from_secs(2);

// Filters and templates

/// A template, or a `when`.
pub(crate) const TEMPLATE_BYTES: u64 = 1 << 20;
/// Nesting of a template, and of the fields that it reads.
pub(crate) const TEMPLATE_DEPTH: usize = 32;
/// Operators, dots and brackets in one tag.
pub(crate) const TAG_OPERATORS: usize = 200;
/// Of a number that a template computes with. Any 64-bit float fits.
pub(crate) const NUMBER_DIGITS: u16 = 400;
/// What a template gives.
pub(crate) const RENDERED_BYTES: usize = 4 << 20;
/// The work for one event. A step of the engine costs 1, and so do 64 bytes that it reads or makes.
pub(crate) const TEMPLATE_FUEL: u64 = 500_000;
pub(crate) const WHEN_FUEL: u64 = 100_000;
/// One transaction routes no more events once it has spent this long on filters and templates.
pub(crate) const ROUTE_FILTER_TIME: Duration = Duration::from_millis(20);
/// The compiled templates, filters or contracts that a process keeps, and the judgements of each contract.
pub(crate) const CACHE_ENTRIES: usize = 1024;
/// Compiled ones stay beyond that number if they were used within this time.
pub(crate) const CACHE_IN_USE: Duration = Duration::from_secs(5);

// Transport

/// An endpoint's requests in flight. Each takes a thread.
pub(crate) const CONCURRENCY: usize = 1024;
/// The connections that the process keeps between requests, and how long it uses one again.
pub(crate) const IDLE_SOCKETS: usize = 512;
pub(crate) const SOCKET_IDLE: Duration = Duration::from_secs(15);
/// A body that moves at least this fast is never cut off: by the server, or on a box's call to its hub.
pub(crate) const TIME_PER_BYTE: Duration = Duration::from_millis(1);
/// How long such a call's bytes may wait in buffers on the way, after they seem to have moved.
pub(crate) const BUFFERED_TIME: Duration = Duration::from_secs(900);
/// An endpoint's time-out.
pub(crate) const REQUEST_TIME: Duration = Duration::from_secs(3600);
/// For a mail's data and the server's last reply (RFC 5321, 4.5.3.2.6).
#[cfg(feature = "mail")]
pub(crate) const MAIL_DATA_TIME: Duration = Duration::from_secs(600);
/// A file that is attached to every mail. As base64, it counts towards what a template gives.
pub(crate) const ATTACHED_FILE_BYTES: u64 = 2 << 20;
/// A line of a mail's header (RFC 5322, 2.1.1).
#[cfg(feature = "mail")]
pub(crate) const MAIL_LINE_BYTES: usize = 998;
/// Waits in a retry schedule.
pub(crate) const RETRY_STEPS: usize = 1000;
/// Nesting of a payload that is sent as a form.
pub(crate) const FORM_DEPTH: usize = 32;
/// A form repeats the outer names in every field, so it can be far larger than its payload.
pub(crate) const FORM_BYTES: usize = 16 << 20;
/// A URL, before and after its fields are filled.
pub(crate) const URL_BYTES: usize = 8000;
/// An endpoint's extra headers.
pub(crate) const EXTRA_HEADERS: usize = 64;
/// The value of a header that we send.
pub(crate) const HEADER_BYTES: usize = 8000;
/// A file that holds a secret, a key or certificates.
pub(crate) const SECRET_FILE_BYTES: u64 = 4 << 20;
/// A response's status line and headers.
pub(crate) const RESPONSE_HEAD_BYTES: usize = 32 << 10;
/// What is read of a response's body.
pub(crate) const RESPONSE_BYTES: usize = 64 << 10;
/// The same, for an endpoint that keeps replies or whose answers are judged by their bodies.
pub(crate) const REPLY_BYTES: usize = 1 << 20;
/// A NATS subject. A broker hangs up on a line of over 4 KiB.
#[cfg(feature = "nats")]
pub(crate) const SUBJECT_BYTES: usize = 1024;
/// Messages of a stream that are fetched, and stored, together.
#[cfg(feature = "nats")]
pub(crate) const STREAM_BATCH: usize = 64;
/// The wait before a stream is tried again.
#[cfg(feature = "nats")]
pub(crate) const STREAM_REST: Duration = Duration::from_secs(1);
/// How long the addresses of a name are used for new connections.
pub(crate) const DNS_TIME: Duration = Duration::from_secs(5);
/// A refusal whose `Date` is further from our time than this is put down to the clock.
pub(crate) const CLOCK_SKEW: Duration = Duration::from_secs(60);

// Inbox

/// A source's largest body, unless set: room for the largest default payload and its envelope.
pub(crate) const MESSAGE_BYTES: usize = 2 << 20;
pub(crate) const GITHUB_MESSAGE_BYTES: usize = 25 << 20;
/// The events that one request may list. They are stored in one transaction.
pub(crate) const EVENTS_IN_REQUEST: usize = 1000;
/// How long fetching PayPal's certificate may take, how long none is fetched after a failure, and how many are kept.
pub(crate) const CERTIFICATE_FETCH: Duration = Duration::from_secs(5);
pub(crate) const CERTIFICATE_REST: Duration = Duration::from_secs(10);
pub(crate) const CERTIFICATES_KEPT: usize = 16;
/// The most that a source's limit may be raised to.
pub(crate) const MESSAGE_BYTES_CEILING: usize = PAYLOAD_BYTES_CEILING + MESSAGE_BYTES;
/// The deepest that serde_json reads, so that a handler can read any message that it is given.
pub(crate) const MESSAGE_DEPTH: usize = 127;
/// How far a signed time may be from ours, unless set.
pub(crate) const SIGNATURE_TOLERANCE: Duration = Duration::from_secs(300);
/// How long strict order waits for a missing message, unless set.
pub(crate) const GAP_WAIT: Duration = Duration::from_secs(300);
/// How much later a sender's event may be stamped than one with a higher sequence, as when two programs read its clock.
pub(crate) const SENDER_CLOCK_SLACK: Duration = Duration::from_secs(1);
/// How long the alert that a sender has gone back in time stays open after its last repeated sequence.
pub(crate) const REWIND_ALERT: Duration = Duration::from_secs(86_400);
/// The waits after a handler's failures, unless set.
pub(crate) const HANDLER_RETRY: [Duration; 5] = [
    Duration::from_secs(1),
    Duration::from_secs(10),
    Duration::from_secs(60),
    Duration::from_secs(600),
    Duration::from_secs(3600),
];
/// Messages that the worker takes in one write, if no writer is waiting and time allows.
pub(crate) const HANDLER_BATCH: usize = 256;
/// How long the worker goes on with a batch while writers wait. With less, steady traffic would outrun it.
pub(crate) const HANDLER_SLICE: Duration = Duration::from_millis(1);
/// The pause after a batch that could not be written, and after an attempt that killed the process.
pub(crate) const HANDLER_REST: Duration = Duration::from_secs(1);
/// The writes that the test harness makes before it takes its work for endless.
pub(crate) const HARNESS_STEPS: usize = 10_000;
/// One source logs one cause of rejection at most this often.
pub(crate) const INBOX_LOG_INTERVAL: Duration = Duration::from_secs(10);

// Server

#[cfg(feature = "server")]
pub(crate) mod server {
    use super::Duration;

    /// Connections open at once, unless set. Half of the usual limit on a process's descriptors.
    pub(crate) const CONNECTIONS: usize = 512;
    /// A request's line and headers. The parser also stops at 128 headers.
    pub(crate) const HEAD_BYTES: usize = 32 << 10;
    /// A request's body, unless set.
    pub(crate) const BODY_BYTES: usize = 1 << 20;
    /// Bytes on the wire for each byte of the body limit: what chunks of one byte take.
    pub(crate) const CHUNKED_OVERHEAD: usize = 6;
    /// All bodies in memory together, unless set.
    pub(crate) const BUFFERED_BYTES: usize = 64 << 20;
    /// The part of each body that is outside that budget, so that large uploads never hold up an ordinary webhook.
    pub(crate) const FREE_BODY_BYTES: usize = 64 << 10;
    /// What is read and thrown away after a refusal, so that the sender gets to read it.
    pub(crate) const LINGER_BYTES: u64 = 128 << 20;
    pub(crate) const HEAD_TIME: Duration = Duration::from_secs(10);
    pub(crate) const BODY_TIME: Duration = Duration::from_secs(60);
    /// Longer than the minute that proxies keep a connection, so that it is they who close it.
    pub(crate) const IDLE_TIME: Duration = Duration::from_secs(75);
    /// When the server is full, a connection that has kept it waiting this long may be closed.
    pub(crate) const EVICT_AFTER: Duration = Duration::from_millis(500);
    /// The same for an upload, when the memory for bodies is used up.
    pub(crate) const EVICT_UPLOAD_AFTER: Duration = Duration::from_secs(1);
}

/// The certificates of our own ports.
#[cfg_attr(not(feature = "https"), allow(dead_code, reason = "every build reads what a server has reported"))]
pub(crate) mod tls {
    use super::Duration;

    /// How often certificate files are read, and a renewal is considered.
    pub(crate) const LOOK_EVERY: Duration = Duration::from_secs(1);
    /// How often a server reports a certificate that has not changed.
    pub(crate) const REPORT_EVERY: Duration = Duration::from_secs(10 * 60);
    /// A port that has not been reported for this long is no longer served.
    pub(crate) const REPORT_KEPT: Duration = Duration::from_secs(30 * 60);
    /// How long a new certificate may be unobtainable, while an old one serves, before an alert fires.
    pub(crate) const FAILING_ALERT: Duration = Duration::from_secs(10 * 60);
    /// The earliest that an alert fires before a certificate runs out.
    pub(crate) const LONGEST_NOTICE: Duration = Duration::from_secs(30 * 86_400);
    /// One ACME order, from first request to certificate.
    pub(crate) const ORDER_TIME: Duration = Duration::from_secs(5 * 60);
    /// How often the CA is asked how far it has come with an order.
    pub(crate) const ORDER_POLL: Duration = Duration::from_secs(1);
    /// How often one request goes again because the CA has refused its nonce.
    pub(crate) const NONCE_RETRIES: usize = 20;
    /// The wait after a failed order, which grows fourfold. Let's Encrypt allows five failures an hour.
    pub(crate) const FIRST_RETRY: Duration = Duration::from_secs(15);
    pub(crate) const LONGEST_RETRY: Duration = Duration::from_secs(3600);
    /// What is kept of a CA's reason.
    pub(crate) const CAUSE_CHARS: usize = 500;
}

// Peers

/// A box that has not called for this long is shown as silent. An idle one calls every minute.
pub(crate) const PEER_SILENCE: Duration = Duration::from_secs(180);
/// How often an idle box writes down that its hub still answers.
pub(crate) const BOX_CONTACT_WRITE: Duration = Duration::from_secs(900);
/// How long the alert about a copy of a box stays open after the two last took turns.
pub(crate) const CLONE_ALERT: Duration = Duration::from_secs(3600);

#[cfg(feature = "link")]
pub(crate) mod link {
    use std::time::Duration;

    /// One event's body, and its headers.
    pub(crate) const EVENT_BYTES: usize = 8 << 20;
    pub(crate) const EVENT_FIELD_BYTES: usize = 64 << 10;
    /// A batch before compression, unless it is a single event; and what it shrinks to on a bad link.
    pub(crate) const BATCH_EVENTS: usize = 1000;
    pub(crate) const BATCH_BYTES: usize = 512 << 10;
    pub(crate) const SMALLEST_BATCH_BYTES: usize = 256;
    /// A request or an answer, before and after inflating; its first line; and the line of a batch's columns.
    pub(crate) const EXCHANGE_BYTES: usize = 10 << 20;
    pub(crate) const HEAD_BYTES: usize = 64 << 10;
    pub(crate) const COLUMNS_BYTES: usize = 3 << 19;
    /// How long a poll is held: within the minute that proxies allow, and at the least where they allow less.
    pub(crate) const HOLD: Duration = Duration::from_secs(55);
    pub(crate) const SHORTEST_HOLD: Duration = Duration::from_secs(10);
    /// The same, for a poll whose report is about to be outdated.
    pub(crate) const SHORT_HOLD: Duration = Duration::from_secs(2);
    /// How long a box waits for an answer, beyond the hold and the time that the bytes of the call earn.
    pub(crate) const ANSWER_TIME: Duration = Duration::from_secs(30);
    /// Longer than the largest request and answer take at the slowest rate.
    pub(crate) const CALL_TIME: Duration = Duration::from_secs(8 * 3600);
    /// How long a box uses a connection again. Each of its two rests for one hold.
    pub(crate) const CONNECTION_IDLE: Duration = Duration::from_secs(70);
    /// The first and the longest rest after a failed call, and the rest after the file failed.
    pub(crate) const FIRST_REST: Duration = Duration::from_millis(250);
    pub(crate) const LONGEST_REST: Duration = Duration::from_secs(30);
    pub(crate) const FILE_RETRY: Duration = Duration::from_secs(5);
    /// The least time between two looks for events to send.
    pub(crate) const LOOK_GAP: Duration = Duration::from_millis(3);
    /// How often a file with no peer is looked at for its first.
    pub(crate) const LOOK_GAP_WITHOUT_PEERS: Duration = Duration::from_secs(1);
    /// The exchanges that a hub inflates, stores or renders at once.
    pub(crate) const WORKING: usize = 2;
    /// One key's requests at a hub: those that may be held, and those that may be open at all.
    pub(crate) const HELD_PER_BOX: usize = 8;
    pub(crate) const OPEN_PER_BOX: usize = 16;
    /// A box's two connections, and one that it has lost without the hub knowing.
    pub(crate) const CONNECTIONS_PER_BOX: usize = 3;
    /// For one key: the callers and the machines that a hub tells apart, and the challenges that a box keeps.
    pub(crate) const CALLERS: usize = 64;
    pub(crate) const MACHINES: usize = 8;
    pub(crate) const CHALLENGES: usize = 4;
    /// The latest runs of the other side's log that an exchange names.
    pub(crate) const RUNS_TOLD: usize = 3;
    /// The latest runs of each log that are told apart. Older ones are folded together.
    pub(crate) const RUNS_KEPT: usize = 32;
    /// How often a hub writes down that an idle box has called.
    pub(crate) const HUB_CONTACT_WRITE: Duration = Duration::from_secs(30);
    /// An event dated this long before its link was made is from a clock that was lost.
    pub(crate) const CLOCK_SLACK: Duration = Duration::from_secs(86_400);
    /// What a box lists of its quarantine: how many events, how many messages, and the bytes of each list.
    pub(crate) const LISTED: usize = 50;
    pub(crate) const LISTED_BYTES: usize = 24 << 10;
    /// The transactions that a snapshot takes in one of a hub's turns.
    pub(crate) const SNAPSHOT_SLICES: usize = 20;
    /// The repairs in one answer.
    pub(crate) const REPAIRS: usize = 20;
    /// How often a box looks whether it has something new to report.
    pub(crate) const REPORT_POLL: Duration = Duration::from_secs(2);
    /// What one box may send a hub in a second; how many seconds of that it may send at once; and the longest that a
    /// request is made to wait for it.
    pub(crate) const EVENTS_A_SECOND: usize = 1000;
    pub(crate) const BYTES_A_SECOND: usize = 1 << 20;
    pub(crate) const BURST: Duration = Duration::from_secs(30);
    pub(crate) const LONGEST_SLOWING: Duration = Duration::from_secs(15);
    /// The boxes that one code lets in.
    pub(crate) const CODE_USES: u32 = 10_000;
    /// How long a code works, unless set.
    pub(crate) const CODE_TIME: Duration = Duration::from_secs(86_400);
}

// Operations

/// How often a chore that watches the file looks at it, while that is cheap.
pub(crate) const CHORE_POLL: Duration = Duration::from_secs(2);
/// The wait after a chore has failed, and the longest between two looks.
pub(crate) const CHORE_RETRY: Duration = Duration::from_secs(60);
/// A chore that watches the file pauses this many times as long as its last read took.
pub(crate) const CHORE_PAUSE_FACTOR: u32 = 500;
/// How often the WAL's size is looked at, and how long cutting it back may keep writers waiting for readers to end.
pub(crate) const WAL_POLL: Duration = Duration::from_secs(10);
pub(crate) const WAL_CUT_WAIT: Duration = Duration::from_millis(20);
/// The places at which `explain` tries to split its subject into a type and an id.
pub(crate) const SUBJECT_SPLITS: usize = 8;
/// Resolved alerts that the file keeps.
pub(crate) const ALERTS_KEPT: usize = 500;
/// An alert that was resolved longer ago than this is no news to a callback.
pub(crate) const ALERT_NEWS: Duration = Duration::from_secs(3600);
/// A backlog whose oldest is younger than this may be a burst that is draining, and raises no alert.
pub(crate) const BURST_TIME: Duration = Duration::from_secs(60);
/// Due work that nothing has touched for this long shows that no relay or consumer is running.
pub(crate) const UNATTENDED: Duration = Duration::from_secs(10);
/// Events or messages in one page of a search: unless set, and at most.
pub(crate) const PAGE: usize = 50;
pub(crate) const LARGEST_PAGE: usize = 1000;
/// The events, and the messages, that an aggregate's explanation holds.
pub(crate) const EXPLAINED: usize = 100;
/// The stuck aggregates that a status lists, and the retries of one endpoint that it picks them from.
pub(crate) const STUCK_LISTED: usize = 10;
pub(crate) const STUCK_RETRIES: usize = 10_000;
/// The unrouted events that a status reads. The log has no index, so any more are only counted.
pub(crate) const UNROUTED_READ: usize = 20_000;
/// The kinds of event that get labels of their own in the metrics.
pub(crate) const METRIC_KINDS: usize = 100;
/// Rows of history that one transaction rolls up.
pub(crate) const ROLL_UP_ROWS: usize = 1000;

// Keeping the file

/// How long finished payloads and dedup keys stay, unless set, and the most that may be set.
pub(crate) const KEEP_PAYLOADS: Duration = Duration::from_secs(30 * 86_400);
pub(crate) const KEEP_KEYS: Duration = Duration::from_secs(90 * 86_400);
pub(crate) const LONGEST_RETENTION: Duration = Duration::from_secs(36_525 * 86_400);
/// The longest gap in a file's times that is believed, unless set. A shop that opens once a week stays under it.
pub(crate) const LONGEST_SILENCE: Duration = Duration::from_secs(8 * 86_400);
/// While the clock runs evenly, marks are no closer than this.
pub(crate) const MARK_INTERVAL: Duration = Duration::from_secs(3600);
/// What one transaction prunes: events or messages, their bytes, and keys, which each lie on a page of their own.
pub(crate) const PRUNE_ROWS: usize = 256;
pub(crate) const PRUNE_BYTES: usize = 1 << 20;
pub(crate) const PRUNE_KEYS: usize = 128;
/// How often the chores prune.
pub(crate) const PRUNE_INTERVAL: Duration = Duration::from_secs(3600);
/// The columns of a capture. An older SQLite, in another program, takes 127 arguments to a function.
pub(crate) const CAPTURE_COLUMNS: usize = 63;
/// What one transaction of a backfill emits: rows, and the time that they may take.
pub(crate) const BACKFILL_ROWS: usize = 512;
pub(crate) const BACKFILL_SLICE: Duration = Duration::from_millis(5);
/// How long a mirror's snapshot waits after a problem, and between two that rewinds ask for.
pub(crate) const SNAPSHOT_REST: Duration = Duration::from_secs(10);
/// The tables that one peer mirrors, and the bytes of its `accept`. Both travel in each exchange.
pub(crate) const MIRRORS: usize = 8;
pub(crate) const ACCEPT_BYTES: usize = 4 << 10;
/// How long the alert that a capture's triggers were put back stays open.
pub(crate) const CAPTURE_ALERT: Duration = Duration::from_secs(86_400);
/// `doctor` wants at least this much free disk.
pub(crate) const FREE_DISK_BYTES: u64 = 100 << 20;
/// How long a restore or a move waits for a program that is just closing the file.
pub(crate) const CLOSING_TIME: Duration = Duration::from_millis(200);
/// How long emptying the WAL holds writers up before it gives them a turn.
pub(crate) const CHECKPOINT_SLICE: Duration = Duration::from_millis(50);

// Contracts

/// The versions of one type that have a schema.
pub(crate) const CONTRACT_VERSIONS: usize = 64;
/// A schema's file, and the schema with its references written out: its size, subschemas and levels of them.
pub(crate) const SCHEMA_BYTES: u64 = 1 << 20;
pub(crate) const SCHEMA_PARTS: usize = 5000;
pub(crate) const SCHEMA_DEPTH: usize = 32;
/// One compiled `pattern`.
#[cfg(feature = "contracts")]
pub(crate) const SCHEMA_PATTERN_BYTES: usize = 1 << 20;
/// The steps back in one match of a pattern that looks around or refers back.
#[cfg(feature = "contracts")]
pub(crate) const SCHEMA_BACKTRACKS: usize = 1000;
/// The places of a pattern that cost nothing of the bound on work. Those for ids, dates and addresses have fewer.
#[cfg(feature = "contracts")]
pub(crate) const SCHEMA_FREE_WIDTH: usize = 64;
/// A payload's bytes, times the subschemas that can apply to one of them.
#[cfg(feature = "contracts")]
pub(crate) const SCHEMA_WORK: usize = 32 << 20;
/// The errors that finding the place of a breach may have to collect.
#[cfg(feature = "contracts")]
pub(crate) const SCHEMA_ERRORS: usize = 250_000;
/// The longest rule of a schema that a breach quotes.
#[cfg(feature = "contracts")]
pub(crate) const QUOTED_RULE_BYTES: usize = 80;
/// How long after a type's last breach its alert stays open.
pub(crate) const BREACH_ALERT: Duration = Duration::from_secs(86_400);
/// The newest events that the catalogue reads, and the time over which it counts them.
pub(crate) const CATALOGUE_EVENTS: usize = 100_000;
pub(crate) const CATALOGUE_SPAN: Duration = Duration::from_secs(86_400);
/// The events that a schema is drafted from, and the names from which an object is taken for a map.
pub(crate) const INFERRED_EVENTS: usize = 1000;
pub(crate) const INFERRED_FIELDS: usize = 200;

// Repair

/// Ids that one repair or replay may name.
pub(crate) const NAMED_IDS: usize = 10_000;
/// Ids that one entry of the audit log spells out.
pub(crate) const AUDITED_IDS: usize = 20;
/// Entries of the audit log that one read returns, unless set.
pub(crate) const AUDIT_PAGE: usize = 50;
/// How long a repair works in one transaction.
pub(crate) const REPAIR_SLICE: Duration = Duration::from_millis(5);
/// Events that one transaction of a replay queues or calls off.
pub(crate) const REPLAY_BATCH: usize = 512;
/// How long a receiver is taken to remember an idempotency key, where its endpoint does not say.
pub(crate) const KEY_MEMORY: Duration = Duration::from_secs(86_400);

// Checks and schedules

/// How often a check runs, and how long its queries may take, unless set.
pub(crate) const CHECK_INTERVAL: Duration = Duration::from_secs(3600);
pub(crate) const CHECK_TIME: Duration = Duration::from_secs(60);
/// The unbroken runs of a schedule's times that are remembered. Each outage or step of the clock starts one.
pub(crate) const SCHEDULE_RUNS: usize = 100;
/// The findings of one check that a run lists, and that the file keeps.
pub(crate) const LISTED_FINDINGS: usize = 100_000;
pub(crate) const KEPT_FINDINGS: usize = 1000;
/// Checks start this long after the newest thing pruned, since a row may be stamped a little later than its event.
pub(crate) const PRUNING_MARGIN: Duration = Duration::from_secs(60);
/// A provider's export, and the rows in which its heading is looked for.
pub(crate) const EXPORT_BYTES: u64 = 256 << 20;
pub(crate) const EXPORT_TITLE_ROWS: usize = 50;

// Dashboard

#[cfg(feature = "dashboard")]
pub(crate) mod dashboard {
    use std::time::Duration;

    /// The shortest token, and the length from which no rate of guessing matters.
    pub(crate) const TOKEN_CHARS: usize = 16;
    pub(crate) const UNGUESSABLE_TOKEN_CHARS: usize = 32;
    /// Wrong tokens from one address at once, the wait for each further one, and the addresses that are told apart.
    pub(crate) const GUESSES: u32 = 10;
    pub(crate) const GUESS_INTERVAL: Duration = Duration::from_secs(30);
    pub(crate) const THROTTLED_ADDRESSES: usize = 1024;
    /// How long a browser stays signed in, and how many one token may sign in.
    pub(crate) const SESSION_TIME: Duration = Duration::from_secs(12 * 3600);
    pub(crate) const SESSIONS_PER_TOKEN: usize = 32;
    /// One form's size, and its fields together with the query's.
    pub(crate) const FORM_BYTES: usize = 1 << 20;
    pub(crate) const FIELDS: usize = 32;
    /// Forms that are remembered, so that one submitted twice acts once.
    pub(crate) const SUBMISSIONS: usize = 1024;
    /// The items of boxes' quarantines on one page.
    pub(crate) const STUCK_ON_BOXES: usize = 200;
    /// The part of a payload that is shown. Encoded for a form, it is still within `FORM_BYTES`.
    pub(crate) const SHOWN_BYTES: usize = 128 << 10;
    /// Rows of a list, groups in quarantine, examples of a group, and findings of a check.
    pub(crate) const ROWS: usize = 50;
    pub(crate) const GROUPS: usize = 20;
    pub(crate) const EXAMPLES: usize = 5;
    pub(crate) const FINDINGS: usize = 100;
    /// The versions of types that the catalogue's page shows.
    pub(crate) const CATALOGUE_ENTRIES: usize = 200;
}

/// Attempts that wait to be exported as spans. Further ones get none.
#[cfg(feature = "traces")]
pub(crate) const TRACED_ATTEMPTS: usize = 16_384;
/// Messages that are watched for their handling. Older ones get no span for it.
#[cfg(feature = "traces")]
pub(crate) const TRACED_MESSAGES: usize = 4096;
