//! Reads the headers by which an app hands a request back to the front.

use std::time::Duration;

use http::{HeaderMap, HeaderName, Method};
use percent_encoding::percent_decode_str;

use super::origin::Failure;
use crate::message::refusal::Refusal;

const PARK: HeaderName = HeaderName::from_static("forebay-park");
const PROXY: HeaderName = HeaderName::from_static("forebay-proxy");
const OFFLOAD_URL: HeaderName = HeaderName::from_static("x-offloadtopoller-url");
const OFFLOAD_ARGS: HeaderName = HeaderName::from_static("x-offloadtopoller-args");

pub(super) const MAX_PATH: usize = 2048;
const DEFAULT_EVERY: Duration = Duration::from_secs(1);
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
const SECONDS: std::ops::RangeInclusive<f64> = 0.001..=86_400.0;
const MAX_EXCERPT: usize = 80;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Handoff {
    /// With the path to poll.
    Poll(String, Convention),
    Proxy(Fetch),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Convention {
    Park {
        every: Duration,
        timeout: Duration,
    },
    /// nginx's, which counts tries instead of time. Each try adds its number to the path.
    Offload,
}

/// A request to an upstream. It has no body.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Fetch {
    pub(super) method: Method,
    pub(super) upstream: String,
    pub(super) path: String,
}

/// The app's fault, in words for the log.
fn bad_header(header: &str, problem: String) -> Failure {
    Failure(Refusal::AppFailed, Some(format!("its {header} header {problem}")))
}

pub(super) fn unknown_upstream(name: &str) -> Failure {
    bad_header("Forebay-Proxy", format!("names {:?}, which no --upstream defines", excerpt(name)))
}

impl Handoff {
    /// `may_offload` is for a 418 under `--park-compat`.
    pub(super) fn read(headers: &HeaderMap, may_offload: bool) -> Result<Option<Self>, Failure> {
        let blame = |header| move |problem| bad_header(header, problem);
        let park = only(headers, &PARK).map_err(blame("Forebay-Park"))?;
        let proxy = only(headers, &PROXY).map_err(blame("Forebay-Proxy"))?;
        let handoff = match (park, proxy) {
            (Some(_), Some(_)) => Err(blame("Forebay-Park")("comes with Forebay-Proxy".into())),
            (Some(value), None) => read_park(value).map_err(blame("Forebay-Park")),
            (None, Some(value)) => read_proxy(value).map_err(blame("Forebay-Proxy")),
            (None, None) if may_offload && headers.contains_key(OFFLOAD_URL) => {
                read_offload(headers).map_err(blame("X-OffloadToPoller-Url or -Args"))
            }
            (None, None) => return Ok(None),
        };
        handoff.map(Some)
    }
}

fn only<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Result<Option<&'a str>, String> {
    let mut values = headers.get_all(name).iter();
    match (values.next().map(|value| value.to_str()), values.next()) {
        (_, Some(_)) => Err("is given twice".into()),
        (Some(Err(_)), _) => Err("is not ASCII; percent-encode the path".into()),
        (value, None) => Ok(value.and_then(Result::ok)),
    }
}

fn read_park(value: &str) -> Result<Handoff, String> {
    let mut parts = value.split(';').map(str::trim);
    let path = check_path(parts.next().unwrap_or_default())?;
    let (mut every, mut timeout) = (None, None);
    for part in parts.filter(|part| !part.is_empty()) {
        let (name, time) = part.split_once('=').unwrap_or((part, ""));
        let slot = match name.trim().to_ascii_lowercase().as_str() {
            "every" => &mut every,
            "timeout" => &mut timeout,
            _ => return Err(format!("has {:?}, and takes only every and timeout", excerpt(name))),
        };
        let time = read_duration(time.trim()).ok_or_else(|| {
            format!("has {:?}; give from 1ms to a day, as in 500ms, 30s or 5m", excerpt(part))
        })?;
        if slot.replace(time).is_some() {
            return Err(format!("has {:?} twice", name.trim()));
        }
    }
    let (every, timeout) = (every.unwrap_or(DEFAULT_EVERY), timeout.unwrap_or(DEFAULT_TIMEOUT));
    Ok(Handoff::Poll(path, Convention::Park { every, timeout }))
}

fn read_duration(text: &str) -> Option<Duration> {
    let unit = text.trim_start_matches(|it: char| it.is_ascii_digit() || it == '.');
    let scale = match unit.to_ascii_lowercase().as_str() {
        "ms" => 0.001,
        "" | "s" => 1.0,
        "m" => 60.0,
        "h" => 3600.0,
        "d" => 86_400.0,
        _ => return None,
    };
    let seconds = text.strip_suffix(unit)?.parse::<f64>().ok()? * scale;
    SECONDS.contains(&seconds).then(|| Duration::from_secs_f64(seconds))
}

