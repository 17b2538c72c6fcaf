//! Bytes in, and a request out: listeners, TLS, HTTP/1, HTTP/2 and uwsgi. It knows no stage.

pub(crate) mod activity;
mod answer;
pub(crate) mod certificate;
pub(crate) mod client;
pub(crate) mod clients;
mod connection;
mod delivery;
pub(crate) mod discard;
mod greeting;
mod http1;
mod http2;
mod kernel_buffers;
pub(crate) mod linger;
pub(crate) mod listener;
pub(crate) mod name;
pub(crate) mod outgoing;
mod registration;
pub(crate) mod request;
pub(crate) mod request_body;
pub(crate) mod site;
pub(crate) mod socket;
pub(crate) mod stage;
pub(crate) mod sweeper;
pub(crate) mod tls;
pub(crate) mod wire;
pub(crate) mod wire_io;
pub(crate) mod work;
