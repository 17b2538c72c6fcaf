#![cfg(test)]

mod properties;
mod world;

use std::collections::HashSet;
use std::time::Duration;

use forebay_dispatch::{Cap, Failure};
use forebay_sched::{Due, MAX_QUEUED, Memory, Policy, Threads};
use world::{Outcome, QUEUE_TIMEOUT, STEP, World};

const SERVED: Option<Outcome> = Some(None);
const A_FEW_MILLISECONDS: Duration = Duration::from_millis(6);

fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

const EVENT_LOOP: Option<Threads> = None;

fn threads(count: usize) -> Option<Threads> {
    Some(Threads::exactly(count))
}

fn pinned(workers: usize, threads: Option<Threads>) -> Policy {
    Policy { min_workers: workers, max_workers: Some(workers), threads, ..Policy::default() }
}

/// A world in which `/brief` is known to be brief.
fn warm(policy: Policy) -> World {
    let mut world = World::new(policy);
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
    assert_eq!(links_used(&mut warm(pinned(1, threads(4))), "/brief", STEP, STEP), 1);
}

#[test]
fn an_idle_interpreter_comes_before_sending_ahead() {
    assert_eq!(links_used(&mut warm(pinned(4, threads(4))), "/brief", STEP, STEP), 4);
}

#[test]
fn unknown_requests_are_not_sent_ahead() {
    assert_eq!(links_used(&mut warm(pinned(1, threads(4))), "/new", STEP, STEP), 4);
}

#[test]
fn requests_that_wait_briefly_keep_their_own_threads() {
    let mut world = World::new(pinned(1, threads(4)));
    for _ in 0..10 {
        assert_eq!(links_used(&mut world, "/query", STEP * 5, STEP), 4);
    }
}

#[test]
fn a_stream_of_brief_requests_does_not_keep_the_only_thread() {
    let mut world = warm(pinned(1, threads(1)));
    (0..50).for_each(|_| _ = world.arrive("/brief", STEP, STEP));
    let other = world.arrive("/other", millis(5), STEP);
    for _ in 0..2000 {
        world.arrive("/brief", STEP, STEP);
        world.run_for(STEP);
    }
    world.settle();

    assert!(world.waited(other) <= millis(20), "{:?}", world.waited(other));
}

#[test]
fn what_waits_on_a_stuck_worker_moves_to_another() {
    for concurrency in [threads(2), EVENT_LOOP] {
        let mut world = warm(pinned(2, concurrency));
        world.freeze(0, millis(500));
        let requests: Vec<_> = (0..4).map(|_| world.arrive("/brief", STEP, STEP)).collect();
        world.settle();

        assert!(requests.into_iter().all(|id| world.waited(id) <= A_FEW_MILLISECONDS));
    }
}

#[test]
fn a_request_expires_even_if_it_was_sent() {
    for concurrency in [threads(1), EVENT_LOOP] {
        let mut world = World::new(pinned(1, concurrency));
        world.freeze(0, QUEUE_TIMEOUT * 2);
        let id = world.arrive("/", STEP, STEP);
        world.run_for(QUEUE_TIMEOUT + millis(2));

        assert_eq!(world.requests[id].outcome, Some(Some(Failure::QueueTimeout)));
    }
}

#[test]
fn a_full_queue_sheds_the_oldest_of_the_flood_and_nothing_else() {
    let mut world = World::new(pinned(1, threads(1)));
    world.arrive("/flood", millis(100), STEP);
    let bystander = world.arrive("/other", STEP, STEP);
    (0..MAX_QUEUED + 9).for_each(|_| _ = world.arrive("/flood", STEP, STEP));

    let is_shed = |id: &usize| world.requests[*id].outcome == Some(Some(Failure::QueueFull));
    let shed: Vec<_> = (0..world.requests.len()).filter(is_shed).collect();
    assert_eq!(shed, (bystander + 1..=bystander + 10).collect::<Vec<_>>());
}

