//! Why the front has answered in the app's place, or cut a reply off.

use std::fmt::Display;

use forebay_dispatch::Failure;
use http::StatusCode;

use crate::log::{Level, Log};

/// The text of each is for the log. Clients are told a cause only if it is their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Refusal {
    // The client's fault.
    #[error("{0}")]
    Malformed(&'static str),
    #[error("{0}")]
    Unsupported(&'static str),
    #[error("only version 13 of WebSocket is served")]
    WebSocketVersion,
    #[error("the body is larger than --max-body-size")]
    BodyTooLarge,
    #[error("the body is larger than --max-spool-size, or than a TMPDIR in memory may hold")]
    SpoolTooSmall,
    #[error("its head is larger than --max-header-size, or has over 1000 headers")]
    HeadTooLarge,
    #[error("its URL is over 65534 bytes long once rewritten")]
    UrlTooLong,
    #[error("a route's allow or deny keeps it out")]
    Forbidden,
    #[error("a route's deny-agents keeps it out")]
    DeniedAgent,
    #[error("it is over a route's rate-limit")]
    RateLimited,
    #[error("it moved under 1 KB/s for --io-timeout")]
    TooSlow,

    // The app's.
    #[error("the app did not finish its reply")]
    AppFailed,
    #[error("the app does not load")]
    AppBroken,
    #[error("the app did not begin its reply within --timeout, or its route's")]
    TimedOut,
    #[error("the app named a file that no --internal covers")]
    NoInternalMount,
    #[error("the app named a file that is not there")]
    NoSuchFile,
    #[error("it was still parked at its timeout")]
    ParkedTooLong,
    #[error("it was still parked after the last try that --park-compat makes")]
    OutOfTries,
    #[error("its upstream failed")]
    UpstreamFailed,

    // The link's.
    #[error("its worker was lost")]
    WorkerLost,
    #[error(
        "its worker was retired, and could wait for it no longer (--graceful-timeout, or the memory limit)"
    )]
    OutOfTime,
    /// Only for a WebSocket or an event stream, whose client will connect again.
    #[error("its worker is being replaced")]
    Replaced,
    #[error("its worker sent a reply that cannot be read")]
    BadReply,
    #[error("its file could not be read to its end")]
    FileUnreadable,

    // Overload.
    #[error("no worker took it within --queue-timeout")]
    QueueTimeout,
    #[error("the queue is full")]
    QueueFull,
    #[error("a later write from this client to the same path goes first")]
    Overtaken,
    #[error("as many are parked as --max-parked or ulimit -n allows")]
    TooManyParked,
    #[error("there is no room for its body within --max-spool-size")]
    SpoolFull,
    #[error("buffers for clients fill their share of the memory limit; raise it, or add replicas")]
    BuffersFull,
    #[error(
        "TMPDIR is in memory, where buffers for clients have no room for its body; put it on a disk"
    )]
    SpoolInMemoryFull,
    #[error("the server is short of disk space or descriptors")]
    NoResources,
    #[error("the server is stopping")]
    Stopping,
    #[error("its client stopped sending, and has probably left")]
    Departed,
}

/// Beside a refusal, words for the log that take the place of its own.
#[derive(Clone)]
pub(crate) struct Cause(pub(crate) String);

impl From<Failure> for Refusal {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Departed => Self::Departed,
            Failure::AppBroken => Self::AppBroken,
            Failure::TimedOut => Self::TimedOut,
            Failure::WorkerLost => Self::WorkerLost,
            Failure::OutOfTime => Self::OutOfTime,
            Failure::Replaced => Self::Replaced,
            Failure::QueueTimeout => Self::QueueTimeout,
            Failure::QueueFull => Self::QueueFull,
            Failure::Overtaken => Self::Overtaken,
            Failure::NoResources => Self::NoResources,
            Failure::Stopping => Self::Stopping,
        }
    }
}

