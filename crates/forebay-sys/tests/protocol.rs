//! The link's own claims and wishes, under every order of events that the memory model allows.

#![cfg(test)]

#[path = "../src/claims.rs"]
mod claims;
#[path = "../src/wish.rs"]
mod wish;

use claims::{Claims, Ticket};
use loom::sync::atomic::Ordering::{Acquire, Release};
use loom::sync::{Arc, atomic};
use loom::thread::spawn;
use wish::Wish;

/// One direction of a link. Its ring is only the count of what has been written.
#[derive(Default)]
struct Link {
    written: atomic::AtomicU64,
    for_frames: Wish,
    polling: Wish,
}

fn slots() -> Arc<[atomic::AtomicU64; claims::CLAIM_SLOTS]> {
    Arc::new(std::array::from_fn(|_| atomic::AtomicU64::new(0)))
}

/// A model's own thread has too small a stack for the slots.
fn model(test: fn()) {
    loom::model(move || {
        loom::thread::Builder::new().stack_size(1 << 16).spawn(test).unwrap().join().unwrap();
    });
}

#[test]
fn a_request_is_either_started_or_revoked() {
    model(|| {
        let (slots, ticket) = (slots(), Ticket::new(7, 1));
        Claims(&slots).offer(ticket);
        let theirs = slots.clone();
        let worker = spawn(move || Claims(&theirs).start(ticket));

        let is_revoked = Claims(&slots).revoke(ticket);

        let is_started = worker.join().unwrap();
        assert_ne!(is_started, is_revoked);
        assert_eq!(Claims(&slots).has_started(ticket), is_started);
    });
}

#[test]
fn a_stale_frame_cannot_start_the_slots_next_request() {
    model(|| {
        let (slots, [old, new]) = (slots(), [1, 2].map(|serial| Ticket::new(7, serial)));
        Claims(&slots).offer(old);
        let theirs = slots.clone();
        let worker = spawn(move || Claims(&theirs).start(old));

        let is_revoked = Claims(&slots).revoke(old);
        Claims(&slots).offer(new);

        assert_ne!(worker.join().unwrap(), is_revoked);
        assert!(Claims(&slots).revoke(new));
    });
}

#[test]
fn no_end_sleeps_on_a_frame_without_a_doorbell() {
    model(|| {
        let link = Arc::new(Link::default());
        let theirs = link.clone();
        let writer = spawn(move || {
            theirs.written.store(1, Release);
            theirs.for_frames.take()
        });

        link.for_frames.state(true);
        let sleeps = link.written.load(Acquire) == 0;

        assert!(writer.join().unwrap() || !sleeps);
    });
}

#[test]
fn a_reply_whose_doorbell_was_put_off_is_found_by_the_last_look() {
    model(|| {
        let link = Arc::new(Link::default());
        link.polling.state(true);
        let theirs = link.clone();
        let worker = spawn(move || {
            theirs.written.store(1, Release);
            theirs.polling.stands()
        });

        link.polling.state(false);
        let is_found = link.written.load(Acquire) == 1;

        assert!(!worker.join().unwrap() || is_found);
    });
}