#[test]
fn the_queue_is_bounded_in_bytes_too() {
    for (budget, queued) in [(u64::MAX, 256), (64 << 20, 32)] {
        let mut world = World::new(pinned(1, threads(1)));
        world.set_buffer_budget(budget);
        (0..1000).for_each(|_| _ = world.arrive_with_bytes("/upload", STEP, STEP, 1 << 20));

        let held = world.requests.iter().filter(|request| request.outcome.is_none()).count();
        assert_eq!(held, 1 + queued);
    }
}

#[test]
fn a_route_gets_no_more_threads_while_the_spool_is_behind_but_another_is_served() {
    let mut world = World::new(pinned(1, Some(Threads::default())));
    world.set_buffer_budget(64 << 20);
    world.change_spooling(5 << 20);
    let flood: Vec<_> = (0..20).map(|_| world.arrive("/large", millis(3000), STEP)).collect();
    let other = world.arrive("/other", STEP, STEP);
    world.run_for(millis(1000));
    assert_eq!(world.links().len(), 2, "one for each route");

    world.change_spooling(-5 << 20);
    world.settle();

    assert!(flood.iter().all(|id| world.waited(*id) < millis(3000)));
    assert!(world.waited(other) < millis(100));
}

/// Twenty requests for a route that is known to wait, a second after they came.
fn burst_at_a_front(budget: u64, front_cpu: Duration, lateness: Duration) -> World {
    let mut world = World::new(pinned(1, Some(Threads::default())));
    world.set_buffer_budget(budget);
    for _ in 0..20 {
        world.arrive("/large", millis(5000), STEP);
        world.run_for(millis(5100));
    }
    (world.front_cpu, world.lateness) = (front_cpu, lateness);
    world.arrive("/large", millis(5000), STEP);
    world.run_for(millis(300));
    (1..20).for_each(|_| _ = world.arrive("/large", millis(5000), STEP));
    world.run_for(millis(1000));
    world
}

#[test]
fn a_front_with_long_turns_gets_no_more_threads_than_its_budget_can_take_replies_from() {
    for (budget, threads) in [(16 << 20, 8), (u64::MAX, 20)] {
        let mut world = burst_at_a_front(budget, millis(100), millis(80));
        assert_eq!(world.links().len(), threads);

        (world.front_cpu, world.lateness) = (millis(1), Duration::ZERO);
        world.run_for(millis(700));
        assert_eq!(world.links().len(), 20);
    }
}

#[test]
fn neither_busy_helper_threads_nor_a_wait_for_a_core_make_a_long_turn() {
    for (front_cpu, lateness) in [(100, 0), (1, 80)] {
        let world = burst_at_a_front(16 << 20, millis(front_cpu), millis(lateness));
        assert_eq!(world.links().len(), 20);
    }
}

#[test]
fn idle_threads_of_any_worker_are_used_while_the_spool_is_behind() {
    let mut world = World::new(pinned(2, Some(Threads::default())));
    (0..30).for_each(|_| _ = world.arrive("/", millis(500), STEP));
    world.settle();
    world.crash_and_replace(1);
    world.set_buffer_budget(64 << 20);
    world.change_spooling(5 << 20);

    let requests: Vec<_> = (0..10).map(|_| world.arrive("/", millis(500), STEP)).collect();
    world.settle();

    assert!(requests.into_iter().all(|id| world.waited(id) < millis(400)));
}

#[test]
fn what_was_sent_down_a_lost_link_is_served_on_another() {
    for concurrency in [threads(1), Some(Threads::default()), EVENT_LOOP] {
        let mut world = World::new(pinned(1, concurrency));
        let id = world.arrive("/", STEP, STEP);
        world.lose_link(0);
        world.settle();

        assert_eq!(world.requests[id].outcome, SERVED);
    }
}

