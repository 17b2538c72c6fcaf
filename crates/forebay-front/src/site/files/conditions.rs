//! Conditional and range requests, in the order of RFC 9110 §13.2.2.

use std::time::{Duration, UNIX_EPOCH};

use headers::{ETag, HeaderMapExt, IfMatch, IfModifiedSince, IfNoneMatch, IfUnmodifiedSince};
use http::Method;
use http::header::{ETAG, IF_RANGE, LAST_MODIFIED, RANGE};
use http::request::Parts;

use super::asset::Asset;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Answer {
    Whole,
    /// Both bytes are in the file, in this order.
    Part {
        first: u64,
        last: u64,
    },
    NotModified,
    Changed,
    OutOfRange,
}

pub(super) fn judge(parts: &Parts, asset: &Asset) -> Answer {
    let (headers, modified) = (&parts.headers, UNIX_EPOCH + Duration::from_secs(asset.modified));
    let tag = || asset.headers.typed_get::<ETag>();
    let has_changed = match headers.typed_get::<IfMatch>() {
        Some(wanted) => !tag().is_some_and(|tag| wanted.precondition_passes(&tag)),
        None => headers
            .typed_get()
            .is_some_and(|it: IfUnmodifiedSince| !it.precondition_passes(modified)),
    };
    let is_cached = match headers.typed_get::<IfNoneMatch>() {
        Some(known) => tag().is_some_and(|tag| !known.precondition_passes(&tag)),
        None => headers.typed_get().is_some_and(|it: IfModifiedSince| !it.is_modified(modified)),
    };
    // `headers::IfRange` takes any later date too, which after a rollback would join two files.
    let validators = [ETAG, LAST_MODIFIED];
    let is_same = |given| validators.iter().any(|name| asset.headers.get(name) == Some(given));
    match headers.get(RANGE) {
        _ if has_changed => Answer::Changed,
        _ if is_cached => Answer::NotModified,
        Some(range) if parts.method == Method::GET && headers.get(IF_RANGE).is_none_or(is_same) => {
            read_range(range.as_bytes(), asset.size).unwrap_or(Answer::Whole)
        }
        _ => Answer::Whole,
    }
}

/// `None` for what may be ignored: several ranges, another unit, or nonsense.
/// `headers::Range` drops a suffix that is longer than the file, where RFC 9110 gives all of it.
fn read_range(value: &[u8], size: u64) -> Option<Answer> {
    let (unit, range) = str::from_utf8(value).ok()?.split_once('=')?;
    let (first, last) =
        range.trim().split_once('-').filter(|_| unit.eq_ignore_ascii_case("bytes"))?;
    let number = |text: &str| {
        let is_number = !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
        is_number.then(|| text.parse().unwrap_or(u64::MAX))
    };
    let (first, last) = match (first, last) {
        ("", count) => (size.saturating_sub(number(count)?), u64::MAX),
        (first, "") => (number(first)?, u64::MAX),
        (first, last) => Some((number(first)?, number(last)?)).filter(|it| it.0 <= it.1)?,
    };
    Some(if first < size {
        Answer::Part { first, last: last.min(size - 1) }
    } else {
        Answer::OutOfRange
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(6),
            failure_persistence: None,
            cases: 2000,
            ..ProptestConfig::default()
        })]

        #[test]
        fn no_range_reaches_outside_its_file(
            value in "bytes=([0-9]{0,2}|9{22})-([0-9]{0,2}|9{22})(,0-1)?",
            size in 0..50_u64,
        ) {
            if let Some(Answer::Part { first, last }) = read_range(value.as_bytes(), size) {
                prop_assert!(first <= last && last < size);
            }
        }
    }
}
