//! How requests are answered: by a chain of stages, each of which knows only the next.

use std::rc::Rc;

use super::request::Request;
use crate::message::response::Response;

pub(crate) trait Service {
    async fn call(&self, request: &mut Request) -> Response;
}

pub(crate) trait Stage {
    /// Answers the request, or has `next` do so and perhaps changes the reply.
    async fn respond(&self, request: &mut Request, next: &impl Service) -> Response;
}

pub(crate) struct Chain<S, N>(pub(crate) S, pub(crate) N);

impl<S: Stage, N: Service> Service for Chain<S, N> {
    #[inline]
    fn call(&self, request: &mut Request) -> impl Future<Output = Response> {
        self.0.respond(request, &self.1)
    }
}

impl<N: Service> Service for Rc<N> {
    #[inline]
    fn call(&self, request: &mut Request) -> impl Future<Output = Response> {
        N::call(self, request)
    }
}

/// A stage that is off costs one branch, and adds nothing to the size of a request's future.
impl<S: Stage> Stage for Option<S> {
    #[inline]
    async fn respond(&self, request: &mut Request, next: &impl Service) -> Response {
        match self {
            None => next.call(request).await,
            Some(stage) => Box::pin(stage.respond(request, next)).await,
        }
    }
}
