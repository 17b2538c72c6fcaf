//! Answers a certificate authority's HTTP challenge, before any redirect or rule could turn it away.

use std::rc::Rc;

use forebay_http1::target;
use http::StatusCode;

use crate::acme::Acme;
use crate::message::response::{PLAIN_TEXT, Response, whole};
use crate::transport::request::{Handler, Request};
use crate::transport::stage::{Service, Stage};

pub(super) struct Challenges(pub(super) Rc<Acme>);

impl Stage for Challenges {
    async fn respond(&self, request: &mut Request, next: &impl Service) -> Response {
        let token = target::path(&request.parts).strip_prefix("/.well-known/acme-challenge/");
        let Some(answer) = token.and_then(|token| self.0.answer_to(token)) else {
            return next.call(request).await;
        };
        request.handler = Handler::Site;
        whole(StatusCode::OK, PLAIN_TEXT, answer)
    }
}
