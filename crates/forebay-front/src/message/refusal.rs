//! Why the front has answered in the app's place, or cut a reply off.

use std::fmt::Display;

use forebay_dispatch::Failure;
use http::StatusCode;

use crate::log::Log;
use crate::log::line::Level;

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
    #[error("its head is larger than --max-header-size, or has over 1000 headers")]
    HeadTooLarge,
    #[error("its URL is over 65534 bytes long once rewritten")]
    UrlTooLong,
    #[error("a route's allow or deny keeps it out")]
    Forbidden,

    // The app's.
    #[error("the app did not finish its reply")]
    AppFailed,
    #[error("the app does not load")]
    AppBroken,
    #[error("the app did not begin its reply within --timeout, or its route's")]
    TimedOut,
    #[error("it was still parked at its timeout")]
    ParkedTooLong,
    #[error("it was still parked after the last try that --park-compat makes")]
    OutOfTries,
    #[error("its upstream failed")]
    UpstreamFailed,

    // The link's.
    #[error("its worker was lost")]
    WorkerLost,
    #[error("its worker was retired, and could wait for it no longer (--graceful-timeout)")]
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
    #[error("as many are parked as --max-parked or ulimit -n allows")]
    TooManyParked,
    #[error("there is no room for its body within --max-spool-size")]
    SpoolFull,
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
            Failure::NoResources => Self::NoResources,
            Failure::Stopping => Self::Stopping,
        }
    }
}

/// Those that count as shed, each with its label in the metrics.
pub(crate) const SHED_REASONS: [(Refusal, &str); 7] = [
    (Refusal::QueueTimeout, "queue_timeout"),
    (Refusal::QueueFull, "queue_full"),
    (Refusal::TooManyParked, "max_parked"),
    (Refusal::SpoolFull, "spool_full"),
    (Refusal::NoResources, "no_resources"),
    (Refusal::Stopping, "stopping"),
    (Refusal::Departed, "client_left"),
];

impl Refusal {
    pub(crate) fn shed_reason(self) -> Option<&'static str> {
        SHED_REASONS.iter().find(|(refusal, _)| *refusal == self).map(|(_, reason)| *reason)
    }

    pub(crate) fn status(self) -> StatusCode {
        match self {
            Self::Malformed(_) => StatusCode::BAD_REQUEST,
            Self::Unsupported(_) => StatusCode::NOT_IMPLEMENTED,
            Self::WebSocketVersion => StatusCode::UPGRADE_REQUIRED,
            Self::BodyTooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Self::HeadTooLarge => StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE,
            Self::UrlTooLong => StatusCode::URI_TOO_LONG,
            Self::Forbidden => StatusCode::FORBIDDEN,
            Self::AppFailed | Self::AppBroken | Self::OutOfTries | Self::FileUnreadable => {
                StatusCode::INTERNAL_SERVER_ERROR
            }
            Self::TimedOut | Self::ParkedTooLong => StatusCode::GATEWAY_TIMEOUT,
            Self::WorkerLost
            | Self::OutOfTime
            | Self::Replaced
            | Self::BadReply
            | Self::UpstreamFailed => StatusCode::BAD_GATEWAY,
            Self::QueueTimeout
            | Self::QueueFull
            | Self::TooManyParked
            | Self::SpoolFull
            | Self::NoResources
            | Self::Stopping
            | Self::Departed => StatusCode::SERVICE_UNAVAILABLE,
        }
    }

    /// After these, what the client sends next cannot be trusted to begin a request.
    pub(crate) fn closes_connection(self) -> bool {
        !matches!(
            self,
            Self::Forbidden
                | Self::AppFailed
                | Self::AppBroken
                | Self::TimedOut
                | Self::ParkedTooLong
                | Self::OutOfTries
                | Self::UpstreamFailed
                | Self::TooManyParked
                | Self::OutOfTime
                | Self::WorkerLost
                | Self::BadReply
                | Self::QueueTimeout
                | Self::QueueFull
        )
    }

    pub(crate) fn log(self, log: &Log, label: &dyn Display, cause: Option<&Cause>) {
        let cause = cause.map_or(&self as &dyn Display, |cause| &cause.0);
        let message = format_args!("{label} got {}: {cause}", self.status().as_u16());
        match self {
            Self::Malformed(_) | Self::Unsupported(_) | Self::WebSocketVersion => {
                log.write_limited("refused", Level::Info, message);
            }
            Self::HeadTooLarge | Self::UrlTooLong => {
                log.write_limited("head size", Level::Warning, message)
            }
            Self::Forbidden => log.write_limited("forbidden", Level::Info, message),
            Self::Departed => log.write(Level::Debug, message),
            Self::BodyTooLarge => log.write_limited("body size", Level::Warning, message),
            Self::QueueTimeout | Self::QueueFull | Self::TooManyParked | Self::Stopping => {
                log.write_limited("shed", Level::Error, message)
            }
            // Thousands can be waiting for the same thing.
            Self::ParkedTooLong | Self::OutOfTries => {
                log.write_limited("parked", Level::Error, message)
            }
            Self::UpstreamFailed => log.write_limited("upstream", Level::Error, message),
            _ => log.write(Level::Error, message),
        }
    }
}
