//! What tells two requests apart, and which of them are somebody's own.

use forebay_http1::target;
use http::header::{CONTENT_LOCATION, FORWARDED, HOST, LOCATION};
use http::request::Parts;
use http::{HeaderMap, Uri};

use crate::message::headers::list;
use crate::message::peer::Peer;

/// Frameworks build URLs from these, or route by them, and say nothing of it in `Vary`.
const KEYED_PREFIXES: [&str; 7] = [
    "x-forwarded-",
    "x-original-",
    "x-rewrite-",
    "x-script-",
    "x-http-method",
    "x-method-",
    "x-host",
];
/// These differ for each client or each request.
const UNKEYED: [&str; 3] = ["x-forwarded-for", "x-original-forwarded-for", "x-forwarded-by"];
/// A header with one of these in its name is taken for a credential...
const CREDENTIAL_WORDS: [&str; 17] = [
    "assertion",
    "auth",
    "cert",
    "cookie",
    "credential",
    "email",
    "jwt",
    "key",
    "oidc",
    "passw",
    "principal",
    "secret",
    "session",
    "signature",
    "ssl-client",
    "token",
    "user",
];
/// ...unless it begins with one of these, as most of a browser's do.
const ANYBODYS: [&str; 5] = ["accept", "sec-", "user-agent", "host", "connection"];

/// Each part has its length before it, but for the target at the end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Key {
    bytes: Vec<u8>,
    target_at: usize,
}

impl Key {
    /// `None` with no Host, for which the app would use the address that was connected to.
    pub(super) fn of(parts: &Parts, peer: &Peer) -> Option<Self> {
        let (host, target) = (parts.headers.get(HOST)?.as_bytes(), target::whole(parts));
        let mut bytes = Vec::with_capacity(host.len() + target.len() + 32);
        let mut add = |name: &str, value: &[u8]| {
            for part in [name.as_bytes(), value] {
                bytes.extend_from_slice(&(part.len() as u32).to_le_bytes());
                bytes.extend_from_slice(part);
            }
        };
        add(if peer.is_secure { "https" } else { "http" }, host);
        peer.root_path.iter().for_each(|root| add("/", root.as_bytes()));
        for (name, value) in &parts.headers {
            if is_keyed(name.as_str()) {
                add(name.as_str(), value.as_bytes());
            }
        }
        let pairs = list(&parts.headers, FORWARDED).flat_map(|it| it.split(|byte| *byte == b';'));
        pairs.filter(|pair| !names_a_node(pair)).for_each(|pair| add(FORWARDED.as_str(), pair));
        for (name, value) in peer.variables.as_deref().unwrap_or_default() {
            let repeats_the_target = name == "REQUEST_URI" && value == target.as_bytes();
            if !repeats_the_target && !names_the_client(name) {
                add("=", &[name.as_bytes(), b"=", value].concat());
            }
        }
        add("", b"");
        let target_at = bytes.len();
        bytes.extend_from_slice(target.as_bytes());
        Some(Self { bytes, target_at })
    }

    pub(super) fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Those of the same host that the reply to a write says it has changed too (RFC 9111 §4.4).
    pub(super) fn others_changed(&self, host: &[u8], reply: &HeaderMap) -> Vec<Self> {
        let other = |name| {
            let url = Uri::try_from(reply.get(name)?.as_bytes()).ok()?;
            let is_own =
                |it: &http::uri::Authority| it.as_str().as_bytes().eq_ignore_ascii_case(host);
            let target = url.path_and_query().filter(|_| url.authority().is_none_or(is_own))?;
            let bytes = [self.bytes.get(..self.target_at)?, target.as_str().as_bytes()].concat();
            Some(Self { bytes, target_at: self.target_at })
        };
        [LOCATION, CONTENT_LOCATION].into_iter().filter_map(other).collect()
    }
}

/// Under WSGI a name with an underscore could pose as one that a reply varies by.
fn is_keyed(name: &str) -> bool {
    name.as_bytes().contains(&b'_')
        || (name.starts_with("x-")
            && KEYED_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
            && !UNKEYED.contains(&name))
}

fn names_a_node(pair: &[u8]) -> bool {
    let name = pair.split(|byte| *byte == b'=').next().unwrap_or_default().trim_ascii();
    name.eq_ignore_ascii_case(b"for") || name.eq_ignore_ascii_case(b"by")
}

fn names_the_client(variable: &str) -> bool {
    variable == "REMOTE_USER" || variable.starts_with("SSL_CLIENT_")
}

/// Whether it has a cookie or credentials. A wrong yes costs only a hit.
pub(super) fn is_personal(headers: &HeaderMap, peer: &Peer) -> bool {
    let is_credential = |name: &str| {
        !ANYBODYS.iter().any(|start| name.starts_with(start))
            && CREDENTIAL_WORDS.iter().any(|word| name.contains(word))
    };
    let mut variables = peer.variables.as_deref().unwrap_or_default().iter();
    headers.keys().any(|name| is_credential(name.as_str()))
        || variables.any(|(name, value)| names_the_client(name) && !value.is_empty())
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::net::SocketAddr;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::message::peer::LocalEnd;

    /// Its scheme, root path, host, target and forwarding headers.
    type Seen = (bool, Option<String>, String, String, BTreeMap<String, String>);

    fn peer(is_secure: bool) -> Peer {
        let local = LocalEnd::new(SocketAddr::from(([127, 0, 0, 1], 80)).into());
        Peer::new(None, None, local, is_secure)
    }

    fn key_of((is_secure, root, host, target, headers): &Seen) -> Key {
        let request = http::Request::get(target).header(HOST, host);
        let request = headers.iter().fold(request, |it, (name, value)| it.header(name, value));
        let mut peer = peer(*is_secure);
        peer.root_path = root.as_deref().map(Box::from);
        Key::of(&request.body(()).unwrap().into_parts().0, &peer).unwrap()
    }

    /// Few choices, which differ in where one part ends and the next begins.
    fn requests() -> impl Strategy<Value = Seen> {
        let headers = prop::collection::btree_map("x-forwarded-(host|prefix)|a_b", "/?a?", 0..2);
        (any::<bool>(), prop::option::of("(/a)?"), r"[aA]\.?(:80)?", r"(/a|/%61)?/(\?a?)?", headers)
    }

    #[test]
    fn credentials_are_known_by_their_names() {
        let is_personal = |name: &str| {
            let headers = HeaderMap::from_iter([(name.parse().unwrap(), 1.into())]);
            is_personal(&headers, &peer(false))
        };

        let own = ["cookie", "authorization", "x-api-key", "x-accesstoken", "x-userid"];
        assert_eq!(own.map(is_personal), [true; 5]);
        let anybodys = ["user-agent", "sec-fetch-user", "accept", "x-forwarded-for", "keep-alive"];
        assert_eq!(anybodys.map(is_personal), [false; 5]);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(6),
            failure_persistence: None,
            cases: 20,
            ..ProptestConfig::default()
        })]

        #[test]
        fn requests_that_the_app_could_tell_apart_never_share_a_key(
            all in prop::collection::vec(requests(), 300),
        ) {
            let mut by_key = BTreeMap::new();
            for seen in &all {
                prop_assert_eq!(*by_key.entry(key_of(seen).bytes).or_insert(seen), seen);
            }
            let distinct: std::collections::BTreeSet<_> = all.iter().collect();
            prop_assert_eq!(by_key.len(), distinct.len());
        }
    }
}
