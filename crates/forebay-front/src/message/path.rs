//! A request's path as routes and static files see it.

use std::borrow::Cow;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode, percent_encode};

use super::coding::Coding;

/// All but what RFC 3986 §3.3 allows in a path.
const ENCODED: &AsciiSet = &{
    let (mut set, mut allowed) =
        (NON_ALPHANUMERIC.union(AsciiSet::EMPTY), b"/-._~!$&'()*+,;=:@".as_slice());
    while let [byte, rest @ ..] = allowed {
        (set, allowed) = (set.remove(*byte), rest);
    }
    set
};

/// Decoded, without the root path, and with no empty, `.` or `..` segment.
pub(crate) struct Path {
    /// With no final slash, so that of `/` is empty.
    normal: Vec<u8>,
    pub(crate) ends_with_slash: bool,
    /// An app that got it as it came could take it for another path.
    pub(crate) is_ambiguous: bool,
}

impl Path {
    pub(crate) fn new(raw: &str, root: &str) -> Self {
        Self::of_bytes(raw.as_bytes(), root)
    }

    pub(crate) fn of_bytes(raw: &[u8], root: &str) -> Self {
        let decoded: Cow<[u8]> = percent_decode(raw).into();
        let segments = || decoded.split(|byte| *byte == b'/');
        let mut normal = Vec::with_capacity(decoded.len());
        for segment in segments() {
            match segment {
                b"" | b"." => {}
                b".." => normal.truncate(memchr::memrchr(b'/', &normal).unwrap_or(0)),
                _ => normal.extend([b"/", segment].into_iter().flatten()),
            }
        }
        let has_root = strip(&normal, root).is_some();
        if has_root {
            normal.drain(..root.len());
        }
        Self {
            normal,
            ends_with_slash: matches!(segments().next_back(), Some(b"" | b"." | b"..")),
            is_ambiguous: segments().any(|segment| segment == b"..")
                || has_root != strip(&decoded, root).is_some(),
        }
    }

    /// Whether it could lead to `prefix`. It errs on the side of yes: some file systems ignore
    /// case, a pattern's `$` ignores a final line break, and a file may have compressed copies.
    pub(crate) fn resembles(&self, prefix: &str) -> bool {
        self.normal.split_at_checked(prefix.len()).is_some_and(|(start, rest)| {
            let is_suffix = |coding: &Coding| rest.eq_ignore_ascii_case(coding.suffix().as_bytes());
            start.eq_ignore_ascii_case(prefix.as_bytes())
                && (matches!(rest, [] | [b'/' | b';' | b'\\' | 0..b' ', ..])
                    || Coding::SMALLEST_FIRST.iter().any(is_suffix))
        })
    }

    /// The encoded path, with `target` in place of `prefix`. The rest has no empty segment, so the
    /// result cannot begin as a host does.
    pub(crate) fn moved(&self, prefix: &str, target: &str) -> String {
        match (self.under(prefix).unwrap_or_default(), self.ends_with_slash) {
            (b"", false) => target.into(),
            (rest, ends_with_slash) => {
                let slash = if ends_with_slash { "/" } else { "" };
                [target.trim_end_matches('/'), &encode(rest), slash].concat()
            }
        }
    }

    /// What follows `prefix`: nothing, or a slash and more.
    pub(crate) fn under(&self, prefix: &str) -> Option<&[u8]> {
        strip(&self.normal, prefix)
    }
}

/// Only whole segments count, so `/apple` is not under `/app`.
pub(crate) fn strip<'a>(path: &'a [u8], prefix: &str) -> Option<&'a [u8]> {
    path.strip_prefix(prefix.as_bytes()).filter(|rest| matches!(rest, [] | [b'/', ..]))
}

pub(crate) fn encode(path: &[u8]) -> String {
    percent_encode(path, ENCODED).to_string()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const SEGMENT: &str =
        r"(app|admin|%61dmin|a|\.|%2e|\.\.|%2[eE]\.|%2e%2e|%252e%252e|%00|\.\.;|)";

    fn is_caught(raw: &str, root: &str, prefix: &str) -> bool {
        Path::new(raw, root).resembles(prefix)
    }

    fn spellings() -> impl Strategy<Value = String> {
        prop::string::string_regex(&format!("/({SEGMENT}(/|/|/|%2[fF]|%5c)){{0,6}}{SEGMENT}"))
            .unwrap()
    }

    #[test]
    fn an_access_rule_catches_its_own_segments_and_no_others() {
        let caught =
            ["/admin", "/app/admin/x", "//ADMIN", "/admin%0a", "/admin;a", "/a/../app/admin.gz"];
        let free = ["/", "/app", "/administrator", "/admin.json", "/a/admin", "/app/app/admin"];

        assert_eq!(caught.map(|raw| is_caught(raw, "/app", "/admin")), [true; 6]);
        assert_eq!(free.map(|raw| is_caught(raw, "/app", "/admin")), [false; 6]);
        assert!(is_caught("/", "", "") && !is_caught("/app/x", "/app", "/app"));
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(6),
            failure_persistence: None,
            cases: 2000,
            ..ProptestConfig::default()
        })]

        #[test]
        fn no_spelling_leaves_a_segment_that_leads_up(raw in spellings(), root in "(/app)?") {
            let path = Path::new(&raw, &root);
            let mut segments = path.normal.split(|byte| *byte == b'/');

            prop_assert_eq!(segments.next(), Some(&b""[..]));
            prop_assert!(segments.all(|segment| !matches!(segment, b"" | b"." | b"..")));
            prop_assert_eq!(Path::new(&encode(&path.normal), "").normal, path.normal);
        }

        #[test]
        fn no_spelling_slips_past_an_access_rule(raw in spellings(), root in "(/app)?") {
            let path = Path::new(&raw, &root);
            let sent = if path.is_ambiguous { format!("{root}{}", path.moved("", "")) } else { raw };
            let decoded: Vec<u8> = percent_decode(sent.as_bytes()).collect();
            let seen = strip(&decoded, &root).unwrap_or(&decoded).split(|byte| *byte == b'/');
            let seen: Vec<_> = seen.filter(|segment| !matches!(*segment, b"" | b".")).collect();

            prop_assert!(!seen.contains(&&b".."[..]));
            prop_assert!(seen.first() != Some(&&b"admin"[..]) || path.resembles("/admin"));
        }
    }
}
