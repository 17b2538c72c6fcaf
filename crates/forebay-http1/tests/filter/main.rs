#![cfg(test)]

mod served;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use served::{Seen, serve};

/// Bodies are made of what could be taken for a head.
const BODY: &str =
    "(GET /<a>\\?\"`\" HTTP/1\\.1\r\n|\r\n|\n|0\r\n|Content-Length: 3\r\n|[<>\" ]){0,8}";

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
        zeros in "(0{20})?",
        extension in "( ?;a=\"<\")?",
        trailer in "(Content-Length: 1\r\n|A: <b>\r\n)?",
        is_chunked in any::<bool>(),
    ) -> (String, Result<Seen, &'static str>) {
        let body = chunks.concat();
        let mut text = format!("{gap}{method} {origin}{target}{fragment} HTTP/1.1{end}A: <b>{end}");
        if is_chunked {
            text += &format!("Transfer-Encoding: chunked{end}{end}");
            for chunk in chunks.iter().filter(|chunk| !chunk.is_empty()) {
                text += &format!("{zeros}{:X}{extension}\r\n{chunk}\r\n", chunk.len());
            }
            text += &format!("0\r\n{trailer}\r\n");
        } else if body.is_empty() {
            text += &end;
        } else {
            text += &format!("{length}{} {end}{end}{body}", body.len());
        }
        (text, Ok(Seen { method, target, body: body.into() }))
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
            prop_assert_eq!(serve(texts.concat().as_bytes(), sizes), (sent.clone(), false));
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
        serve(&input, &sizes);
    }
}

#[test]
fn a_second_framing_is_noticed_however_the_input_is_cut() {
    let (length, chunked) = ("Content-Length: 5\r\n", "Transfer-Encoding: chunked\r\n");
    for fields in [[length, chunked], [chunked, length]] {
        let input = format!("POST / HTTP/1.1\r\n{}\r\n0\r\n\r\n", fields.concat());
        for size in 1..=input.len() {
            assert!(serve(input.as_bytes(), &[size]).0[0].is_err());
        }
    }
}

#[test]
fn only_the_path_and_the_query_gain_characters() {
    let target = |line: &str| {
        let (seen, _) = serve(format!("{line}\r\n\r\n").as_bytes(), &[99]);
        seen.first().map(|it| it.clone().unwrap().target)
    };

    assert_eq!(target("GET http://a?<b> HTTP/1.1").unwrap(), "/?<b>");
    for line in ["G<T / HTTP/1.1", "GET http://a<b/ HTTP/1.1", "GET < HTTP/1.1", "GET / HTTP/1.<"] {
        assert_eq!(target(line), None, "{line}");
    }
}

#[test]
fn a_head_that_follows_a_request_is_noticed_but_a_line_break_is_not() {
    let is_begun = |more| serve(format!("GET / HTTP/1.1\r\n\r\n{more}").as_bytes(), &[99]).1;

    assert_eq!(["", "\r\n", "\r\nG"].map(is_begun), [false, false, true]);
}
