//! Real load against a listener with a fixed reply.
#![cfg(test)]

use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{Receiver, channel};
use std::thread;

use forebay_load::{Error, Report, StreamReport};
use serde_json::{Value, json};

const OK: &str = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhi";
const SILENCE: &str = "";
const KEEPS_ALIVE: usize = usize::MAX;

struct Server {
    address: SocketAddr,
    accepted: Arc<AtomicUsize>,
    closed: Receiver<()>,
}

impl Server {
    fn start(reply: &'static str, replies_per_connection: usize) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (on_close, closed) = channel();
        let server =
            Self { address: listener.local_addr().unwrap(), accepted: Arc::default(), closed };
        let accepted = server.accepted.clone();
        thread::spawn(move || {
            for socket in listener.incoming() {
                accepted.fetch_add(1, Ordering::SeqCst);
                let on_close = on_close.clone();
                thread::spawn(move || {
                    answer(&socket.unwrap(), reply, replies_per_connection);
                    let _ = on_close.send(());
                });
            }
        });
        server
    }

    fn run(&self, cut_off: f64, max_connections: usize, stream: Value) -> Result<Report, Error> {
        let plan = json!({
            "address": self.address,
            "cut_off": cut_off,
            "max_connections": max_connections,
            "streams": [stream],
        });
        forebay_load::run(&serde_json::from_value(plan).unwrap())
    }

    fn load(&self, max_connections: usize, stream: Value) -> StreamReport {
        self.run(60.0, max_connections, stream).unwrap().streams.remove(0)
    }
}

fn answer(mut socket: &TcpStream, reply: &str, most: usize) {
    let lines = BufReader::new(socket).lines().map_while(Result::ok);
    for _end_of_head in lines.filter(String::is_empty).take(most) {
        socket.write_all(reply.as_bytes()).unwrap();
    }
}

#[test]
fn closed_loop_sends_its_count_over_kept_connections() {
    let server = Server::start(OK, KEEPS_ALIVE);
    let arrivals = json!({"loop": "closed", "clients": 3});

    let report = server.load(3, json!({"arrivals": arrivals, "count": 50, "keep_bodies": 2}));

    assert_eq!(report.total.successes, 50);
    assert_eq!(report.seconds.iter().map(|second| second.successes).sum::<u64>(), 50);
    assert_eq!(report.bodies, ["hi", "hi"]);
    assert!(server.accepted.load(Ordering::SeqCst) <= 3);
}

#[test]
fn without_keep_alive_each_request_has_its_own_connection() {
    let server = Server::start(OK, KEEPS_ALIVE);

    let report = server.load(1, json!({"count": 20, "keep_alive": false}));

    assert_eq!((report.total.successes, server.accepted.load(Ordering::SeqCst)), (20, 20));
}

#[test]
fn server_may_close_after_each_reply_with_or_without_notice() {
    let with_notice = "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 0\r\n\r\n";
    for reply in [with_notice, "HTTP/1.0 200 OK\r\n\r\nuntil the end", OK] {
        let report = Server::start(reply, 1).load(1, json!({"count": 20}));

        assert_eq!(report.total.successes, 20, "{reply:?}: {:?}", report.first_error);
    }
}

#[test]
fn refusals_and_truncated_replies_are_not_successes() {
    let refuses = Server::start("HTTP/1.1 503 Busy\r\nContent-Length: 0\r\n\r\n", KEEPS_ALIVE);
    let truncates = Server::start("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhi", 1);

    let refused = refuses.load(1, json!({"count": 3})).total;
    let truncated = truncates.load(1, json!({"count": 3})).total;

    assert_eq!((refused.successes, refused.statuses[&503]), (0, 3));
    assert!(refused.latency_ms.is_none());
    assert_eq!((truncated.successes, truncated.connection_errors), (0, 3));
}

#[test]
fn open_loop_keeps_arriving_while_its_clients_leave() {
    let server = Server::start(SILENCE, KEEPS_ALIVE);
    let arrivals = json!({"loop": "open", "rate": 80});

    let report = server.load(20, json!({"arrivals": arrivals, "duration": 0.25, "patience": 0.5}));

    assert_eq!((report.total.begun, report.total.left), (20, 20));
    server.closed.recv().unwrap();
}

#[test]
fn connections_and_time_are_bounded_against_a_silent_server() {
    let server = Server::start(SILENCE, KEEPS_ALIVE);
    let stream = json!({"arrivals": {"loop": "open", "rate": 1e6}, "count": 10});

    let report = server.run(2.0, 4, stream).unwrap();

    assert!(report.cut_off);
    assert_eq!((report.streams[0].unfinished, report.streams[0].total.unsent), (4, 6));
}

#[test]
fn bad_stream_is_refused_with_its_reason() {
    let server = Server::start(OK, KEEPS_ALIVE);
    for (stream, reason) in [
        (json!({}), "needs a duration or a count"),
        (json!({"duration": 1e9}), "duration is"),
        (json!({"count": 1, "path": "page"}), "must start with /"),
        (json!({"count": 1, "headers": {"a b": "c"}}), "header name"),
        (json!({"count": 1, "arrivals": {"loop": "open", "rate": 0}}), "rate is 0"),
        (json!({"count": 1, "arrivals": {"loop": "closed", "clients": 2}}), "clients is 2"),
    ] {
        let message = server.run(1.0, 1, stream).unwrap_err().to_string();

        assert!(message.contains(reason), "{message}");
    }
}
