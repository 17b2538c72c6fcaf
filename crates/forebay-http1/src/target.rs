//! A request's path and query. Take them from here, and not from `Parts::uri`.
//!
//! A `Uri` cannot hold all that other servers pass to an app, as in `/?where=age>3`. So it holds a
//! stand-in for each such character, and the real text is kept beside it. One byte stands for one,
//! where an escape would take three, so hyper's size limits still measure what the client sent.

use std::borrow::Cow;

use http::Uri;
use http::request::Parts;

/// Allowed in a path and a query, but not in a scheme, a host or a version, which stay malformed.
const STAND_IN: u8 = b'|';

/// Among a request's extensions, if its `Uri` has stand-ins.
#[derive(Clone)]
struct Unmasked {
    whole: String,
    escaped_path: String,
}

/// For routes, files and logs: with `<`, `>` and backticks escaped.
#[inline]
pub fn path(parts: &Parts) -> &str {
    parts.extensions.get::<Unmasked>().map_or_else(|| parts.uri.path(), |it| &it.escaped_path)
}

/// As it came.
#[inline]
pub fn query(parts: &Parts) -> Option<&str> {
    parts.extensions.get::<Unmasked>().map_or_else(|| parts.uri.query(), |it| split(&it.whole).1)
}

/// For the app: the path and the query as they came.
#[inline]
pub fn whole(parts: &Parts) -> Cow<'_, str> {
    if let Some(unmasked) = parts.extensions.get::<Unmasked>() {
        return unmasked.whole.as_str().into();
    }
    let path = parts.uri.path();
    match (parts.uri.path_and_query(), parts.uri.query()) {
        (Some(target), _) if target.as_str().starts_with(path) => target.as_str().into(),
        // An absolute URL whose path is empty.
        (_, Some(query)) => format!("{path}?{query}").into(),
        (_, None) => path.into(),
    }
}

/// Gives the request a new path and query. `None` if they are too long.
pub fn replace(parts: &mut Parts, target: &str) -> Option<()> {
    parts.uri = Uri::try_from(masked(target)).ok()?;
    parts.extensions.remove::<Unmasked>();
    if needs_mask(target.as_bytes()) { unmask(parts, target.as_bytes()) } else { Some(()) }
}

/// Escapes what a `Uri` would refuse in the path or the query.
pub fn escape(url: &str) -> String {
    let (path, query) = split(url);
    let escape = |text: &str| text.replace('<', "%3C").replace('>', "%3E");
    let path = escape(path).replace('`', "%60");
    match query {
        Some(query) => format!("{path}?{}", escape(query).replace('"', "%22")),
        None => path,
    }
}

/// It does not stop early, so that the compiler can test many bytes at once.
#[inline]
pub(crate) fn needs_mask(bytes: &[u8]) -> bool {
    bytes.iter().fold(false, |found, byte| found | is_refused(*byte))
}

pub(crate) fn mask(bytes: &mut [u8]) {
    bytes.iter_mut().filter(|byte| is_refused(**byte)).for_each(|byte| *byte = STAND_IN);
}

/// `None` if the request's `Uri` was not made by masking `target`.
pub(crate) fn unmask(parts: &mut Parts, target: &[u8]) -> Option<()> {
    let target = str::from_utf8(target.split(|byte| *byte == b'#').next()?).ok()?;
    let (start, query) = split(target);
    // A scheme and a host may come first, and then a path of `/` may be left out.
    let path = match parts.uri.path() {
        "/" => "/",
        path => start.get(start.len().checked_sub(path.len())?..)?,
    };
    if masked(path) != parts.uri.path().as_bytes()
        || query.map(masked).as_deref() != parts.uri.query().map(str::as_bytes)
    {
        return None;
    }
    let whole = query.map_or_else(|| path.into(), |query| format!("{path}?{query}"));
    parts.extensions.insert(Unmasked { whole, escaped_path: escape(path) });
    Some(())
}

/// In a path, in a query, or in both.
#[inline]
fn is_refused(byte: u8) -> bool {
    (byte == b'"') | (byte == b'<') | (byte == b'>') | (byte == b'`')
}

fn masked(text: &str) -> Vec<u8> {
    let mut bytes = Vec::from(text);
    mask(&mut bytes);
    bytes
}

fn split(target: &str) -> (&str, Option<&str>) {
    target.split_once('?').map_or((target, None), |(path, query)| (path, Some(query)))
}
