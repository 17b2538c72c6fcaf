//! ASGI 3, for HTTP and WebSocket. One link carries all of an event loop's requests.
//!
//! Nothing here waits or knows the loop. A method that cannot go on says so, and the loop is told
//! when to try again: `forebay._worker.asgi` turns that into coroutines.

mod call;
mod channel;
mod conversation;
mod event;
mod http;
mod hub;
mod link;
mod message;
mod reply;
mod scope;
mod unheard;
mod websocket;

pub(crate) use call::Call;
pub(crate) use link::AsgiLink;
