#![cfg(test)]

use std::collections::VecDeque;

use forebay_link::*;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn bytes(most: usize) -> impl Strategy<Value = Vec<u8>> {
    vec(any::<u8>(), 0..most)
}

fn header_name() -> impl Strategy<Value = String> {
    prop_oneof![proptest::sample::select(COMMON_NAMES).prop_map(String::from), "[a-z_-]{1,20}"]
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn every_frame_survives_the_link(
        request: u64, a: u64, b: u64, last: bool, text: bool, data in bytes(300), reason in ".{0,40}",
    ) {
        for frame in [
            Frame::Request { ticket: a, is_timed: b % 2 == 0, opening: &data },
            Frame::HalfClosed,
            Frame::Gone,
            Frame::Cancel,
            Frame::TimedOut,
            Frame::Declined,
            Frame::UsedDatabase(a),
            Frame::Piece(Piece { bytes: &data, last, text }),
            Frame::Credit(a as u32),
            Frame::Close { code: a as u16, reason: &reason },
            Frame::Pattern { depth: a as u8, variables: b as u16, tail: !a as u8 },
            Frame::Head(&data),
            Frame::File { offset: a, length: b },
            Frame::End { wall_micros: a as u32, cpu_micros: b as u32, blocked_micros: !a as u32 },
            Frame::Skipped,
        ] {
            let wire = frame.encode(request).parts().concat();
            prop_assert_eq!(Frame::decode(&wire), Ok((request, frame)));
        }
    }

    #[test]
    fn whatever_decodes_has_one_encoding(kind in 0..15u8, rest in vec(0..3u8, 0..20)) {
        let wire = [&[7; 8][..], &[kind], &rest].concat();
        if let Ok((request, frame)) = Frame::decode(&wire) {
            prop_assert_eq!(frame.encode(request).parts().concat(), wire);
        }
    }

    #[test]
    fn an_opening_survives_the_link(
        path in "/[ -9a-z]{0,30}", query in "[ -~]{0,30}", decoded in proptest::option::of(bytes(30)),
        headers in vec((header_name(), bytes(50)), 0..20), body in bytes(100), port in 1..=u16::MAX,
    ) {
        let client = Address { host: b"::1", port: Some(port) };
        let server = Address { host: b"/run/app.sock", port: None };
        let (addresses, target) = (Addresses::new(client, server, true), format!("{path}?{query}"));
        let mut writer = OpeningWriter::new(
            Protocol::Http10, &addresses, b"PUT", target.as_bytes(), decoded.as_deref(),
        );
        headers.iter().for_each(|(name, value)| writer.header(name, value));
        let wire = writer.finish(Body::Begun(&body));

        let opening = Opening::decode(&wire).unwrap();
        prop_assert_eq!((opening.protocol, opening.method), (Protocol::Http10, &b"PUT"[..]));
        prop_assert_eq!((opening.client, opening.server, opening.is_secure), (client, server, true));
        prop_assert_eq!((opening.raw_path, opening.query), (path.as_bytes(), query.as_bytes()));
        prop_assert_eq!(opening.path, decoded.as_deref().unwrap_or(path.as_bytes()));
        prop_assert_eq!(opening.body, Body::Begun(&body));
        let seen: Vec<_> = opening.headers().flatten().map(|(n, v)| (n.as_bytes(), v)).collect();
        let sent: Vec<_> = headers.iter().map(|(n, v)| (n.as_bytes(), &v[..])).collect();
        prop_assert_eq!(seen, sent);

        for cut in 0..wire.len() - body.len() {
            prop_assert_eq!(Opening::decode(&wire[..cut]), Err(DecodeError::Truncated));
        }
    }

    #[test]
    fn a_head_never_carries_a_control_character(
        headers in vec(("[a-c:\r\n ]{0,4}", "[a-c\r\n\t\\x00\\x7f é]{0,4}"), 0..20),
    ) {
        let mut writer = HeadWriter::from_code(200).unwrap();
        let mut accepted = Vec::new();
        for (name, value) in &headers {
            let valid = !name.is_empty()
                && !name.contains([':', '\r', '\n', ' '])
                && !value.contains(['\r', '\n', '\0', '\x7f']);
            prop_assert_eq!(writer.header(name.as_bytes(), value.as_bytes()).is_ok(), valid);
            accepted.extend(valid.then_some((name.as_bytes(), value.trim().as_bytes())));
        }
        let head = Head::decode(writer.as_bytes()).unwrap();
        prop_assert_eq!(head.headers().flatten().collect::<Vec<_>>(), accepted);
    }

    #[test]
    fn a_window_bounds_what_waits_and_never_deadlocks(
        steps in vec((0..=MAX_PIECE, proptest::bool::weighted(0.3)), 0..200),
    ) {
        let (mut sender, mut receiver) = (SendWindow::OPEN, ReceiveWindow::default());
        let mut waiting = VecDeque::new();
        for (size, consume) in steps {
            if sender.is_open() {
                sender.handle_sent(size);
                waiting.push_back(size);
            }
            prop_assert!(waiting.iter().sum::<usize>() <= WINDOW as usize + MAX_PIECE);
            if consume && let Some(size) = waiting.pop_front() {
                sender.handle_credit(receiver.handle_consumed(size).unwrap_or(0));
            }
            prop_assert!(sender.is_open() || !waiting.is_empty());
        }
    }
}

#[test]
fn only_the_final_part_of_a_piece_can_be_last() {
    let sizes: [&[usize]; 5] = [&[0], &[1], &[MAX_PIECE], &[MAX_PIECE, 1], &[MAX_PIECE, MAX_PIECE]];
    for (sizes, last) in sizes.into_iter().flat_map(|sizes| [(sizes, false), (sizes, true)]) {
        let bytes: Vec<u8> = (0..251).cycle().take(sizes.iter().sum()).collect();

        let parts: Vec<_> = Piece { bytes: &bytes, last, text: true }.split().collect();

        assert_eq!(parts.iter().map(|part| part.bytes.len()).collect::<Vec<_>>(), sizes);
        assert!(parts.iter().flat_map(|part| part.bytes).eq(&bytes));
        assert_eq!(parts.iter().position(|part| part.last), last.then_some(sizes.len() - 1));
        assert!(parts.iter().all(|part| part.text));
    }
}

#[test]
fn framing_headers_are_kept_apart() {
    let mut writer = HeadWriter::from_status_line(b"299 Quite Fine").unwrap();
    writer.header(b"Content-Length", b" 12").unwrap();
    writer.header(b"Transfer-Encoding", b"chunked").unwrap();

    assert_eq!(writer.header(b"content-length", b"13"), Err(HeadError::TwoLengths(12, 13)));
    assert_eq!(writer.header(b"content-length", b"+12"), Err(HeadError::Length("+12".into())));
    let head = Head::decode(writer.as_bytes()).unwrap();
    assert_eq!((head.status, head.reason), (299, &b"Quite Fine"[..]));
    assert_eq!((head.content_length, head.headers().count()), (Some(12), 0));
}

#[test]
fn bad_status_lines_are_refused() {
    for line in ["", "OK", "20", "2000 OK", "200OK", "200 O\r\nK", "100 Continue", "-20 No"] {
        assert!(HeadWriter::from_status_line(line.as_bytes()).is_err(), "{line:?}");
    }
}
