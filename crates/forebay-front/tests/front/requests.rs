use std::time::Duration;

use forebay_link::Frame;
use serde_json::json;
use tokio::io::AsyncWriteExt;
use tokio::time::{sleep, timeout};

use crate::harness::{Front, run, timed};

#[test]
fn only_what_a_lost_worker_had_not_started_goes_to_another() {
    run(async {
        let mut front = Front::start("asgi", json!({}));
        let (mut worker, mut started) = (front.add_worker(), front.get("/started").await);
        worker.start().await;
        let mut offered = front.get("/offered").await;
        sleep(Duration::from_millis(50)).await;

        drop(worker);
        let mut other = front.add_worker();
        other.echo().await;

        assert_eq!(started.reply().await.0, 502);
        assert_eq!(offered.reply().await, (200, "/offered".into()));
        assert!(other.try_start().is_none());
    });
}

#[test]
fn a_reply_that_is_cut_off_never_looks_complete() {
    run(async {
        let mut front = Front::start("wsgi", json!({}));
        let (mut worker, mut client) = (front.add_worker(), front.get("/").await);
        let call = worker.start().await;
        worker.send_head(&call, 200, &[]);
        worker.send_piece(&call, "first", false);
        sleep(Duration::from_millis(50)).await;

        worker.end(&call);

        assert!(client.rest().await.ends_with("\r\n5\r\nfirst\r\n"));
    });
}

#[test]
fn a_half_closed_client_is_served_unless_its_request_has_to_wait() {
    for (wait, is_served) in [(500, true), (1500, false)] {
        run(async {
            let mut front = Front::start("wsgi", json!({}));
            let mut client = front.get("/").await;
            client.0.shutdown().await.unwrap();
            sleep(Duration::from_millis(wait)).await;

            let mut worker = front.add_worker();

            assert_eq!(timeout(Duration::from_secs(5), worker.start()).await.is_ok(), is_served);
        });
    }
}

#[test]
fn a_stop_ends_the_event_streams_that_resume_and_says_so() {
    run(async {
        let mut front = Front::start("asgi", json!({}));
        let mut worker = front.add_worker();
        let mut client = front
            .connect("GET /news HTTP/1.1\r\nHost: a\r\nAccept: text/event-stream\r\n\r\n")
            .await;
        let call = worker.start().await;
        worker.send_head(&call, 200, &[("content-type", "text/event-stream")]);
        sleep(Duration::from_secs(100)).await;

        front.order(json!({"type": "stop", "is_interrupt": false}));

        assert_eq!(timed(client.rest()).await.1, 1);
        assert_eq!(front.report("cut").await["will_reconnect"], true);
        worker.wait_for(Frame::Cancel).await;
    });
}
