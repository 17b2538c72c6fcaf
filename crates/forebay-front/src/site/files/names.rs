//! What a static file's name says of it.

use http::HeaderValue;

use crate::message::file::split_extension;

/// `path` is relative to its directory.
pub(super) fn is_hidden(path: &[u8]) -> bool {
    path.split(|byte| *byte == b'/').any(|name| name.starts_with(b".") && name != b".well-known")
}

pub(super) fn cache_control(name: &[u8]) -> HeaderValue {
    HeaderValue::from_static(match is_hashed(name) {
        true => "public, max-age=315360000, immutable",
        false => "public, max-age=60",
    })
}

/// A wrong yes would keep an old file in browsers for years, so dates and the ids in the names of
/// uploads must not pass. Django's hashes have twelve digits; only bundles may have others.
fn is_hashed(name: &[u8]) -> bool {
    let Some((stem, extension)) = split_extension(name) else { return false };
    let is_bundle = matches!(extension, b"js" | b"mjs" | b"css");
    let is_hash = |part: &[u8]| {
        let has_digit = part.iter().any(u8::is_ascii_digit);
        (part.len() == 12 || (is_bundle && has_digit && (8..=64).contains(&part.len())))
            && part.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
            && part.iter().any(u8::is_ascii_lowercase)
    };
    stem.split(|byte| *byte == b'.' || (is_bundle && *byte == b'-')).skip(1).any(is_hash)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_hash_makes_a_name_immutable() {
        let hashed = [
            "a.db8f2edc0c8a.css",
            "abcdefab.abcdefabcdef.png",
            "a.8f3a2b1c.chunk.js",
            "a-8f3a2b1c.js",
        ];
        let plain = ["8f3a2b1c.js", "a.202401011200.js", "a.a1b2c3d4.pdf", "a716-44665544000a.jpg"];

        assert_eq!(hashed.map(|name| is_hashed(name.as_bytes())), [true; 4]);
        assert_eq!(plain.map(|name| is_hashed(name.as_bytes())), [false; 4]);
    }
}
