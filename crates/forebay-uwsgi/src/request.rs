//! What a packet's variables mean.

use std::net::IpAddr;
use std::str::FromStr;

use percent_encoding::{AsciiSet, CONTROLS, percent_decode, percent_encode};

use crate::packet::{Fault, Packet};

const NOT_IN_A_QUERY: &AsciiSet = &CONTROLS.add(b' ').add(b'#');
const NOT_IN_A_PATH: &AsciiSet = &NOT_IN_A_QUERY.add(b'?');
const NOT_IN_A_DECODED_PATH: &AsciiSet =
    &NOT_IN_A_PATH.add(b'%').add(b'"').add(b'<').add(b'>').add(b'`');

/// These describe the proxy's connection to its client, or stand in a variable of their own too.
const DROPPED_HEADERS: [&str; 7] = [
    "CONNECTION",
    "CONTENT_LENGTH",
    "CONTENT_TYPE",
    "EXPECT",
    "HOST",
    "KEEP_ALIVE",
    "TRANSFER_ENCODING",
];
/// The head or the client's address says these.
const SPENT: [&str; 7] = [
    "CONTENT_LENGTH",
    "CONTENT_TYPE",
    "PATH_INFO",
    "QUERY_STRING",
    "REMOTE_ADDR",
    "REMOTE_PORT",
    "REQUEST_METHOD",
];
/// WSGI does not let these be empty, or the server has its own value for them.
const ONLY_IF_FILLED: [&str; 4] = ["SCRIPT_NAME", "SERVER_NAME", "SERVER_PORT", "SERVER_PROTOCOL"];

#[derive(Debug)]
pub struct Request {
    /// HTTP/1.0, so that no reply is chunked; or HTTP/1.1 if it asks for an upgrade.
    pub head: Vec<u8>,
    /// `None` if the proxy names none that can be read.
    pub client: Option<IpAddr>,
    pub client_port: Option<u16>,
    pub is_secure: bool,
    /// All else that belongs in a WSGI environ. A later one overrides an earlier.
    pub variables: Vec<(String, Vec<u8>)>,
}

impl Request {
    /// `input` must begin with a whole packet.
    pub fn decode(input: &[u8]) -> Result<Self, Fault> {
        let packet = Packet::decode(input)?;
        let mut variables: Vec<_> = packet.variables.iter().filter_map(for_the_environ).collect();
        let method = packet.filled("REQUEST_METHOD").filter(|method| is_token(method));
        let mut head = [method.ok_or(Fault::Lacks("REQUEST_METHOD"))?, b" "].concat();
        head.extend(target(&packet, &mut variables)?.bytes());
        write_headers(&packet, &mut head)?;

        let is = |name, words: &[&str]| {
            packet
                .filled(name)
                .map(|it| words.iter().any(|word| it.eq_ignore_ascii_case(word.as_bytes())))
        };
        let is_secure = is("UWSGI_SCHEME", &["https"])
            .or(is("HTTPS", &["on", "1"]))
            .or(is("REQUEST_SCHEME", &["https"]));
        Ok(Self {
            head,
            client: packet.get("REMOTE_ADDR").and_then(parse),
            client_port: packet.get("REMOTE_PORT").and_then(parse),
            is_secure: is_secure.unwrap_or(false),
            variables,
        })
    }
}

/// Names with a dot, such as `wsgi.input`, are the server's own.
fn for_the_environ(&(name, value): &(&[u8], &[u8])) -> Option<(String, Vec<u8>)> {
    let name = str::from_utf8(name).ok().filter(|name| is_token(name.as_bytes()))?;
    let is_unfit = name.starts_with("HTTP_")
        || name.contains('.')
        || SPENT.contains(&name)
        || (value.is_empty() && ONLY_IF_FILLED.contains(&name));
    (!is_unfit).then(|| (name.into(), value.into()))
}

