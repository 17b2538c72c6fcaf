#![cfg(test)]

use std::collections::VecDeque;
use std::io::{ErrorKind, Read, Seek, Write};
use std::os::fd::AsFd;

use forebay_sys::{Endpoint, Ticket};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn link(ring_size: usize) -> (Endpoint, Endpoint) {
    let (front, [socket, memory]) = Endpoint::create(1, ring_size).unwrap();
    (front, Endpoint::open(1, socket, memory).unwrap())
}

#[test]
fn releasing_pages_never_harms_a_message() {
    let (front, worker) = link(256 * 1024);
    let message = |number: usize| vec![number as u8 | 1; 1 + number * 7919 % 100_000];
    let writer = std::thread::spawn(move || {
        for number in 0..2000 {
            let bytes = message(number);
            while !worker.try_send(&[&bytes]).unwrap() {
                std::thread::yield_now();
            }
        }
    });
    let mut received = Vec::new();
    for number in 0..2000 {
        while !front.try_receive(&mut received).unwrap() {
            front.release_stale_pages();
            std::thread::yield_now();
        }
        assert!(received == message(number), "message {number}");
        (0..2).for_each(|_| front.release_stale_pages());
    }
    writer.join().unwrap();
}

#[test]
#[cfg(linux_calls)]
fn the_pages_of_a_large_backlog_are_released_once_it_has_been_read() {
    let (front, [socket, memory]) = Endpoint::create(1, 512 * 1024).unwrap();
    let worker = Endpoint::open(1, socket, memory.try_clone().unwrap()).unwrap();
    let kilobytes_after_release = || {
        (0..2).for_each(|_| front.release_stale_pages());
        rustix::fs::fstat(&memory).unwrap().st_blocks / 2
    };

    assert!(worker.try_send(&[&vec![1; 500 * 1024]]).unwrap());
    assert!(kilobytes_after_release() >= 500);
    assert!(front.try_receive(&mut Vec::new()).unwrap());
    assert!(kilobytes_after_release() < 200);
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_ring_is_a_bounded_queue(
        steps in prop::collection::vec(prop::option::of(prop::collection::vec(any::<u8>(), 0..120)), 0..200),
    ) {
        let (front, worker) = link(256);
        let (mut model, mut received) = (VecDeque::new(), Vec::new());
        for step in steps {
            if let Some(message) = step {
                let (first, second) = message.split_at(message.len() / 3);
                if front.try_send(&[first, second]).unwrap() {
                    model.push_back(message);
                } else {
                    prop_assert!(model.len() >= 2);
                }
            } else {
                let found = worker.try_receive(&mut received).unwrap();
                prop_assert_eq!(found.then(|| received.clone()), model.pop_front());
            }
        }
    }
}

#[test]
fn no_doorbell_is_lost_between_two_threads() {
    const COUNT: u32 = 50_000;
    let (mut front, mut worker) = link(128);
    // As an event loop would. Waiting must still wait.
    rustix::io::ioctl_fionbio(&worker, true).unwrap();
    let sender = std::thread::spawn(move || {
        for number in 0..COUNT {
            while !front.try_send(&[&number.to_le_bytes()]).unwrap() {
                front.answer_doorbell(true).unwrap();
            }
            front.announce_sent();
        }
        front
    });
    let mut message = Vec::new();
    for number in 0..COUNT {
        while !worker.try_receive(&mut message).unwrap() {
            if worker.prepare_to_sleep() {
                worker.answer_doorbell(true).unwrap();
            }
        }
        worker.announce_room();
        assert_eq!(message, number.to_le_bytes());
    }
    sender.join().unwrap();
}

#[test]
fn a_ticket_is_started_or_revoked_but_never_both() {
    let (front, worker) = link(128);
    let (first, second) = (Ticket::new(7, 1), Ticket::new(7, 2));

    front.claims().offer(first);
    assert!(front.claims().revoke(first));
    front.claims().offer(second);

    assert!(!worker.claims().start(first));
    assert!(worker.claims().start(second));
    assert!(!front.claims().revoke(second));
    assert!(front.claims().has_started(second));
}

#[test]
fn what_a_dead_worker_sent_can_still_be_read() {
    let (mut front, worker) = link(128);
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(b"contents").and_then(|()| file.rewind()).unwrap();
    worker.send_descriptor(file.as_fd(), true).unwrap();
    worker.try_send(&[b"last words"]).unwrap();
    drop(worker);

    let (mut message, mut contents) = (Vec::new(), String::new());
    assert!(front.try_receive(&mut message).unwrap());
    let descriptor = front.take_descriptor().unwrap().unwrap();
    std::fs::File::from(descriptor).read_to_string(&mut contents).unwrap();

    assert_eq!((&message[..], &contents[..]), (&b"last words"[..], "contents"));
    assert_eq!(front.answer_doorbell(true).unwrap_err().kind(), ErrorKind::UnexpectedEof);
}

#[test]
fn another_version_is_refused() {
    let (_front, [socket, memory]) = Endpoint::create(1, 128).unwrap();
    let error = Endpoint::open(2, socket, memory).err().unwrap();
    assert!(error.to_string().contains("link version 1"));
}
