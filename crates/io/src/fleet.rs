//! A run's place on NATS JetStream. Leases, redelivery and storage are JetStream's own.
//!
//! Each run has a work queue of jobs, a stream of events, and an object store. A claim and a result are events that
//! the server accepts only as the first on their subject, which is what keeps a job from being sent or graded twice.

use std::collections::BTreeMap;
use std::time::Duration;

use async_nats::jetstream::consumer::{PullConsumer, pull};
use async_nats::jetstream::context::PublishErrorKind;
use async_nats::jetstream::message::PublishMessage;
use async_nats::jetstream::stream::{self, LastRawMessageErrorKind, RetentionPolicy, Stream};
use async_nats::jetstream::{self, AckKind, object_store};
use base64::{Engine, engine::general_purpose::STANDARD};
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use rook_core::run::fleet::{FleetEvent, LEASE, Manifest, QueuedAttempt};
use rook_core::run::halt::Halt;
use rook_core::{Context, Result, known_version};
use serde::Serialize;
use tokio::io::AsyncReadExt;

use crate::store::run::AttemptFiles;
use crate::workspace::variables::Variables;
use rook_core::Problem;

const KEPT_FOR: Duration = Duration::from_secs(7 * 86_400);
const JOBS: &str = "rook-jobs-";
/// The client asks for so many events at once.
const LEAST_BATCH: i64 = 500;

/// A connection to a NATS server.
#[derive(Clone)]
pub struct Broker(jetstream::Context, async_nats::Client);

/// One run's jobs, events and evidence on the server.
#[derive(Clone)]
pub struct Queue {
    broker: Broker,
    key: String,
    events: Stream,
    store: object_store::ObjectStore,
    jobs: PullConsumer,
}

/// A job that this worker holds, for as long as it keeps saying so.
pub struct Lease {
    pub ticket: QueuedAttempt,
    message: jetstream::Message,
}

impl Broker {
    /// Credentials and TLS files come from the URL and from the variables that the NATS tools use.
    pub async fn connect(address: &str, variables: &Variables) -> Result<Self> {
        crate::http::client::install_crypto();
        let mut url = url::Url::parse(address)
            .context(|| "--queue is not a URL")
            .map_err(|p| p.remedy("Write nats://HOST:4222.").at("--queue"))?;
        let decoded = |text: &str| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
        let user = Some(decoded(url.username())).filter(|user| !user.is_empty()).or_else(|| variables.get("NATS_USER"));
        let password = url.password().map(decoded).or_else(|| variables.get("NATS_PASSWORD"));
        let _ = (url.set_username(""), url.set_password(None));
        let mut options = async_nats::ConnectOptions::new().name("rook");
        options = match (user, password, variables.get("NATS_TOKEN")) {
            (Some(user), Some(password), _) => options.user_and_password(user, password),
            (Some(token), None, _) | (None, _, Some(token)) => options.token(token),
            (None, _, None) => options,
        };
        if let Some(path) = variables.get("NATS_CREDS") {
            options = options.credentials_file(&path).await.context(|| format!("cannot read {path}"))?;
        }
        if let Some(path) = variables.get("NATS_CA") {
            options = options.add_root_certificates(path.into()).require_tls(true);
        }
        if let Some((certificate, key)) = variables.get("NATS_CERT").zip(variables.get("NATS_KEY")) {
            options = options.add_client_certificate(certificate.into(), key.into()).require_tls(true);
        }
        let client = options.connect(url.as_str()).await.context(|| format!("cannot connect to {url}"));
        let client = client.map_err(|problem| {
            problem.remedy("Start nats-server with -js; docs/scale-out.md lists the credential variables.")
        })?;
        Ok(Self(jetstream::new(client.clone()), client))
    }

    /// An object whose pieces fit the server's `max_payload`.
    fn object_named(&self, name: &str) -> object_store::ObjectMetadata {
        let chunk_size = Some(self.1.server_info().max_payload.saturating_sub(1024).clamp(512, 128 << 10));
        object_store::ObjectMetadata { name: name.to_owned(), chunk_size, ..Default::default() }
    }