/// nginx's `rewrite` changes `PATH_INFO` and not `REQUEST_URI`, and apps go by the former.
fn target(packet: &Packet<'_>, variables: &mut Vec<(String, Vec<u8>)>) -> Result<String, Fault> {
    let mut halves = packet.get("REQUEST_URI").unwrap_or_default().splitn(2, |byte| *byte == b'?');
    let (raw_path, raw_query) = (halves.next().unwrap_or_default(), halves.next());
    let mut path = packet.get("PATH_INFO");
    if packet.has_whole_path {
        let script = packet.get("SCRIPT_NAME").unwrap_or_default();
        path = path.map(|path| path.strip_prefix(script).unwrap_or(path));
    }
    let mut target = match path {
        Some(path) if !percent_decode(raw_path).eq(path.iter().copied()) => {
            percent_encode(path, NOT_IN_A_DECODED_PATH).to_string()
        }
        None if raw_path.is_empty() => return Err(Fault::Lacks("PATH_INFO")),
        _ => percent_encode(raw_path, NOT_IN_A_PATH).to_string(),
    };
    if target.is_empty() && packet.filled("SCRIPT_NAME").is_some() {
        variables.push(("PATH_INFO".into(), Vec::new()));
    }
    if !target.starts_with('/') {
        target.insert(0, '/');
    }
    if let Some(query) = packet.get("QUERY_STRING").or(raw_query).filter(|it| !it.is_empty()) {
        let encoded = percent_encode(query, NOT_IN_A_QUERY).to_string();
        if encoded.len() != query.len() {
            variables.push(("QUERY_STRING".into(), query.into()));
        }
        target.extend(["?", &encoded]);
    }
    Ok(target)
}

fn write_headers(packet: &Packet<'_>, head: &mut Vec<u8>) -> Result<(), Fault> {
    let wants_upgrade =
        packet.filled("HTTP_UPGRADE").is_some_and(|it| it.eq_ignore_ascii_case(b"websocket"))
            && packet.get("HTTP_HOST").is_some();
    head.extend(match wants_upgrade {
        true => &b" HTTP/1.1\r\nconnection: upgrade\r\n"[..],
        false => b" HTTP/1.0\r\n",
    });
    let length = packet.filled("CONTENT_LENGTH");
    if length.is_some_and(|length| !length.iter().all(u8::is_ascii_digit)) {
        return Err(Fault::Lacks("CONTENT_LENGTH"));
    }
    let singles = [
        (&b"HOST"[..], packet.get("HTTP_HOST")),
        (b"CONTENT_TYPE", packet.filled("CONTENT_TYPE")),
        (b"CONTENT_LENGTH", length),
    ];
    let others = packet.variables.iter().filter_map(|&(name, value)| {
        let name = name.strip_prefix(b"HTTP_")?;
        let is_dropped = |other: &&str| spelling(other.as_bytes()).eq(spelling(name));
        (!DROPPED_HEADERS.iter().any(is_dropped)).then_some((name, Some(value)))
    });
    for (name, value) in singles.into_iter().chain(others) {
        let Some(value) = value else { continue };
        if !is_token(name) || value.iter().any(|byte| byte.is_ascii_control() && *byte != b'\t') {
            return Err(Fault::Header);
        }
        head.extend(spelling(name));
        head.extend([b": ", value, b"\r\n"].into_iter().flatten());
    }
    head.extend(b"\r\n");
    Ok(())
}

/// A variable's name as a header's.
fn spelling(name: &[u8]) -> impl Iterator<Item = u8> {
    name.iter().map(|byte| if *byte == b'_' { b'-' } else { byte.to_ascii_lowercase() })
}

fn is_token(text: &[u8]) -> bool {
    let is_allowed = |byte: &u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(byte);
    !text.is_empty() && text.iter().all(is_allowed)
}

fn parse<T: FromStr>(text: &[u8]) -> Option<T> {
    str::from_utf8(text).ok()?.parse().ok()
}
