//! PEP 3333. Each thread or greenlet reads its own link and calls the app.

mod body;
mod environ;
mod greenlet;
mod inbox;
mod reply;
mod run;
mod shared_reply;
mod start_response;

pub(crate) use run::WsgiLink;
