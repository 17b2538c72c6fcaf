//! Keeps the capitals that a WSGI app gave its header names, which some clients compare exactly.
//!
//! hyper writes `Title-Case`, which is right for most. For a name such as `ETag` it takes a table
//! of spellings, but makes one only from a head that it has parsed. So it is given such a head.

use std::cell::{Cell, RefCell};
use std::convert::Infallible;
use std::future::pending;

use forebay_link::Head;
use futures_util::FutureExt;
use http::{Extensions, Request};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use rustc_hash::FxHashMap;
use tokio::io::{join, sink};

use crate::message::response::Response;

/// An app may make names up, so both are bounded.
const MAX_TABLES: usize = 256;
const MAX_KEPT_LINES: usize = 2048;

/// hyper's tables, by the header lines that they were made from.
#[derive(Default)]
pub(super) struct Capitals(RefCell<FxHashMap<Vec<u8>, Extensions>>);

impl Capitals {
    /// `None` if `Title-Case` is right for all of the head's names.
    #[inline]
    pub(super) fn of(&self, encoded: &[u8]) -> Option<Extensions> {
        let mut lines = Vec::new();
        for (name, _) in Head::decode(encoded).ok()?.headers().map_while(Result::ok) {
            if !is_title_case(name) {
                lines.extend_from_slice(name);
                lines.extend_from_slice(b":\r\n");
            }
        }
        if lines.is_empty() { None } else { self.table_for(lines) }
    }

    fn table_for(&self, lines: Vec<u8>) -> Option<Extensions> {
        let tables = &mut *self.0.borrow_mut();
        if let Some(table) = tables.get(&lines) {
            return Some(table.clone());
        }
        let table = parse(&lines)?;
        if tables.len() >= MAX_TABLES {
            tables.clear();
        }
        if lines.len() <= MAX_KEPT_LINES {
            tables.insert(lines, table.clone());
        }
        Some(table)
    }
}

#[inline]
fn is_title_case(name: &[u8]) -> bool {
    let later = name.get(1..).unwrap_or_default();
    // A fold, unlike `all`, compiles to vector instructions.
    let is_first_right = !name.first().is_some_and(u8::is_ascii_lowercase);
    name.iter().zip(later).fold(is_first_right, |is_right, (before, byte)| {
        is_right
            & !(if *before == b'-' { byte.is_ascii_lowercase() } else { byte.is_ascii_uppercase() })
    })
}

#[cold]
fn parse(lines: &[u8]) -> Option<Extensions> {
    let head = [b"GET / HTTP/1.0\r\n", lines, b"\r\n"].concat();
    let table = Cell::new(None);
    let service = service_fn(|request: Request<Incoming>| {
        table.set(Some(request.into_parts().0.extensions));
        pending::<Result<Response, Infallible>>()
    });
    // All of the input is there, so one poll gets as far as the service.
    http1::Builder::new()
        .preserve_header_case(true)
        .serve_connection(TokioIo::new(join(head.as_slice(), sink())), service)
        .now_or_never();
    table.take()
}
