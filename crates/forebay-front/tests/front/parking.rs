use std::time::Duration;

use forebay_link::Frame;
use serde_json::json;
use tokio::time::timeout;

use crate::harness::{Front, run, timed};

#[test]
fn a_parked_request_is_polled_until_the_first_reply_that_is_not_202() {
    run(async {
        let mut front = Front::start("wsgi", json!({}));
        let (mut worker, mut client) = (front.add_worker(), front.get("/").await);
        let call = worker.start().await;
        worker.reply(&call, 202, &[("forebay-park", "/job?id=1; every=10s")], "parked");
        let poll = worker.start().await;
        worker.reply(&poll, 202, &[], "not yet");

        let (last, seconds) = timed(worker.start()).await;
        worker.reply(&last, 200, &[], "done");

        assert!(last.target == "/job?id=1" && (9..=11).contains(&seconds), "{seconds}");
        assert_eq!(client.reply().await, (200, "done".into()));
    });
}

#[test]
fn only_the_error_that_the_client_gets_is_logged() {
    run(async {
        let mut front = Front::start("wsgi", json!({}));
        let (mut worker, mut client) = (front.add_worker(), front.get("/").await);
        for status in [202, 501] {
            let call = worker.start().await;
            worker.reply(&call, status, &[("forebay-park", "/job")], "");
        }
        let last = worker.start().await;
        worker.reply(&last, 503, &[], "down");

        assert_eq!(client.reply().await, (503, "down".into()));
        let log = front.end().await;
        assert!(log.contains("GET / got 503 from the app") && !log.contains("got 501"), "{log}");
    });
}

#[test]
fn the_app_may_finish_a_head_that_it_has_parked() {
    run(async {
        let mut front = Front::start("asgi", json!({}));
        let mut worker = front.add_worker();
        let _client = front.connect("HEAD / HTTP/1.1\r\nHost: a\r\n\r\n").await;
        let call = worker.start().await;
        worker.send_head(&call, 202, &[("forebay-park", "/job; every=1h; timeout=2h")]);

        assert_eq!(timed(worker.wait_for(Frame::Gone)).await.1, 10);
    });
}

#[test]
fn a_poll_goes_out_before_the_deadline_whatever_the_interval() {
    run(async {
        let mut front = Front::start("wsgi", json!({}));
        let (mut worker, mut client) = (front.add_worker(), front.get("/").await);
        let call = worker.start().await;
        worker.reply(&call, 202, &[("forebay-park", "/job; every=1h; timeout=20s")], "");

        let (_unanswered, seconds) = timed(worker.start()).await;

        assert_eq!(seconds, 19);
        assert_eq!(timed(client.reply()).await, ((504, "504 Gateway Timeout\n".into()), 1));
    });
}

#[test]
fn a_poll_passes_the_routes_as_any_request_does() {
    run(async {
        let routes =
            json!([{"path": "/old", "rewrite": "/new"}, {"path": "/no", "deny": ["0.0.0.0/0"]}]);
        let mut front = Front::start("wsgi", json!({"routes": routes}));
        let mut worker = front.add_worker();
        for (path, reply) in [("/no", (403, "403 Forbidden\n")), ("/old/1", (200, "/new/1"))] {
            let mut client = front.get("/").await;
            let call = worker.start().await;
            worker.reply(&call, 202, &[("forebay-park", path)], "");
            let _ = timeout(Duration::from_secs(2), worker.echo()).await;

            assert_eq!(client.reply().await, (reply.0, reply.1.into()));
        }
    });
}
