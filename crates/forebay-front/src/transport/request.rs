//! A request, as it passes from stage to stage.

use std::any::Any;
use std::rc::Rc;

use forebay_dispatch::Limits;
use forebay_http1::target;
use http::request::Parts;

use super::client::Client;
use super::request_body::RequestBody;
use super::work::{Timing, Work};
use crate::message::peer::Peer;
use crate::message::refusal::Refusal;

pub(crate) struct Request {
    /// The app takes the URI and the headers, so a stage must read them on the way in.
    pub(crate) parts: Parts,
    /// `None` if it is empty, or has been taken.
    pub(crate) body: Option<RequestBody>,
    pub(crate) client: Rc<Client>,
    pub(crate) peer: Rc<Peer>,
    /// The method and the path as they came, for the log.
    pub(crate) label: Rc<str>,
    /// What its connection has found wrong with it.
    pub(crate) fault: Option<Refusal>,
    pub(crate) limits: Limits,
    pub(crate) handler: Handler,
    /// Once the app has answered: the head, as the app got it.
    pub(crate) opening: Vec<u8>,
    pub(crate) internal: Option<Box<Internal>>,
}

/// Who has had the request.
#[derive(Default)]
pub(crate) enum Handler {
    #[default]
    Nobody,
    /// It is left out of the record, as it would drown the traffic of a quiet site.
    Probe,
    /// A stage has answered with a file or a redirect.
    Site,
    App(Rc<dyn Work>),
    /// The app has done its part, and any further wait is not its time.
    AppEarlier(Box<Timing>),
}

/// For a request that a stage makes of the app on its client's behalf.
pub(crate) struct Internal {
    /// What the scheduler is to take for its label.
    pub(crate) route: Rc<str>,
    /// The app gets these as they are.
    pub(crate) headers: Vec<(Box<str>, Box<[u8]>)>,
    /// It is kept until the app answers or ends the request, even if the client leaves.
    pub(crate) permit: Option<Box<dyn Any>>,
}

impl Request {
    #[inline]
    pub(crate) fn new(client: &Rc<Client>, parts: Parts, body: Option<RequestBody>) -> Self {
        Self {
            label: forebay_link::label(parts.method.as_str(), target::path(&parts)).into(),
            parts,
            body,
            client: client.clone(),
            peer: client.peer(),
            fault: None,
            limits: Limits::default(),
            handler: Handler::Nobody,
            opening: Vec::new(),
            internal: None,
        }
    }
}
