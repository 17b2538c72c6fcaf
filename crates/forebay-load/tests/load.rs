//! Real load against a listener with a fixed reply.
#![cfg(test)]

use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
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
    stop: AtomicBool,
}

impl Server {
    fn start(reply: &'static str, replies_per_connection: usize) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (on_close, closed) = channel();
        let (address, stop) = (listener.local_addr().unwrap(), AtomicBool::new(false));
        let server = Self { address, accepted: Arc::default(), closed, stop };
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
        forebay_load::run(&serde_json::from_value(plan).unwrap(), &self.stop)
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
fn run_ends_early_only_once_it_has_enough_successes() {
    let elapsed = |successes: u64| {
        let plan = json!({
            "address": Server::start(OK, KEEPS_ALIVE).address,
            "cut_off": 3,
            "enough": {"after": 0, "successes": successes, "from_second": 0},
            "streams": [{"arrivals": {"loop": "open", "rate": 20}, "duration": 60}],
        });
        let plan = serde_json::from_value(plan).unwrap();
        forebay_load::run(&plan, &AtomicBool::new(false)).unwrap().elapsed
    };

    assert!(elapsed(1) < 3.0);
    assert!(elapsed(1000) >= 3.0);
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
fn errors_end_a_stream_and_the_first_is_kept() {
    let server = Server::start("HTTP/1.1 500 No\r\nContent-Length: 4\r\n\r\noops", KEEPS_ALIVE);
    let requests = json!([{"path": "/rare"}, {"path": "/common", "weight": 9}]);

    let report = server.load(1, json!({"requests": requests, "count": 100, "most_errors": 3}));

    let first = report.first_error.unwrap();
    assert_eq!(report.total.begun, 3);
    assert_eq!((first.request, first.status, first.others), (1, Some(500), 0));
    assert_eq!(first.detail, "oops");
}

#[test]
fn the_total_leaves_out_the_warm_up_and_counts_what_was_in_time() {
    let server = Server::start(OK, KEEPS_ALIVE);
    let stream = |objective: f64| {
        let arrivals = json!({"loop": "open", "rate": 128});
        json!({"arrivals": arrivals, "count": 20, "warm_up": 0.0625, "objective": objective})
    };

    let [lax, strict] = [60.0, 0.0].map(|objective| server.load(20, stream(objective)).total);

    assert_eq!((lax.begun, lax.successes, lax.in_time), (12, 12, 12));
    assert_eq!((strict.successes, strict.in_time), (12, 0));
}

#[test]
fn the_caller_can_stop_a_run() {
    let server = Server::start(SILENCE, KEEPS_ALIVE);
    server.stop.store(true, Ordering::Relaxed);

    let report = server.run(3600.0, 1, json!({"count": 1})).unwrap();

    assert!(report.cut_off);
}

#[test]
fn bad_stream_is_refused_with_its_reason() {
    let server = Server::start(OK, KEEPS_ALIVE);
    for (stream, reason) in [
        (json!({}), "needs a duration or a count"),
        (json!({"duration": 1e9}), "duration is"),
        (json!({"count": 1, "requests": [{"path": "page"}]}), "must start with /"),
        (json!({"count": 1, "requests": [{"headers": {"a b": "c"}}]}), "header name"),
        (json!({"count": 1, "arrivals": {"loop": "open", "rate": 0}}), "rate is 0"),
        (json!({"count": 1, "arrivals": {"loop": "closed", "clients": 2}}), "clients is 2"),
    ] {
        let message = server.run(1.0, 1, stream).unwrap_err().to_string();

        assert!(message.contains(reason), "{message}");
    }
}