    /// The keys of the runs that have a queue.
    pub async fn runs(&self) -> Result<Vec<String>> {
        let names: Vec<String> =
            self.0.stream_names().try_collect().await.context(|| "cannot list JetStream's streams")?;
        Ok(names.iter().filter_map(|name| name.strip_prefix(JOBS)).map(str::to_owned).collect())
    }

    /// Makes a run's queue, or takes it up again. At most `concurrency` of its jobs are out at once.
    pub async fn create(&self, key: &str, manifest: &Manifest, concurrency: usize) -> Result<Queue> {
        let cannot = || "cannot set the run up on JetStream (is it enabled?)";
        let bucket = object_store::Config { bucket: format!("rook-{key}"), max_age: KEPT_FOR, ..Default::default() };
        let store = match self.0.get_object_store(&bucket.bucket).await {
            Ok(store) => store,
            Err(_) => self.0.create_object_store(bucket).await.context(cannot)?,
        };
        store
            .put(self.object_named("manifest"), &mut serde_json::json!(manifest).to_string().as_bytes())
            .await
            .context(cannot)?;
        let config = |name: String, kind: &str, retention| stream::Config {
            name,
            subjects: vec![format!("rook.{key}.{kind}.>")],
            retention,
            max_age: KEPT_FOR,
            ..Default::default()
        };
        self.0
            .get_or_create_stream(config(format!("rook-events-{key}"), "event", RetentionPolicy::Limits))
            .await
            .context(cannot)?;
        let jobs = self
            .0
            .get_or_create_stream(config(format!("{JOBS}{key}"), "job", RetentionPolicy::WorkQueue))
            .await
            .context(cannot)?;
        let consumer = pull::Config {
            durable_name: Some("workers".into()),
            ack_wait: LEASE,
            max_ack_pending: concurrency as i64,
            ..Default::default()
        };
        let most = jobs.create_consumer(consumer).await.context(cannot)?.cached_info().config.max_batch;
        if (1..LEAST_BATCH).contains(&most) {
            self.open(key).await?.remove().await?;
            return Err(Problem::new(format!(
                "the NATS server's `max_request_batch` is {most}, and rook needs {LEAST_BATCH}"
            ))
            .remedy("Raise it under `jetstream.limits`, or remove it."));
        }
        self.open(key).await
    }

    pub async fn open(&self, key: &str) -> Result<Queue> {
        let cannot = || format!("cannot open the queue {key}");
        Ok(Queue {
            events: self.0.get_stream(format!("rook-events-{key}")).await.context(cannot)?,
            store: self.0.get_object_store(format!("rook-{key}")).await.context(cannot)?,
            jobs: self.0.get_consumer_from_stream("workers", format!("{JOBS}{key}")).await.context(cannot)?,
            broker: self.clone(),
            key: key.to_owned(),
        })
    }
}

fn event_subject(event: &FleetEvent) -> String {
    match event {
        FleetEvent::Claimed { ticket, .. } => job_subject(*ticket, "claim"),
        FleetEvent::Completed { ticket, .. } => job_subject(*ticket, "done"),
        FleetEvent::Polling { ticket, .. } => job_subject(*ticket, "polling"),
        FleetEvent::HaltOrder { .. } => "event.order".into(),
        FleetEvent::Returned { .. } | FleetEvent::Refused { .. } | FleetEvent::WorkerHalted { .. } => {
            "event.word".into()
        }
    }
}

fn job_subject(job: QueuedAttempt, kind: &str) -> String {
    format!("event.{kind}.{}.{}", job.scenario, job.attempt)
}

impl Queue {
    pub async fn manifest(&self) -> Result<Manifest> {
        let manifest: Manifest =
            serde_json::from_slice(&self.object("manifest").await?).context(|| "the run's manifest is damaged")?;
        known_version("the queued run", manifest.version, Manifest::VERSION).map(|()| manifest)
    }