#[test]
fn a_retired_worker_finishes_its_requests_first() {
    let mut world = World::new(pinned(1, threads(1)));
    let requests = [(); 3].map(|()| world.arrive("/", millis(100), STEP));
    let before = world.workers();
    world.bloat(0);
    world.settle();

    assert!(requests.iter().all(|id| world.requests[*id].outcome == SERVED));
    assert!(!world.workers().contains(&before[0]));
}

#[test]
fn open_streams_hold_no_place_under_the_cap() {
    for threads in [Some(Threads::default()), EVENT_LOOP] {
        let mut world = World::new(Policy { max_concurrency: Some(2), ..pinned(1, threads) });
        for _ in 0..5 {
            let stream = world.arrive("/events", Duration::from_secs(60), STEP);
            world.run_for(millis(100));
            world.become_stream(stream);
        }
        let request = world.arrive("/", STEP, STEP);
        world.run_for(millis(100));

        assert_eq!(world.requests[request].outcome, SERVED);
    }
}

#[test]
fn a_spare_worker_stays_while_the_app_has_work_in_it() {
    let mut world = World::new(Policy { max_workers: Some(2), ..pinned(1, threads(1)) });
    (0..20).for_each(|_| _ = world.arrive("/", millis(50), millis(50)));
    world.settle();
    world.set_background_work(true);
    world.run_for(Duration::from_secs(300));
    assert_eq!(world.workers().len(), 2);

    world.set_background_work(false);
    world.run_for(Duration::from_secs(300));
    assert_eq!(world.workers().len(), 1);
}

#[test]
fn a_routes_cap_holds_its_requests_back_and_no_others() {
    let mut world = World::new(pinned(1, threads(8)));
    world.limits.cap = Some(Cap { route: 0, most: 2 });
    let capped = [(); 3].map(|()| world.arrive("/export", millis(100), STEP));
    world.limits.cap = None;
    let other = world.arrive("/", STEP, STEP);
    world.settle();

    assert_eq!(capped.map(|id| world.waited(id) >= millis(100)), [false, false, true]);
    assert!(world.waited(other) <= A_FEW_MILLISECONDS);
}

#[test]
fn clients_take_turns_within_a_route() {
    let mut world = World::new(pinned(1, threads(1)));
    (0..50).for_each(|_| _ = world.arrive("/", millis(10), STEP));
    world.client = 1;
    let reader = world.arrive("/", millis(10), STEP);
    world.settle();

    assert!(world.waited(reader) <= millis(25), "{:?}", world.waited(reader));
}

#[test]
fn a_full_queue_sheds_from_the_client_that_has_filled_it() {
    let mut world = World::new(pinned(1, threads(1)));
    let reader = [(); 2].map(|()| world.arrive("/", millis(100), STEP))[1];
    world.client = 1;
    (0..MAX_QUEUED + 9).for_each(|_| _ = world.arrive("/", STEP, STEP));

    assert_eq!(world.requests[reader].outcome, None);
}

/// Its only thread is busy for two seconds, and clients have left after one.
fn overloaded_with_writes() -> World {
    let mut world = World::new(pinned(1, threads(1)));
    world.method = "PUT";
    world.arrive("/doc/1", millis(2000), STEP);
    let flood = [(); 20].map(|()| world.arrive("/doc/1", STEP, STEP));
    world.run_for(millis(1000));
    flood[..10].iter().for_each(|id| world.depart(*id));
    world
}

#[test]
fn under_overload_an_old_write_is_refused_and_young_ones_keep_their_order() {
    let mut world = overloaded_with_writes();
    let old = world.arrive("/doc/2", millis(10), STEP);
    world.run_for(millis(950));
    let [first, second] = [(); 2].map(|()| world.arrive("/doc/2", millis(10), STEP));
    world.settle();

    let outcomes = [old, first, second].map(|id| world.requests[id].outcome);
    assert_eq!(outcomes, [Some(Some(Failure::Overtaken)), SERVED, SERVED]);
    assert!(world.waited(first) < world.waited(second));
}

