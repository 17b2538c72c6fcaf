//! A copy of the bytes in which the latest request's head arrived.
//!
//! Given both Transfer-Encoding and Content-Length, hyper drops the length without a trace, goes by
//! the chunks and closes afterwards. That is safe, and is what happens if the head was pipelined so
//! as to miss this copy. But a proxy in front may have gone by the length, so it is better refused.

use std::cell::{Cell, RefCell};

/// More than this is not kept from one request to the next.
const KEPT_CAPACITY: usize = 16 * 1024;
/// hyper's own limit.
const MAX_HEADERS: usize = 100;

#[derive(Default)]
pub(crate) struct RecentInput {
    /// Bounded, since hyper refuses a head that grows too large.
    bytes: RefCell<Vec<u8>>,
    is_spent: Cell<bool>,
}

impl RecentInput {
    pub(crate) fn record(&self, input: &[u8]) {
        let mut bytes = self.bytes.borrow_mut();
        if self.is_spent.take() {
            bytes.clear();
            bytes.shrink_to(KEPT_CAPACITY);
        }
        bytes.extend_from_slice(input);
    }

    pub(super) fn handle_request(&self) {
        self.is_spent.set(true);
    }

    /// Whether the first chunked request among them also declared a length.
    pub(super) fn has_two_framings(&self) -> bool {
        let bytes = self.bytes.borrow();
        let mut rest = bytes.as_slice();
        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        loop {
            let mut head = httparse::Request::new(&mut headers);
            let Ok(httparse::Status::Complete(size)) = head.parse(rest) else { return false };
            let find =
                |name| head.headers.iter().find(|header| header.name.eq_ignore_ascii_case(name));
            let length = find("content-length");
            if find("transfer-encoding").is_some() {
                return length.is_some();
            }
            let length = length.and_then(|header| str::from_utf8(header.value).ok()?.parse().ok());
            rest = rest.get(size.saturating_add(length.unwrap_or(0))..).unwrap_or_default();
        }
    }
}
