#![cfg(test)]

mod world;

use std::collections::HashSet;
use std::time::Duration;

use forebay_sched::Concurrency::{self, EventLoop, Threads};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use world::{Outcome, QUEUE_TIMEOUT, STEP, World};

const A_FEW_MILLISECONDS: Duration = Duration::from_millis(6);

fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// A world in which `/brief` is known to be brief.
fn warm(workers: usize, concurrency: Concurrency) -> World {
    let mut world = World::new(workers, concurrency);
    for _ in 0..32 {
        world.arrive("/brief", STEP, STEP);
        world.settle();
    }
    world
}

fn links_used(world: &mut World, path: &str, wall: Duration, cpu: Duration) -> usize {
    let requests: Vec<_> = (0..4).map(|_| world.arrive(path, wall, cpu)).collect();
    world.settle();
    requests.into_iter().map(|id| world.link_of(id)).collect::<HashSet<_>>().len()
}

#[test]
fn brief_requests_share_one_thread() {
    assert_eq!(links_used(&mut warm(1, Threads(4)), "/brief", STEP, STEP), 1);
}

#[test]
fn an_idle_interpreter_comes_before_sending_ahead() {
    assert_eq!(links_used(&mut warm(4, Threads(4)), "/brief", STEP, STEP), 4);
}

#[test]
fn unknown_requests_are_not_sent_ahead() {
    assert_eq!(links_used(&mut warm(1, Threads(4)), "/new", STEP, STEP), 4);
}

#[test]
fn requests_that_wait_briefly_keep_their_own_threads() {
    let mut world = World::new(1, Threads(4));
    for _ in 0..10 {
        assert_eq!(links_used(&mut world, "/query", STEP * 5, STEP), 4);
    }
}

#[test]
fn what_waits_on_a_stuck_worker_moves_to_another() {
    for concurrency in [Threads(2), EventLoop] {
        let mut world = warm(2, concurrency);
        world.freeze(0, millis(500));
        let requests: Vec<_> = (0..4).map(|_| world.arrive("/brief", STEP, STEP)).collect();
        world.settle();

        assert!(requests.into_iter().all(|id| world.waited(id) <= A_FEW_MILLISECONDS));
    }
}

#[test]
fn a_request_expires_even_if_it_was_sent() {
    for concurrency in [Threads(1), EventLoop] {
        let mut world = World::new(1, concurrency);
        world.freeze(0, QUEUE_TIMEOUT * 2);
        let id = world.arrive("/", STEP, STEP);
        world.run_for(QUEUE_TIMEOUT + millis(2));

        assert_eq!(world.requests[id].outcome, Some(Outcome::Expired));
    }
}

#[derive(Clone, Debug)]
enum Event {
    Arrive { path: &'static str, steps: u32, count: usize },
    Depart(usize),
    Freeze(usize, u64),
    Crash(usize),
    Pass(u32),
}

fn events() -> impl Strategy<Value = Vec<Event>> {
    let steps = prop_oneof![8 => 1..3u32, 1 => 1..200u32];
    let arrive = (prop::sample::select(&["/brief", "/other"][..]), steps, 1..8usize);
    let event = prop_oneof![
        10 => arrive.prop_map(|(path, steps, count)| Event::Arrive { path, steps, count }),
        1 => (1..400usize).prop_map(|count| Event::Arrive { path: "/brief", steps: 0, count }),
        3 => (0..20usize).prop_map(Event::Depart),
        1 => (0..4usize, 1..30u64).prop_map(|(nth, length)| Event::Freeze(nth, length)),
        1 => (0..4usize).prop_map(Event::Crash),
        8 => (1..40u32).prop_map(Event::Pass),
    ];
    prop::collection::vec(event, 1..40)
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        cases: 128,
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    /// The world itself asserts that nothing starts twice or has two outcomes.
    #[test]
    fn every_request_starts_at_most_once_and_has_one_outcome(
        workers in 1..4usize,
        concurrency in prop_oneof![(1..4usize).prop_map(Threads), Just(EventLoop)],
        events in events(),
    ) {
        let mut world = warm(workers, concurrency);
        for event in events {
            match event {
                Event::Arrive { path, steps, count } => {
                    (0..count).for_each(|_| _ = world.arrive(path, STEP * steps, STEP * steps));
                }
                Event::Depart(age) => world.depart(world.requests.len() - 1 - age),
                Event::Freeze(nth, length) => world.freeze(nth, millis(length)),
                Event::Crash(nth) => world.crash_and_replace(nth),
                Event::Pass(steps) => world.run_for(STEP * steps),
            }
        }
        world.settle();

        for request in &world.requests {
            let ran = matches!(request.outcome, Some(Outcome::Served | Outcome::Crashed));
            prop_assert_eq!(request.started.is_some(), ran);
            prop_assert_ne!(request.outcome, Some(Outcome::Expired));
        }

        // No slot has leaked: every thread can still be filled at once.
        world.run_for(millis(50));
        let slots = workers * concurrency.links();
        let last: Vec<_> = (0..slots).map(|_| world.arrive("/new", millis(5), STEP)).collect();
        world.settle();
        prop_assert!(last.into_iter().all(|id| world.waited(id).is_zero()));
    }

    #[test]
    fn nothing_waits_long_behind_a_slow_request_while_a_slot_is_free(
        (workers, threads) in prop_oneof![(Just(1usize), 2..5usize), (2..4usize, 1..3usize)],
        before in 0..5usize,
        gaps in prop::collection::vec(1..30u32, 1..20),
    ) {
        let mut world = warm(workers, Threads(threads));
        (0..before).for_each(|_| _ = world.arrive("/brief", STEP, STEP));
        let first = world.arrive("/brief", millis(200), STEP);
        for gap in gaps {
            world.arrive("/brief", STEP, STEP);
            world.run_for(STEP * gap);
        }
        world.settle();

        for id in first..world.requests.len() {
            prop_assert!(world.waited(id) <= A_FEW_MILLISECONDS, "{:?}", world.waited(id));
        }
    }
}
