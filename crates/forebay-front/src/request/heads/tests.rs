//! The filter in front of the real hyper.

use std::convert::Infallible;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use http::{Request, Response};
use http_body::Body;
use http_body_util::{BodyExt, Empty};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use tokio::io::AsyncRead;

use super::*;

/// Bodies are made of what could be taken for a head.
const BODY: &str =
    "(GET /<a>\\?\"`\" HTTP/1\\.1\r\n|\r\n|\n|0\r\n|Content-Length: 3\r\n|[<>\" ]){0,8}";

#[derive(Clone, Debug, PartialEq)]
struct Seen {
    method: String,
    target: String,
    body: Bytes,
    has_one_framing: bool,
}

struct Reads<'a> {
    heads: &'a Heads,
    input: &'a [u8],
    sizes: &'a mut dyn Iterator<Item = usize>,
}

impl AsyncRead for Reads<'_> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
        output: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if !self.heads.release(output) {
            let size = self.sizes.next().unwrap().min(output.remaining()).min(self.input.len());
            let (read, later) = self.input.split_at(size);
            self.heads.handle_input(read, output);
            self.input = later;
        }
        Poll::Ready(Ok(()))
    }
}

/// Panics if the filter and hyper disagree about a head.
fn serve(heads: &Heads, input: &[u8], sizes: &[usize]) -> Vec<Seen> {
    let seen = &RefCell::new(Vec::new());
    let service = service_fn(|request: Request<Incoming>| async move {
        let (mut parts, body) = request.into_parts();
        assert!(heads.is_one_begun());
        let has_one_framing = heads.handle_request(&mut parts, body.size_hint().exact()).unwrap();
        if let Ok(body) = body.collect().await {
            let (method, target) = (parts.method.to_string(), target::whole(&parts).into());
            seen.borrow_mut().push(Seen { method, target, body: body.to_bytes(), has_one_framing });
        }
        Ok::<_, Infallible>(Response::new(Empty::<Bytes>::new()))
    });
    let reads = Reads { heads, input, sizes: &mut sizes.iter().copied().cycle() };
    let io = TokioIo::new(tokio::io::join(reads, tokio::io::sink()));
    let connection = http1::Builder::new().half_close(true).serve_connection(io, service);
    let _ = tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(connection);
    seen.take()
}

prop_compose! {
    fn request()(
        gap in "(\r?\n){0,2}",
        method in "GET|POST|A`B",
        origin in "(http://a)?",
        target in "/([a/]{0,9}|([<>`\"|é]|%3E|[!$->@-~]){0,9})(\\?([<>`\"|]|%3E|[!$-~]){0,9})?",
        fragment in "(#[a<?]{0,3})?",
        end in "\r?\n",
        length in "(Content-Length|content-LENGTH):[ \t]{0,2}0{0,2}",
        chunks in vec(BODY, 0..3),
        extension in "( ?;a=\"<\")?",
        trailer in "(Content-Length: 1\r\n|A: <b>\r\n)?",
        is_chunked in any::<bool>(),
    ) -> (String, Seen) {
        let body = chunks.concat();
        let mut text = format!("{gap}{method} {origin}{target}{fragment} HTTP/1.1{end}A: <b>{end}");
        if is_chunked {
            text += &format!("Transfer-Encoding: chunked{end}{end}");
            for chunk in chunks.iter().filter(|chunk| !chunk.is_empty()) {
                text += &format!("{:X}{extension}\r\n{chunk}\r\n", chunk.len());
            }
            text += &format!("0\r\n{trailer}\r\n");
        } else if body.is_empty() {
            text += &end;
        } else {
            text += &format!("{length}{} {end}{end}{body}", body.len());
        }
        (text, Seen { method, target, body: body.into(), has_one_framing: true })
    }
}

fn sizes() -> impl Strategy<Value = Vec<usize>> {
    vec(prop_oneof![1..4_usize, 1..80_usize, Just(usize::MAX)], 1..6)
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(6),
        failure_persistence: None,
        cases: 1000,
        ..ProptestConfig::default()
    })]

    #[test]
    fn targets_and_bodies_arrive_as_sent(requests in vec(request(), 1..6), sizes in sizes()) {
        let (texts, sent): (Vec<_>, Vec<_>) = requests.into_iter().unzip();
        for sizes in [&sizes[..], &[1]] {
            let heads = Heads::default();
            prop_assert_eq!(&serve(&heads, texts.concat().as_bytes(), sizes), &sent);
            prop_assert!(!heads.is_one_begun());
        }
    }

    #[test]
    fn no_damage_puts_the_filter_out_of_step_with_hyper(
        requests in vec(request(), 1..4),
        damage in vec((any::<Index>(), "[\r\n\t :;+,0-9a<#?/]{0,2}", 0..2_usize), 1..3),
        sizes in sizes(),
    ) {
        let mut input: Vec<_> = requests.iter().flat_map(|(text, _)| text.bytes()).collect();
        for (place, text, lost) in damage {
            let place = place.index(input.len());
            input.splice(place..place + lost, text.bytes());
        }
        serve(&Heads::default(), &input, &sizes);
    }
}

#[test]
fn a_second_framing_is_noticed_however_the_input_is_cut() {
    let (length, chunked) = ("Content-Length: 5\r\n", "Transfer-Encoding: chunked\r\n");
    for fields in [[length, chunked], [chunked, length]] {
        let input = format!("POST / HTTP/1.1\r\n{}\r\n0\r\n\r\n", fields.concat());
        for size in 1..=input.len() {
            assert!(!serve(&Heads::default(), input.as_bytes(), &[size])[0].has_one_framing);
        }
    }
}

#[test]
fn only_the_path_and_the_query_gain_characters() {
    let target = |line: &str| {
        let seen = serve(&Heads::default(), format!("{line}\r\n\r\n").as_bytes(), &[99]);
        seen.first().map(|it| it.target.clone())
    };

    assert_eq!(target("GET http://a?<b> HTTP/1.1").unwrap(), "/?<b>");
    for line in ["G<T / HTTP/1.1", "GET http://a<b/ HTTP/1.1", "GET < HTTP/1.1", "GET / HTTP/1.<"] {
        assert_eq!(target(line), None, "{line}");
    }
}

#[test]
fn an_ordinary_request_takes_no_memory() {
    let heads = Heads::default();

    serve(&heads, b"POST /a?b HTTP/1.1\r\nContent-Length: 3\r\n\r\n\"a\"\r\n", &[99]);

    let state = heads.0.borrow();
    assert_eq!((state.held.capacity(), state.scanner.line.capacity()), (0, 0));
}
