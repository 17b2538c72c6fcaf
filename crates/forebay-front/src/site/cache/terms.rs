//! Whether a reply may be shared, with whom, and for how long.

use std::time::{Duration, SystemTime};

use headers::{Date, HeaderMapExt};
use http::header::{AGE, CACHE_CONTROL, DATE, EXPIRES, PRAGMA, SET_COOKIE, VARY};
use http::{HeaderMap, HeaderValue};
use http_cache_semantics::{CacheOptions, CachePolicy};

use crate::message::headers::{has_token, is_event_stream, names_a_file};
use crate::message::response::Response;

/// Only what the app says counts, so nothing is guessed from `Last-Modified` or `immutable`.
const OPTIONS: CacheOptions = CacheOptions {
    shared: true,
    cache_heuristic: 0.0,
    immutable_min_time_to_live: Duration::ZERO,
    ignore_cargo_cult: false,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Terms {
    /// Its age when it came.
    pub(super) first_age: Duration,
    /// The ages up to which it is fresh, and may be served in each of two cases.
    pub(super) fresh_until: Duration,
    pub(super) while_revalidating_until: Duration,
    pub(super) on_error_until: Duration,
    /// Requests with a cookie or credentials may have it too.
    pub(super) is_public: bool,
}

impl Terms {
    /// `None` if it is not to be kept. `usual` is the route's lifetime, for a reply that has none.
    pub(super) fn of(reply: &Response, is_personal: bool, usual: Option<Duration>) -> Option<Self> {
        let (headers, now) = (reply.headers(), SystemTime::now());
        let said = Directives::of(headers)?;
        let is_own = headers.contains_key(SET_COOKIE)
            || has_token(headers, VARY, b"*")
            || said.has("no-cache")
            || names_a_file(headers)
            || is_event_stream(headers);
        let policy = said.policy(reply, now)?;
        let has_lifetime =
            said.has("s-maxage") || said.has("max-age") || headers.contains_key(EXPIRES);
        let is_public = has_lifetime && said.has("public");
        if is_own || !policy.is_storable() || (is_personal && !is_public) {
            return None;
        }
        let fresh_until = match has_lifetime {
            true => policy.time_to_live(now),
            false => usual.filter(|_| !has_token(headers, PRAGMA, b"no-cache"))?,
        };
        let may_be_stale = !said.has("must-revalidate") && !said.has("proxy-revalidate");
        let until = |name| {
            let more = said.seconds(name).filter(|_| may_be_stale);
            fresh_until.saturating_add(more.unwrap_or_default())
        };
        let terms = Self {
            first_age: first_age(headers, now)?,
            fresh_until,
            while_revalidating_until: until("stale-while-revalidate"),
            on_error_until: until("stale-if-error"),
            is_public,
        };
        (terms.first_age < terms.while_revalidating_until.max(terms.on_error_until))
            .then_some(terms)
    }
}

/// `None` if its `Age` is not one number, as it could then be any age.
fn first_age(headers: &HeaderMap, now: SystemTime) -> Option<Duration> {
    let mut ages = headers.get_all(AGE).iter();
    let said: u32 = ages.next().map_or(Some(0), |age| age.to_str().ok()?.parse().ok())?;
    let since_date = headers.typed_get::<Date>().and_then(|it| now.duration_since(it.into()).ok());
    let seconds = since_date.map_or(0, |it| it.as_secs()).max(said.into());
    ages.next().is_none().then_some(Duration::from_secs(seconds))
}

/// A `Cache-Control`, as names in lower case and values without quotes.
///
/// http-cache-semantics would miss a `Private` and read inside quotes, so it gets only these.
struct Directives(Vec<(String, String)>);

impl Directives {
    /// `None` if it cannot be read, and so might hide a `private`.
    fn of(headers: &HeaderMap) -> Option<Self> {
        let mut all = Vec::new();
        for line in headers.get_all(CACHE_CONTROL) {
            let (mut is_quoted, mut is_escaped) = (false, false);
            let is_separator = |character| {
                is_quoted ^= character == '"' && !is_escaped;
                is_escaped = is_quoted && !is_escaped && character == '\\';
                matches!(character, ',' | ';') && !is_quoted
            };
            for directive in line.to_str().ok()?.split(is_separator) {
                let (name, value) = directive.split_once('=').unwrap_or((directive, ""));
                let value = value.trim().trim_matches('"').into();
                // People leave out commas, as in `private max-age=60`.
                let mut names: Vec<_> =
                    name.split_whitespace().map(str::to_ascii_lowercase).collect();
                let last = names.pop().map(|name| (name, value));
                all.extend(names.into_iter().map(|name| (name, String::new())).chain(last));
            }
            if is_quoted {
                return None;
            }
        }
        Some(Self(all))
    }

    fn value(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|(other, _)| other == name).map(|(_, value)| value.as_str())
    }

    fn has(&self, name: &str) -> bool {
        self.value(name).is_some()
    }

    /// One that is not a number is 0.
    fn seconds(&self, name: &str) -> Option<Duration> {
        Some(Duration::from_secs(self.value(name)?.parse().unwrap_or(0)))
    }

    fn policy(&self, reply: &Response, now: SystemTime) -> Option<CachePolicy> {
        let (request, mut plain) = (http::Request::new(()), http::Response::new(()));
        *plain.status_mut() = reply.status();
        for name in ["no-store", "private", "public", "s-maxage", "max-age"] {
            if let Some(value) = self.seconds(name) {
                let directive =
                    HeaderValue::try_from(format!("{name}={}", value.as_secs())).ok()?;
                plain.headers_mut().append(CACHE_CONTROL, directive);
            }
        }
        let dates = reply.headers().iter().filter(|(name, _)| matches!(**name, DATE | EXPIRES));
        plain.headers_mut().extend(dates.map(|(name, value)| (name.clone(), value.clone())));
        Some(CachePolicy::new_options(&request, &plain, now, OPTIONS))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lifetime(lines: &str, is_personal: bool, usual: Option<u64>) -> Option<u64> {
        let mut reply = Response::default();
        for (name, value) in lines.lines().filter_map(|line| line.split_once(": ")) {
            reply
                .headers_mut()
                .append(name.parse::<http::HeaderName>().unwrap(), value.parse().unwrap());
        }
        let terms = Terms::of(&reply, is_personal, usual.map(Duration::from_secs))?;
        Some(terms.fresh_until.as_secs())
    }

    #[test]
    fn no_spelling_of_a_refusal_is_overruled() {
        for lines in [
            "cache-control: max-age=60, Private",
            "cache-control: private max-age=60",
            "cache-control: max-age=60; private",
            "cache-control: max-age=60\ncache-control: NO-STORE",
            "cache-control: public, max-age=60, private=\"x\"",
            "cache-control: max-age=60, x=\"y, private",
            "cache-control: no-cache",
            "cache-control: max-age=0",
            "cache-control: public, max-age=60\nset-cookie: a=b",
            "cache-control: max-age=60\nvary: accept, *",
            "cache-control: max-age=60\nage: 18446744073709551615",
            "expires: 0",
            "pragma: no-cache",
        ] {
            assert_eq!(lifetime(lines, false, Some(5)), None, "{lines}");
        }
    }

    #[test]
    fn the_apps_lifetime_comes_before_the_routes() {
        assert_eq!(lifetime("", false, None), None);
        assert_eq!(lifetime("", false, Some(5)), Some(5));
        assert_eq!(lifetime("cache-control: max-age=9, S-Maxage=\"7\"", false, Some(5)), Some(7));
        assert_eq!(lifetime("cache-control: x=\"max-age=9\", max-age=1", false, None), Some(1));
    }

    #[test]
    fn a_reply_to_credentials_is_kept_only_if_the_app_made_it_public() {
        assert_eq!(lifetime("cache-control: s-maxage=9", true, Some(5)), None);
        assert_eq!(lifetime("cache-control: public", true, Some(5)), None);
        assert_eq!(lifetime("cache-control: public, max-age=9", true, None), Some(9));
    }
}
