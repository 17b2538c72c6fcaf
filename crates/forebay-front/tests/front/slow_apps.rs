use std::time::Duration;

use forebay_link::Frame;
use serde_json::json;
use tokio::time::{advance, sleep};

use crate::harness::{Front, run, timed};

#[test]
fn a_stuck_thread_gets_504_at_the_timeout_and_its_worker_is_replaced() {
    run(async {
        let mut front = Front::start("wsgi", json!({"timeout": 20, "slow_request": 0}));
        let (mut worker, mut client) = (front.add_worker(), front.get("/stuck?secret").await);
        worker.start().await;

        let ((status, _), seconds) = timed(client.reply()).await;

        assert_eq!((status, seconds), (504, 20));
        assert_eq!(front.report("overdue").await["label"], "GET /stuck");
        let order = front.report("start").await;
        assert_eq!((&order["total"], &order["replacing"]), (&json!(2), &json!([worker.pid])));
        let _replacement = front.add_worker();
        assert_eq!(front.report("retiring").await["reason"], "timeout");
    });
}

#[test]
fn a_late_reply_never_reaches_the_connections_next_request() {
    for interface in ["wsgi", "asgi"] {
        run(async {
            let mut front = Front::start(interface, json!({"timeout": 2}));
            let (mut worker, mut client) = (front.add_worker(), front.get("/first").await);
            let late = worker.start().await;
            assert_eq!(client.reply().await.0, 504);

            client.send("GET /second HTTP/1.1\r\nHost: test\r\n\r\n").await;
            worker.reply(&late, 200, &[], "late");
            worker.echo().await;

            assert_eq!(client.reply().await, (200, "/second".into()));
        });
    }
}

#[test]
fn a_task_that_ignores_its_upload_is_timed_out_and_cancelled() {
    run(async {
        let mut front = Front::start("asgi", json!({"timeout": 2}));
        let mut worker = front.add_worker();
        let mut client =
            front.connect("PUT / HTTP/1.1\r\nHost: a\r\nContent-Length: 2\r\n\r\na").await;
        worker.start().await;

        assert_eq!(client.reply().await.0, 504);
        worker.wait_for(Frame::TimedOut).await;
    });
}

#[test]
fn a_timeout_of_zero_is_off() {
    run(async {
        let mut front = Front::start("wsgi", json!({"timeout": 0, "slow_request": 1}));
        let (mut worker, mut client) = (front.add_worker(), front.get("/").await);
        let call = worker.start().await;

        assert_eq!(front.report("overdue").await["state"], "running");
        sleep(Duration::from_secs(100)).await;
        worker.reply(&call, 200, &[], "");

        assert_eq!(client.reply().await.0, 200);
    });
}

#[test]
fn a_freeze_counts_towards_no_timeout() {
    run(async {
        let mut front = Front::start("wsgi", json!({"timeout": 3, "queue_timeout": 3}));
        let (mut worker, mut running) = (front.add_worker(), front.get("/").await);
        let (call, mut queued) = (worker.start().await, front.get("/").await);
        sleep(Duration::from_millis(100)).await;

        advance(Duration::from_secs(500)).await;
        sleep(Duration::from_secs(1)).await;
        worker.reply(&call, 200, &[], "");
        worker.echo().await;

        assert_eq!((running.reply().await.0, queued.reply().await.0), (200, 200));
        assert!(front.end().await.contains("frozen for about 500s"));
    });
}

#[test]
fn work_after_the_reply_is_reported_as_slow_while_its_client_stays() {
    run(async {
        let mut front = Front::start("wsgi", json!({"slow_request": 5}));
        let (mut worker, mut client) = (front.add_worker(), front.get("/").await);
        let call = worker.start().await;
        worker.send_head(&call, 200, &[]);
        worker.send_piece(&call, "done", true);
        client.reply().await;

        let (report, seconds) = timed(front.report("overdue")).await;

        assert_eq!((&report["state"], seconds), (&json!("finishing"), 5));
    });
}

#[test]
fn a_request_that_no_worker_takes_gets_503_at_the_queue_timeout() {
    run(async {
        let front = Front::start("wsgi", json!({}));

        let ((status, _), seconds) = timed(front.get("/").await.reply()).await;

        assert_eq!((status, seconds), (503, 30));
    });
}
