//! PEP 3333. Each thread reads its own link and calls the app.

mod environ;
mod inbox;
mod reply;
mod run;
mod start_response;

pub(crate) use run::WsgiLink;
