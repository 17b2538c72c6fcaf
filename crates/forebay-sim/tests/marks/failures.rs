//! Trouble that fewer requests at once would not cure.

use forebay_sim::Step::{Call, Compute, Fail, Wait};
use forebay_sim::{Load, Scenario, Trouble};

use crate::marks::{Marks, UNPOOLED};

#[test]
fn an_app_that_always_fails_a_fifth_is_not_throttled() {
    let mut marks = Marks::default();
    for (wait, clients) in [(0.05, 20), (0.2, 200), (2.0, 200)] {
        let early = [Compute(0.0005), Fail(0.2), Wait(wait)];
        let late = [Compute(0.0005), Wait(wait), Fail(0.2)];
        for (when, steps, share_served) in [("early", early, 1.0), ("late", late, 0.8)] {
            let scenario = Scenario::new(60.0, vec![Load::closed("GET /flaky", &steps, clients)]);
            let possible = share_served * clients as f64 / (wait + 0.001);
            marks.run(&format!("{when}, {wait} s"), UNPOOLED, &scenario, |marks, history| {
                let share = history.during(10.0..60.0).served_per_second() / possible;
                marks.expect("share of what is possible", share, 0.9..);
            });
        }
    }
}

#[test]
fn a_bug_that_appears_under_load_is_not_throttled_for_long() {
    let mut marks = Marks::default();
    for failing in [0.2, 0.7] {
        let load = |share, during| Load {
            during,
            ..Load::closed("GET /flaky", &[Compute(0.0005), Wait(0.1), Fail(share)], 100)
        };
        let scenario = Scenario::new(60.0, vec![load(0.0, 0.0..10.0), load(failing, 10.0..60.0)]);
        marks.run(&format!("{failing} fail"), UNPOOLED, &scenario, |marks, history| {
            let share = history.during(10.0..60.0).served_per_second() / (1.0 - failing) / 1000.0;
            marks.expect("share of what is possible", share, 0.8..);
        });
    }
}

#[test]
fn long_polls_do_not_shut_out_quick_requests_on_their_route() {
    let mut marks = Marks::default();
    for slowed in [0.002, 0.015] {
        let search = |wait, during| Load {
            during,
            ..Load::open("GET /search", &[Compute(0.0002), Wait(wait)], 100.0)
        };
        let polls = Load { during: 2.0..20.0, ..Load::closed("GET /search", &[Wait(20.0)], 60) };
        let scenario =
            Scenario::new(20.0, vec![search(0.002, 0.0..2.0), search(slowed, 2.0..20.0), polls]);
        marks.run(&format!("{slowed} s"), UNPOOLED, &scenario, |marks, history| {
            let later = history.during(4.0..18.0);
            marks.expect("replies a second", later.served_per_second(), 90.0..);
            // An experiment that finds every place held is given up within a third of a second.
            marks.expect("p99", later.p99(), ..0.5);
        });
    }
}

#[test]
fn a_downstream_that_gets_slower_is_not_throttled() {
    let (mut marks, steps) = (Marks::default(), [Compute(0.0005), Call(0.05)]);
    for times in [3.0, 10.0] {
        let open = Load { patience: Some(10.0), ..Load::open("GET /api", &steps, 200.0) };
        let closed = Load::closed("GET /api", &steps, 50);
        for (name, load, possible) in [("open", open, 200.0), ("closed", closed, 1000.0 / times)] {
            let scenario = Scenario {
                trouble: Some(Trouble {
                    during: 10.0..60.0,
                    times_as_slow: times,
                    share_failing: 0.0,
                }),
                ..Scenario::new(60.0, vec![load])
            };
            marks.run(&format!("{name}, {times} times"), UNPOOLED, &scenario, |marks, history| {
                let after = history.during(11.0..60.0);
                marks.expect(
                    "share of what is possible",
                    after.served_per_second() / possible,
                    0.9..,
                );
                marks.expect("share unserved", after.unserved_share(), ..=0.0);
            });
        }
    }
}
