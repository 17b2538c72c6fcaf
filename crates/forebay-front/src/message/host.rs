//! A request's host as routes see it.

use http::HeaderMap;
use http::header::HOST;

use super::peer::Peer;

/// In lower case, with no port or final dot. It is empty if the request names none.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Host(Vec<u8>);

impl Host {
    /// `None` if it is not a plain name or address, since frameworks would each read it their own way.
    pub(crate) fn of(headers: &HeaderMap, peer: &Peer) -> Option<Self> {
        let named = headers.get(HOST).map(|it| it.as_bytes()).filter(|it| !it.is_empty());
        Self::new(named.or(peer.variable("SERVER_NAME")).unwrap_or_default())
    }

    fn new(authority: &[u8]) -> Option<Self> {
        let port = memchr::memrchr(b':', authority).filter(|_| !authority.ends_with(b"]"));
        let (name, port) = authority.split_at(port.unwrap_or(authority.len()));
        let is_plain = match name {
            [b'[', address @ .., b']'] => {
                address.iter().all(|it| it.is_ascii_hexdigit() || b":.".contains(it))
            }
            _ => name.iter().all(|it| it.is_ascii_alphanumeric() || b"-._".contains(it)),
        };
        let mut name = name.to_ascii_lowercase();
        while name.pop_if(|last| *last == b'.').is_some() {}
        (is_plain && port.iter().skip(1).all(u8::is_ascii_digit)).then_some(Self(name))
    }

    /// `None` if it is not that name, or under that `*.name`. A closer match is higher, and over 0.
    pub(crate) fn closeness(&self, pattern: &str) -> Option<usize> {
        match pattern.strip_prefix('*') {
            Some(parent) => self.0.ends_with(parent.as_bytes()).then_some(pattern.len()),
            None => (self.0 == pattern.as_bytes()).then_some(usize::MAX),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_wildcard_covers_whole_labels_below_its_name() {
        let covers =
            |host: &str| Host::new(host.as_bytes()).unwrap().closeness("*.example.com").is_some();

        assert_eq!(["a.example.com", "a.b.example.com"].map(covers), [true; 2]);
        assert_eq!(["example.com", "anexample.com", "a.example.com.x"].map(covers), [false; 3]);
        assert_eq!(Host::new(b"[::1]:80").unwrap().closeness("[::1]"), Some(usize::MAX));
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(6),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn no_spelling_of_a_host_slips_past_its_rules(
            spelling in r"([aA]|%61)(\.|\.|%2e)[bB]\.{0,2}(:[0-9]{0,5}|:[0a:]{1,3}|,x)?",
        ) {
            let Some(host) = Host::new(spelling.as_bytes()) else {
                prop_assert!(spelling.contains(['%', ',', ':']));
                return Ok(());
            };

            prop_assert!(host.closeness("a.b").is_some() && host.closeness("*.b").is_some());
            prop_assert!(host.closeness("b").is_none() && host.closeness("*.a.b").is_none());
        }
    }
}