    /// Adds a job, unless it is already waiting or out.
    pub async fn offer(&self, ticket: QueuedAttempt) -> Result<()> {
        self.publish(&format!("job.{}.{}", ticket.scenario, ticket.attempt), &ticket, true).await.map(drop)
    }

    /// Returns `false` for a claim or result that another came before.
    pub async fn announce(&self, event: &FleetEvent) -> Result<bool> {
        self.publish(
            &event_subject(event),
            event,
            matches!(event, FleetEvent::Claimed { .. } | FleetEvent::Completed { .. }),
        )
        .await
    }

    async fn publish(&self, subject: &str, payload: &impl Serialize, only_first: bool) -> Result<bool> {
        let message = PublishMessage::build().payload(serde_json::json!(payload).to_string().into());
        let message = if only_first { message.expected_last_subject_sequence(0) } else { message };
        match async { self.broker.0.send_publish(self.subject(subject), message).await?.await }.await {
            Err(error) if error.kind() == PublishErrorKind::WrongLastSequence => Ok(false),
            stored => stored.map(|_| true).context(|| "cannot publish to JetStream"),
        }
    }

    /// Who claimed a job first.
    pub async fn holder(&self, job: QueuedAttempt) -> Result<Option<String>> {
        match self.last(&job_subject(job, "claim")).await? {
            Some(FleetEvent::Claimed { holder, .. }) => Ok(Some(holder)),
            _ => Ok(None),
        }
    }

    /// The checkpoint of a job that an earlier holder was polling.
    pub async fn polling(&self, job: QueuedAttempt) -> Result<Option<String>> {
        match self.last(&job_subject(job, "polling")).await? {
            Some(FleetEvent::Polling { checkpoint, .. }) => Ok(Some(checkpoint)),
            _ => Ok(None),
        }
    }

    pub async fn has_result(&self, job: QueuedAttempt) -> Result<bool> {
        Ok(self.last(&job_subject(job, "done")).await?.is_some())
    }

    /// The halt that the coordinator has ordered, if any.
    pub async fn ordered_halt(&self) -> Result<Option<Halt>> {
        Ok(if let Some(FleetEvent::HaltOrder { halt }) = self.last("event.order").await? { halt } else { None })
    }

    async fn last(&self, subject: &str) -> Result<Option<FleetEvent>> {
        match self.events.get_last_raw_message_by_subject(&self.subject(subject)).await {
            Err(error) if error.kind() == LastRawMessageErrorKind::NoMessageFound => Ok(None),
            found => Ok(serde_json::from_slice(&found.context(|| "cannot read from JetStream")?.payload).ok()),
        }
    }

    /// Forgets a job's claim and result, so that it can be run anew.
    pub async fn forget(&self, ticket: QueuedAttempt) -> Result<()> {
        self.events
            .purge()
            .filter(self.subject(&job_subject(ticket, "*")))
            .await
            .map(drop)
            .context(|| "cannot write to JetStream")
    }

    /// The number of the latest event.
    pub async fn latest(&self) -> Result<u64> {
        Ok(self.events.get_info().await.context(|| "cannot read from JetStream")?.state.last_sequence)
    }

