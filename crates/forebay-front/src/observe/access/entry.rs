//! What a line can tell of a request.

use std::time::Duration;

use http::header::AsHeaderName;
use http::{HeaderMap, HeaderValue};

/// In bytes. What is longer is cut, and ends in three dots.
pub(super) const MAX_URL_PART: usize = 2048;
pub(super) const MAX_HEADER: usize = 512;
pub(super) const MAX_METHOD: usize = 32;

pub(super) struct Asked<'a> {
    pub(super) client: Option<&'a [u8]>,
    pub(super) method: &'a [u8],
    pub(super) path: &'a [u8],
    pub(super) query: Option<&'a [u8]>,
    pub(super) protocol: &'a [u8],
    /// It needs no escaping.
    pub(super) id: &'a [u8],
    pub(super) headers: &'a HeaderMap,
}

impl Asked<'_> {
    pub(super) fn header(&self, name: impl AsHeaderName) -> Option<&[u8]> {
        self.headers.get(name).map(HeaderValue::as_bytes)
    }
}

pub(crate) struct Ending<'a> {
    pub(crate) status: u16,
    pub(crate) bytes: u64,
    pub(crate) route: &'a str,
    pub(crate) total: Duration,
    pub(crate) queue: Duration,
    pub(crate) app: Duration,
    pub(crate) pid: Option<u32>,
}