fn read_proxy(value: &str) -> Result<Handoff, String> {
    let named = [Method::GET, Method::POST, Method::PUT, Method::PATCH, Method::DELETE]
        .map(|method| Some((value.strip_prefix(method.as_str())?.strip_prefix(' ')?, method)));
    let (value, method) = named.into_iter().flatten().next().unwrap_or((value, Method::GET));
    let (upstream, path) = value.split_at(value.find(['/', '?']).unwrap_or(value.len()));
    if upstream.is_empty() || upstream.contains(':') {
        return Err("must be the name of an --upstream and then a path, not a URL".into());
    }
    let path = check_path(&if path.starts_with('/') { path.into() } else { format!("/{path}") })?;
    Ok(Handoff::Proxy(Fetch { method, upstream: upstream.into(), path }))
}

fn read_offload(headers: &HeaderMap) -> Result<Handoff, String> {
    let url = only(headers, &OFFLOAD_URL)?.unwrap_or_default().trim_end_matches('/');
    let id = only(headers, &OFFLOAD_ARGS)?.filter(|id| !id.is_empty()).ok_or("is missing")?;
    let path = check_path(&format!("{url}/{id}"))?;
    if path.contains('?') || path.ends_with('/') {
        return Err("has a query, or ends with a slash".into());
    }
    Ok(Handoff::Poll(path, Convention::Offload))
}

/// Part of it often comes from a client, and must not lead to another page or host.
fn check_path(target: &str) -> Result<String, String> {
    let path = target.split('?').next().unwrap_or_default();
    let decoded = percent_decode_str(path).decode_utf8_lossy().replace('\\', "/");
    // Some servers ignore what follows a semicolon in a segment.
    let is_parent = |segment: &str| segment.split(';').next() == Some("..");
    let problem = if !path.starts_with('/') {
        "must have a local path that starts with a slash, not a URL"
    } else if target.len() > MAX_PATH {
        "has a path of over 2048 bytes"
    } else if !target.bytes().all(|byte| byte.is_ascii_graphic() && !b"#\"<>`".contains(&byte)) {
        "has a path with a space or another character that must be percent-encoded"
    } else if decoded.contains("//") || decoded.split('/').any(is_parent) {
        "has a path with `..` or `//`"
    } else if decoded.contains(char::is_control) {
        "has a path with an encoded control character"
    } else {
        return Ok(target.into());
    };
    Err(format!("{problem}: {:?}", excerpt(path)))
}

fn excerpt(text: &str) -> String {
    text.chars().take(MAX_EXCERPT).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn park(path: &str, every_millis: u64, timeout_seconds: u64) -> Result<Handoff, String> {
        let every = Duration::from_millis(every_millis);
        let timeout = Duration::from_secs(timeout_seconds);
        Ok(Handoff::Poll(path.into(), Convention::Park { every, timeout }))
    }

    #[test]
    fn a_park_header_has_defaults_and_units() {
        assert_eq!(read_park("/a?b=//c"), park("/a?b=//c", 1000, 60));
        assert_eq!(read_park("/a..b;Timeout = 2M ; every=.25;"), park("/a..b", 250, 120));
    }

    #[test]
    fn a_malformed_park_header_is_refused() {
        let times = ["every", "every=0", "every=-1", "every=nan", "every=1e3", "timeout=2d"];
        let others =
            ["", "jobs", "http://host/a", "/a b", "/a#b", "/a; evry=1", "/a;every=1;every=1"];

        for value in
            times.map(|time| format!("/a; {time}")).iter().map(String::as_str).chain(others)
        {
            assert!(read_park(value).is_err(), "{value}");
        }
    }

    #[test]
    fn a_proxy_header_names_an_upstream_and_never_a_host() {
        let fetch = |method, path: &str| {
            Ok(Handoff::Proxy(Fetch { method, upstream: "up".into(), path: path.into() }))
        };
        let proxy = |path| fetch(Method::GET, path);

        assert_eq!(["up", "up?a", "up/a/b"].map(read_proxy), ["/", "/?a", "/a/b"].map(proxy));
        assert_eq!(read_proxy("POST up/a"), fetch(Method::POST, "/a"));
        assert!(["/a", "http://up/a", "up:80/a", "up//a"].iter().all(|it| read_proxy(it).is_err()));
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(5),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn no_spelling_of_a_parent_or_an_empty_segment_passes(
            before in "(/[a-z]{1,3}){0,2}",
            middle in r"(/|%2[fF]|\\|%5[cC])((\.|%2[eE]){2}(;x)?)?(/|%2[fF]|\\|%5[cC])",
            after in "[a-z]{0,3}",
        ) {
            let path = format!("{before}{middle}{after}");
            prop_assert!(check_path(&path).is_err());
        }

        #[test]
        fn any_text_is_refused_or_gives_a_local_path(value in r"/?[ -~é]{0,12}(; ?every=[0-9.a-z]{0,30})?") {
            if let Ok(Handoff::Poll(path, _)) = read_park(&value) {
                let uri: http::Uri = path.parse().unwrap();
                prop_assert!(uri.authority().is_none() && uri.path().starts_with('/'));
            }
        }
    }
}