#[test]
fn no_write_is_refused_once_an_overload_is_over() {
    let mut world = overloaded_with_writes();
    world.run_for(millis(3000));
    let saves = [(); 20].map(|()| world.arrive("/doc/1", millis(50), STEP));
    world.settle();

    assert_eq!(saves.map(|id| world.requests[id].outcome), [SERVED; 20]);
}

#[test]
fn a_write_waits_for_an_earlier_one_on_another_route() {
    let mut world = World::new(pinned(1, threads(1)));
    world.method = "PUT";
    let put =
        (0..5).map(|nth| world.arrive(&format!("/doc/{nth}"), millis(10), STEP)).max().unwrap();
    world.method = "DELETE";
    let [same, other] = ["/doc/4", "/other"].map(|path| world.arrive(path, millis(10), STEP));
    world.settle();

    assert!(world.waited(other) < world.waited(put) && world.waited(put) < world.waited(same));
}

#[test]
fn workers_are_replaced_after_their_requests_and_none_is_lost() {
    let mut world = World::new(pinned(2, threads(1)));
    world.lifetime.requests = Some(5);
    (0..2).for_each(|_| world.crash_and_replace(0));
    let first = world.workers();
    (0..40).for_each(|_| _ = world.arrive("/", millis(10), STEP));
    world.settle();
    world.run_for(millis(100));

    assert!(world.requests.iter().all(|request| request.outcome == SERVED));
    assert_eq!(world.workers().len(), 2);
    assert!(world.workers().iter().all(|worker| !first.contains(worker)));
}

/// The most workers that there ever were at once, while a busy one was replaced.
fn overlap(policy: Policy, used: u64) -> usize {
    let mut world = World::new(Policy { app_size: 100, is_preloaded: false, ..policy });
    let (old, request) = (world.workers()[0], world.arrive("/", millis(100), STEP));
    let (mut most, now) = (0, world.now);
    world.scheduler().handle_due(old, Due::Grown(500), now);
    while world.workers().contains(&old) {
        let now = world.now;
        world
            .scheduler()
            .handle_memory(Memory { limit: 1000, used, own: used, ..Memory::default() }, now);
        world.run_for(millis(1));
        most = most.max(world.workers().len());
    }
    assert_eq!((world.requests[request].outcome, world.workers().len()), (SERVED, 1));
    most
}

#[test]
fn a_replacement_starts_first_only_if_both_can_run() {
    let one = pinned(1, threads(1));
    let exclusive = Policy { cannot_overlap: true, ..one };

    assert_eq!([overlap(one, 700), overlap(one, 850), overlap(exclusive, 100)], [2, 1, 1]);
}

#[test]
fn no_worker_is_retired_during_a_stop_as_none_would_replace_it() {
    let mut world = World::new(Policy { cannot_overlap: true, ..pinned(1, threads(1)) });
    let requests = [(); 3].map(|()| world.arrive("/", millis(100), STEP));
    let (before, now) = (world.workers(), world.now);
    world.scheduler().handle_stop();
    world.scheduler().handle_due(before[0], Due::Grown(500), now);
    world.settle();

    assert!(requests.iter().all(|id| world.requests[*id].outcome == SERVED));
    assert_eq!(world.workers(), before);
}

#[test]
fn a_replacement_adds_no_worker_beyond_a_limit_that_was_lowered() {
    let mut world = World::new(pinned(1, threads(1)));
    let now = world.now;
    world.start_worker();
    world.crash_and_replace(0);
    world.run_for(millis(100));
    let old = world.workers();
    world.scheduler().handle_due(old[0], Due::Grown(500), now);
    world.run_for(millis(100));

    assert_eq!((old.len(), world.workers().len()), (1, 1));
    assert_ne!(world.workers(), old);
}
