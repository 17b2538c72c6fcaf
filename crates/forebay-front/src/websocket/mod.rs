//! WebSockets for ASGI apps. Framing, pings and the closing handshake all stay in the front.

mod handshake;
mod session;
mod transport;

pub(crate) use handshake::Handshake;
pub(crate) use session::serve;