    /// The events after number `after`, each with its number. It ends if the connection is lost.
    pub async fn events(&self, after: u64) -> Result<BoxStream<'static, (u64, FleetEvent)>> {
        let deliver_policy = jetstream::consumer::DeliverPolicy::ByStartSequence { start_sequence: after + 1 };
        let consumer = self
            .events
            .create_consumer(pull::OrderedConfig { deliver_policy, ..Default::default() })
            .await
            .context(|| "cannot follow the run's events")?;
        let read = |message: jetstream::Message| {
            Some((message.info().ok()?.stream_sequence, serde_json::from_slice(&message.payload).ok()?))
        };
        let messages = consumer.messages().await.context(|| "cannot follow the run's events")?;
        Ok(messages
            .take_while(|message| std::future::ready(message.is_ok()))
            .filter_map(move |message| std::future::ready(message.ok().and_then(read)))
            .boxed())
    }

    /// Up to `most` jobs, as they come within a second.
    pub async fn take(&self, most: usize) -> Result<BoxStream<'static, Lease>> {
        let batch = self
            .jobs
            .batch()
            .max_messages(most.min(LEAST_BATCH as usize))
            .expires(Duration::from_secs(1))
            .messages()
            .await
            .context(|| "cannot take jobs")?;
        let lease = |message: jetstream::Message| {
            Some(Lease { ticket: serde_json::from_slice(&message.payload).ok()?, message })
        };
        Ok(batch.filter_map(move |message| std::future::ready(message.ok().and_then(lease))).boxed())
    }

    /// Stores an attempt's files under a new name, and returns it.
    pub async fn upload(&self, files: &AttemptFiles) -> Result<String> {
        let packed: BTreeMap<_, _> = files.0.iter().map(|(path, bytes)| (path, STANDARD.encode(bytes))).collect();
        let name = uuid::Uuid::new_v4().simple().to_string();
        self.store
            .put(self.broker.object_named(&name), &mut serde_json::json!(packed).to_string().as_bytes())
            .await
            .context(|| "cannot upload the evidence")?;
        Ok(name)
    }

    pub async fn download(&self, name: &str) -> Result<AttemptFiles> {
        let damaged = || "a worker's evidence is damaged";
        let packed: BTreeMap<String, String> = serde_json::from_slice(&self.object(name).await?).context(damaged)?;
        let decoded = packed.into_iter().map(|(path, bytes)| Ok((path, STANDARD.decode(bytes).context(damaged)?)));
        decoded.collect::<Result<_>>().map(AttemptFiles)
    }

    async fn object(&self, name: &str) -> Result<Vec<u8>> {
        let cannot = || format!("cannot download {name}");
        let mut bytes = Vec::new();
        let mut object = self.store.get(name).await.context(cannot)?;
        // The read would wait for ever on a server that restarted under it.
        let patience = Duration::from_secs(5 + (object.info().size as u64 >> 18));
        tokio::time::timeout(patience, object.read_to_end(&mut bytes)).await.context(cannot)?.context(cannot)?;
        Ok(bytes)
    }

    /// Removes all that the run has on the server.
    pub async fn remove(&self) -> Result<()> {
        let server = &self.broker.0;
        let key = &self.key;
        let cannot = || "cannot remove the run's streams";
        server.delete_stream(format!("{JOBS}{key}")).await.context(cannot)?;
        server.delete_stream(format!("rook-events-{key}")).await.context(cannot)?;
        server.delete_object_store(format!("rook-{key}")).await.context(cannot)
    }

    pub async fn is_gone(&self) -> bool {
        self.broker.runs().await.is_ok_and(|runs| !runs.contains(&self.key))
    }

    pub async fn flush(&self) {
        let _ = tokio::time::timeout(Duration::from_secs(1), self.broker.1.flush()).await;
    }

    fn subject(&self, subject: &str) -> String {
        format!("rook.{}.{subject}", self.key)
    }
}

// An acknowledgement that is lost only leads to a redelivery, which the claim makes harmless.
impl Lease {
    pub async fn renew(&self) {
        let _ = self.message.ack_with(AckKind::Progress).await;
    }

    pub async fn finish(&self) {
        let _ = self.message.ack().await;
    }

    pub async fn give_back(&self) {
        let _ = self.message.ack_with(AckKind::Nak(None)).await;
    }
}

/// Tries `step` until it works, for long enough to ride out a restart of the server.
pub async fn with_retries<T, F: Future<Output = Result<T>>>(step: impl Fn() -> F) -> Result<T> {
    let until = tokio::time::Instant::now() + Duration::from_secs(60);
    loop {
        match step().await {
            Err(problem) if tokio::time::Instant::now() < until => {
                tracing::debug!(%problem, "trying the queue again");
                tokio::time::sleep(Duration::from_millis(250)).await
            }
            result => return result,
        }
    }
}