/// Those that count as shed, each with its label in the metrics.
pub(crate) const SHED_REASONS: [(Refusal, &str); 10] = [
    (Refusal::QueueTimeout, "queue_timeout"),
    (Refusal::QueueFull, "queue_full"),
    (Refusal::Overtaken, "overtaken"),
    (Refusal::TooManyParked, "max_parked"),
    (Refusal::SpoolFull, "spool_full"),
    (Refusal::BuffersFull, "buffers_full"),
    (Refusal::SpoolInMemoryFull, "buffers_full"),
    (Refusal::NoResources, "no_resources"),
    (Refusal::Stopping, "stopping"),
    (Refusal::Departed, "client_left"),
];

impl Refusal {
    pub(crate) fn shed_reason(self) -> Option<&'static str> {
        SHED_REASONS.iter().find(|(refusal, _)| *refusal == self).map(|(_, reason)| *reason)
    }

    /// Whether a rule has kept this client out, and would have let another in.
    pub(crate) fn is_for_the_client(self) -> bool {
        matches!(self, Self::Forbidden | Self::DeniedAgent | Self::RateLimited)
    }

    /// Its status, its level in the log, and the kind by which repeats of it are limited there.
    fn facts(self) -> (u16, Level, Option<&'static str>) {
        use Refusal::*;
        match self {
            Malformed(_) => (400, Level::Info, Some("refused")),
            Unsupported(_) => (501, Level::Info, Some("refused")),
            WebSocketVersion => (426, Level::Info, Some("refused")),
            BodyTooLarge | SpoolTooSmall => (413, Level::Warning, Some("body size")),
            HeadTooLarge => (431, Level::Warning, Some("head size")),
            UrlTooLong => (414, Level::Warning, Some("head size")),
            Forbidden | DeniedAgent => (403, Level::Info, Some("forbidden")),
            RateLimited => (429, Level::Info, Some("rate limit")),
            TooSlow => (408, Level::Info, Some("slow")),
            NoSuchFile => (404, Level::Warning, Some("internal")),
            NoInternalMount => (500, Level::Error, Some("internal")),
            AppFailed | AppBroken | FileUnreadable => (500, Level::Error, None),
            TimedOut => (504, Level::Error, None),
            // Thousands can be waiting for the same thing.
            ParkedTooLong => (504, Level::Error, Some("parked")),
            OutOfTries => (500, Level::Error, Some("parked")),
            UpstreamFailed => (502, Level::Error, Some("upstream")),
            WorkerLost | OutOfTime | Replaced | BadReply => (502, Level::Error, None),
            QueueTimeout | QueueFull | Overtaken | TooManyParked | Stopping => {
                (503, Level::Error, Some("shed"))
            }
            BuffersFull | SpoolInMemoryFull => (503, Level::Error, Some("buffers")),
            SpoolFull | NoResources => (503, Level::Error, None),
            Departed => (503, Level::Debug, None),
        }
    }

    pub(crate) fn status(self) -> StatusCode {
        StatusCode::from_u16(self.facts().0).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR)
    }

    /// After these, what the client sends next cannot be trusted to begin a request.
    pub(crate) fn closes_connection(self) -> bool {
        use Refusal::*;
        match self {
            Malformed(_) | Unsupported(_) | WebSocketVersion | TooSlow => true,
            BodyTooLarge | HeadTooLarge | UrlTooLong | SpoolFull | NoResources => true,
            BuffersFull | SpoolInMemoryFull | SpoolTooSmall => true,
            _ => matches!(self, Replaced | FileUnreadable | Stopping | Departed),
        }
    }

    pub(crate) fn log(self, log: &Log, label: &dyn Display, cause: Option<&Cause>) {
        let cause = cause.map_or(&self as &dyn Display, |cause| &cause.0);
        let (status, level, kind) = self.facts();
        let message = format_args!("{label} got {status}: {cause}");
        match kind {
            Some(kind) => log.write_limited(kind, level, message),
            None => log.write(level, message),
        }
    }
}
