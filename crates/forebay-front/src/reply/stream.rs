//! An app's body, read from its exchange as fast as the client takes it.

use std::rc::Rc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::Version;

use super::Delivery;
use super::file::FileSender;
use crate::client::Client;
use crate::exchange::{Exchange, Output};
use crate::front::Front;
use crate::log::Level;
use crate::refusal::Refusal;

pub(crate) struct Stream {
    front: Rc<Front>,
    exchange: Rc<Exchange>,
    delivery: Delivery,
    pub(super) length: Option<u64>,
    file: Option<FileSender>,
}

impl Stream {
    pub(super) fn new(
        front: &Rc<Front>,
        client: &Rc<Client>,
        exchange: &Rc<Exchange>,
        length: Option<u64>,
        version: Version,
    ) -> Self {
        Self {
            front: front.clone(),
            exchange: exchange.clone(),
            delivery: Delivery::new(client, length.is_none() && version == Version::HTTP_10),
            length,
            file: None,
        }
    }

    pub(super) fn poll_next(
        &mut self,
        context: &mut Context<'_>,
    ) -> Poll<Result<Option<Bytes>, Refusal>> {
        self.delivery.check()?;
        let next = ready!(self.poll_output(context));
        if let Err(failure) = next {
            let message =
                format_args!("the reply to {} was cut off: {failure}", self.exchange.label);
            let level = match failure {
                Refusal::Departed | Refusal::Replaced => Level::Debug,
                _ => Level::Error,
            };
            self.front.log.write(level, message);
        }
        self.delivery.pass_on(context, next)
    }

    fn poll_output(&mut self, context: &mut Context<'_>) -> Poll<Result<Option<Bytes>, Refusal>> {
        loop {
            if let Some(file) = &mut self.file {
                match ready!(file.poll_next(context))? {
                    None => self.file = None,
                    block => return Poll::Ready(Ok(block)),
                }
            }
            match ready!(self.exchange.poll_output(context))? {
                Some(Output::Piece { bytes, .. }) => {
                    self.front.dispatcher.borrow_mut().acknowledge(&self.exchange, bytes.len());
                    return Poll::Ready(Ok(Some(bytes)));
                }
                Some(Output::File(range)) => self.file = Some(FileSender::new(range)),
                Some(Output::Spooling | Output::Close { .. }) => {
                    return Poll::Ready(Err(Refusal::BadReply));
                }
                None => return Poll::Ready(Ok(None)),
            }
        }
    }
}
