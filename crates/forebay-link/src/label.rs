//! How a request is named in the log, by the front and by workers alike.

/// About the most bytes of a method and a path that are kept.
const MAX_LABEL: usize = 200;

/// The query is left out, since it often holds secrets.
#[inline]
pub fn label(method: &str, path: &str) -> String {
    let shorten =
        |text, limit| (0..=limit).rev().find_map(|end| str::get(text, ..end)).unwrap_or(text);
    if method.len() + path.len() <= MAX_LABEL {
        return [method, " ", path].concat();
    }
    [shorten(method, MAX_LABEL / 8), " ", shorten(path, MAX_LABEL), "..."].concat()
}
