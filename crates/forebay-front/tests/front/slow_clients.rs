use std::time::Duration;

use forebay_link::Frame;
use serde_json::json;
use tokio::time::sleep;

use crate::harness::{Front, run, timed};

const HALF_A_BODY: &str = "POST / HTTP/1.1\r\nHost: test\r\nContent-Length: 10\r\n\r\nhalf";

#[test]
fn an_unfinished_head_gets_408_at_the_header_timeout() {
    run(async {
        let front = Front::start("wsgi", json!({"header_timeout": 4}));
        let mut client = front.connect("GET / HTTP/1.1\r\nHost:").await;

        let ((status, _), seconds) = timed(client.reply()).await;

        assert!(status == 408 && (4..=5).contains(&seconds), "{status} after {seconds}");
        assert!(front.end().await.contains("--header-timeout"));
    });
}

#[test]
fn a_silent_connection_is_closed_without_a_word() {
    run(async {
        let front = Front::start("wsgi", json!({}));

        assert_eq!(front.connect("").await.rest().await, "");
        assert_eq!(front.end().await, "");
    });
}

#[test]
fn a_stalled_body_gets_408_and_never_reaches_a_thread() {
    run(async {
        let mut front = Front::start("wsgi", json!({}));
        let mut worker = front.add_worker();

        assert_eq!(front.connect(HALF_A_BODY).await.reply().await.0, 408);
        assert!(worker.try_start().is_none());
        assert!(front.end().await.contains("--io-timeout"));
    });
}

#[test]
fn a_task_is_told_that_its_stalled_body_will_not_end() {
    run(async {
        let mut front = Front::start("asgi", json!({"timeout": 5}));
        let (mut worker, mut client) = (front.add_worker(), front.connect(HALF_A_BODY).await);
        let call = worker.start().await;

        worker.send(&call, Frame::Credit(1000));

        assert_eq!(client.reply().await.0, 408, "the wait is not the app's, so it is no 504");
        worker.wait_for(Frame::Gone).await;
    });
}

#[test]
fn a_slow_app_is_not_taken_for_a_slow_client() {
    run(async {
        let limits = json!({"io_timeout": 1, "header_timeout": 1, "keep_alive": 1});
        let mut front = Front::start("wsgi", limits);
        let (mut worker, mut client) = (front.add_worker(), front.get("/").await);
        let call = worker.start().await;

        sleep(Duration::from_secs(5)).await;
        worker.send_head(&call, 200, &[("content-length", "11")]);
        worker.send_piece(&call, "first", false);
        sleep(Duration::from_secs(5)).await;
        worker.send_piece(&call, "second", true);

        assert_eq!(client.reply().await, (200, "firstsecond".into()));
    });
}

#[test]
fn an_idle_connection_is_closed_after_the_keep_alive_time() {
    run(async {
        let mut front = Front::start("wsgi", json!({"keep_alive": 100}));
        let (mut worker, mut client) = (front.add_worker(), front.get("/").await);
        worker.echo().await;
        client.reply().await;

        let (rest, seconds) = timed(client.rest()).await;

        assert!(rest.is_empty() && (100..=101).contains(&seconds), "{seconds}");
    });
}

#[test]
fn a_keep_alive_of_zero_closes_after_each_reply() {
    run(async {
        let mut front = Front::start("wsgi", json!({"keep_alive": 0}));
        let (mut worker, mut client) = (front.add_worker(), front.get("/").await);
        worker.echo().await;

        assert!(client.rest().await.contains("\r\nconnection: close\r\n"));
    });
}
