//! What must hold after any sequence of events.

use std::collections::HashSet;
use std::time::Duration;

use forebay_dispatch::Failure;
use forebay_sched::{Policy, Threads};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::world::STEP;
use crate::{A_FEW_MILLISECONDS, EVENT_LOOP, millis, pinned, threads, warm};

#[derive(Clone, Debug)]
enum Event {
    Arrive { path: &'static str, steps: u32, count: usize },
    Depart(usize),
    Freeze(usize, u64),
    Crash(usize),
    Retire(usize),
    Stream(usize),
    LoseLink(usize),
    FailToOpen,
    Bloat(usize),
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
        1 => (0..4usize).prop_map(Event::Retire),
        2 => (0..20usize).prop_map(Event::Stream),
        1 => (0..8usize).prop_map(Event::LoseLink),
        1 => Just(Event::FailToOpen),
        1 => (0..4usize).prop_map(Event::Bloat),
        8 => (1..40u32).prop_map(Event::Pass),
        2 => (200..2000u32).prop_map(Event::Pass),
    ];
    prop::collection::vec(event, 1..40)
}

fn policies() -> impl Strategy<Value = Policy> {
    let range = (2..8usize, prop::option::of(2..10usize));
    let concurrency = prop_oneof![
        (1..4usize).prop_map(threads),
        range.prop_map(|(max, total)| Some(Threads { min: 1, max, total })),
        Just(Some(Threads::default())),
        Just(EVENT_LOOP),
    ];
    (1..4usize, 0..3usize, concurrency, prop::option::of(1..12usize)).prop_map(
        |(workers, more, threads, max_concurrency)| Policy {
            max_workers: Some(workers + more),
            max_concurrency,
            ..pinned(workers, threads)
        },
    )
}

/// How many requests can certainly be inside the app at once, up to a dozen.
fn slots(policy: Policy) -> usize {
    let each = policy.threads.map_or(12, |threads| threads.max);
    let caps = [policy.max_concurrency, policy.threads.and_then(|threads| threads.total)];
    caps.into_iter().flatten().fold((policy.min_workers * each).min(12), usize::min)
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        cases: 128,
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    /// The world itself asserts that nothing starts twice or has two outcomes, that the caps on
    /// requests, threads, workers and the queue hold, and that only idle links are closed.
    #[test]
    fn every_request_starts_at_most_once_and_has_one_outcome(
        policy in policies(),
        events in events(),
    ) {
        let mut world = warm(policy);
        let mut streams = HashSet::new();
        let mut has_lost_links = false;
        for event in events {
            has_lost_links |= matches!(event, Event::LoseLink(_) | Event::FailToOpen);
            match event {
                Event::Arrive { path, steps, count } => {
                    (0..count).for_each(|_| _ = world.arrive(path, STEP * steps, STEP * steps));
                }
                Event::Depart(age) => world.depart(world.requests.len() - 1 - age),
                Event::Freeze(nth, length) => world.freeze(nth, millis(length)),
                Event::Retire(nth) => world.retire(nth),
                Event::Crash(nth) => world.crash_and_replace(nth),
                Event::Stream(age) => {
                    let id = world.requests.len() - 1 - age;
                    world.become_stream(id);
                    streams.insert(id);
                }
                Event::LoseLink(nth) => world.lose_link(nth),
                Event::FailToOpen => world.fail_to_open(1),
                Event::Bloat(nth) => world.bloat(nth),
                Event::Pass(steps) => world.run_for(STEP * steps),
            }
        }
        world.settle();

        for (id, request) in world.requests.iter().enumerate() {
            let outcome = request.outcome.unwrap();
            let ran = matches!(outcome, None | Some(Failure::WorkerLost | Failure::Replaced));
            prop_assert_eq!(request.started.is_some(), ran);
            prop_assert!(outcome != Some(Failure::Replaced) || streams.contains(&id));
            // Each lost link pauses its worker's opening for half of the queue's timeout.
            prop_assert!(has_lost_links || !matches!(outcome, Some(Failure::QueueTimeout | Failure::QueueFull)));
        }

        // No count has leaked: the server dozes, and its spare threads go.
        world.fail_to_open(0);
        world.run_for(Duration::from_secs(32));
        let least = match policy.threads {
            Some(Threads { min: 1, max: 2.., .. }) if policy.max_concurrency.is_some() => 0,
            threads => threads.map_or(1, |threads| threads.min),
        };
        prop_assert!(world.is_dozing());
        prop_assert_eq!(world.links().len(), least * world.workers().len());

        // No slot has leaked: once they are seen only to wait, all can be filled.
        let last: Vec<_> =
            (0..slots(policy)).map(|_| world.arrive("/new", millis(1000), STEP)).collect();
        world.settle();
        let is_fixed = policy.max_workers == Some(policy.min_workers)
            && policy.threads.is_some_and(|threads| threads.min == threads.max);
        let patience = if is_fixed { Duration::ZERO } else { millis(900) };
        prop_assert!(last.into_iter().all(|id| world.waited(id) <= patience));
    }

    #[test]
    fn nothing_waits_long_behind_a_slow_request_while_a_slot_is_free(
        (workers, count) in prop_oneof![(Just(1usize), 2..5usize), (2..4usize, 1..3usize)],
        before in 0..5usize,
        gaps in prop::collection::vec(1..30u32, 1..20),
    ) {
        let mut world = warm(pinned(workers, threads(count)));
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
