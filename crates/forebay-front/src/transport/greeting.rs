//! What comes before the first request: a PROXY header, a TLS handshake, HTTP/2's preface, or a
//! uwsgi packet.

use std::future::poll_fn;
use std::io::ErrorKind;
use std::rc::Rc;

use forebay_uwsgi::packet_length;
use http::Version;
use proxy_header::{Error, ParseConfig, ProxyHeader};

use super::client::Client;
use super::clients::Clients;
use crate::log::Level;

const READ_SIZE: usize = 16 * 1024;
const HTTP2_PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n";
const PROXY_SIGNATURES: [&[u8]; 2] = [b"PROXY ", b"\r\n\r\n\0\r\nQUIT\n"];

/// `None` if there is nothing to serve. The sweeper bounds the time that this takes.
pub(super) async fn greet(clients: &Clients, client: &Client) -> Option<Version> {
    let mut greeting = Greeting { clients, client, input: Vec::new() };
    greeting.read_more().await?;
    if client.speaks_uwsgi.get() {
        return Box::pin(greeting.take_packet()).await;
    }
    let peer = client.peer();
    let site = clients.site();
    let expects_header = site.proxy_protocol && site.proxies.trusts(peer.ip);
    match (expects_header, greeting.begins_with(&PROXY_SIGNATURES).await?) {
        (true, true) => greeting.take_proxy_header().await?,
        (true, false) => return greeting.refuse("a PROXY header is expected (--proxy-protocol)"),
        (false, true) => {
            let option =
                if site.proxy_protocol { "--forwarded-allow-ips" } else { "--proxy-protocol" };
            let message = format_args!("refused a PROXY header from {peer}; {option} accepts it");
            clients.log.write_once("proxy header", Level::Warning, message);
            return greeting.refuse("a PROXY header is not expected");
        }
        (false, false) => {}
    }
    if peer.is_secure {
        return Box::pin(greeting.start_tls()).await;
    }
    let is_http2 = greeting.begins_with(&[HTTP2_PREFACE]).await?;
    client.wire.socket.put_back(greeting.input);
    Some(if is_http2 { Version::HTTP_2 } else { Version::HTTP_11 })
}

struct Greeting<'a> {
    clients: &'a Clients,
    client: &'a Client,
    input: Vec<u8>,
}

impl Greeting<'_> {
    async fn read_more(&mut self) -> Option<()> {
        if !self.input.is_empty() {
            self.client.activity.handle_head_begun();
        }
        let (socket, before) = (&self.client.wire.socket, self.input.len());
        let read = poll_fn(|it| socket.poll_read(it, READ_SIZE, |bytes| self.input.extend(bytes)));
        read.await.ok().filter(|()| self.input.len() > before)
    }

    async fn begins_with(&mut self, starts: &[&[u8]]) -> Option<bool> {
        while starts.iter().any(|it| it.len() > self.input.len() && it.starts_with(&self.input)) {
            self.read_more().await?;
        }
        Some(starts.iter().any(|start| self.input.starts_with(start)))
    }

    /// The format bounds it at 64 KB.
    async fn take_proxy_header(&mut self) -> Option<()> {
        let config = ParseConfig { include_tlvs: false, ..ParseConfig::default() };
        let (header, length) = loop {
            match ProxyHeader::parse(&self.input, config) {
                Ok(parsed) => break parsed,
                Err(Error::BufferTooShort) => self.read_more().await?,
                Err(_) => return self.refuse("the PROXY header is malformed"),
            }
        };
        let source = header.proxied_address().map(|it| it.source);
        self.input.drain(..length.min(self.input.len()));
        if let Some(source) = source {
            let proxy = self.client.peer();
            let peer = proxy.client(Some(source.ip()), Some(source.port()), proxy.is_secure);
            self.client.peer.replace(Rc::new(peer));
        }
        Some(())
    }

    /// Whoever can connect is believed, as the protocol has no other way to name a client.
    async fn take_packet(mut self) -> Option<Version> {
        let length = loop {
            match packet_length(&self.input) {
                Ok(Some(length)) if length > self.clients.site().max_header_size => {
                    return self.refuse("the uwsgi packet is larger than --max-header-size");
                }
                Ok(Some(length)) if length <= self.input.len() => break length,
                Ok(_) => self.read_more().await?,
                Err(fault) => return self.refuse(&fault.to_string()),
            }
        };
        let request = match forebay_uwsgi::Request::decode(&self.input) {
            Ok(request) => request,
            Err(fault) => return self.refuse(&fault.to_string()),
        };
        let mut peer =
            self.client.peer().client(request.client, request.client_port, request.is_secure);
        // Or a deny rule could be passed by a site that takes the address from a header.
        peer.hides_its_client = request.client.is_none();
        peer.is_behind_a_web_server = true;
        peer.variables = Some(request.variables.into());
        self.client.peer.replace(Rc::new(peer));
        self.input.splice(..length, request.head);
        self.client.wire.socket.put_back(self.input);
        Some(Version::HTTP_11)
    }

    async fn start_tls(mut self) -> Option<Version> {
        if self.input.is_empty() {
            self.read_more().await?;
        }
        if self.input.first().is_some_and(u8::is_ascii_alphabetic) {
            return self.refuse("this port speaks HTTPS, not plain HTTP; use https://");
        }
        let Self { clients, client, input } = self;
        client.wire.socket.put_back(input);
        client.activity.handle_head_begun();
        let config = clients.tls.borrow_mut().config()?;
        let version = client.wire.handshake(config).await.inspect_err(|error| {
            if error.kind() == ErrorKind::InvalidData {
                let message =
                    format_args!("a TLS handshake with {} failed: {error}", client.peer());
                clients.log.write_limited("tls", Level::Info, message);
            }
        });
        client.activity.handle_handshake_done();
        if let variables @ Some(_) = client.wire.describe_client() {
            Rc::make_mut(&mut client.peer.borrow_mut()).variables = variables;
        }
        version.ok()
    }

    fn refuse<T>(&self, cause: &str) -> Option<T> {
        let message = format_args!("refused a connection from {}: {cause}", self.client.peer());
        self.clients.log.write_limited("refused", Level::Info, message);
        self.client.send_closing_reply("400 Bad Request", &format!("400 Bad Request: {cause}\n"));
        self.client.has_unread_input.set(true);
        None
    }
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
            cases: 500,
            ..ProptestConfig::default()
        })]

        #[test]
        fn no_proxy_header_reaches_past_its_input(
            first in r"PROXY (TCP4 |TCP6 |UNKNOWN)?([0-9.:]{0,9} ?){0,5}\r?\n?",
            command in 0x20..0x23_u8,
            family in prop::sample::select(vec![0, 0x11, 0x12, 0x21, 0x31, 0x40]),
            length in 0..=255_u8,
            rest in prop::collection::vec(any::<u8>(), 0..256),
        ) {
            let second = [PROXY_SIGNATURES[1], &[command, family, 0, length], &rest].concat();
            for input in [first.as_bytes(), &second] {
                if let Ok((_, length)) = ProxyHeader::parse(input, ParseConfig::default()) {
                    prop_assert!(length <= input.len());
                }
            }
        }
    }
}
