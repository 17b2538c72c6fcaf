//! Sentences that name the route behind a trouble.

use forebay_sched::Limit;

use crate::observe::metrics::routes::{OTHER, RouteCounts};
use crate::observe::metrics::times::Sums;

/// As for the rates and the saturation.
const RECENT_SECONDS: usize = 10;
/// A route with less is no more to blame than the rest.
const LEAST_SHARE: f64 = 0.3;

/// To go before the summary.
pub(super) fn failing(routes: &RouteCounts) -> Option<String> {
    let route = worst_failing(routes)?;
    let others = match routes.iter().filter(|(_, it)| it.outcomes.is_failing()).count() - 1 {
        0 => String::new(),
        1 => " and 1 more route".into(),
        count => format!(" and {count} more routes"),
    };
    let route = if route == OTHER { "routes with no label" } else { route };
    Some(format!("Requests to {route}{others} keep failing."))
}

fn worst_failing(routes: &RouteCounts) -> Option<&str> {
    let failing = routes.iter().filter(|(_, counts)| counts.outcomes.is_failing());
    failing.max_by_key(|(name, counts)| (counts.errors(), *name)).map(|(route, _)| route)
}

/// The one that has had the most errors lately, unless [`failing`] names it already.
pub(super) fn most_errors(routes: &RouteCounts) -> Option<&str> {
    let (route, _) = largest(routes, |sums| sums.errors as f64)?;
    (worst_failing(routes) != Some(route)).then_some(route)
}

/// To go after a summary that names the `limit`.
pub(super) fn heaviest(routes: &RouteCounts, limit: Limit) -> Option<String> {
    let (what, measure): (_, fn(&Sums) -> f64) = match limit {
        Limit::Cpu | Limit::Workers => ("CPU time", |it| it.app.computing),
        Limit::EventLoop => ("loop's time", |it| it.app.computing + it.app.blocking),
        Limit::Threads | Limit::MaxConcurrency => ("time in the app", |it| it.app.whole),
        Limit::Front | Limit::Memory | Limit::Downstream => return None,
    };
    let (route, share) = largest(routes, measure)?;
    Some(format!("Of the {what}, {route} takes {:.0}%.", 100.0 * share))
}

/// With its share of the whole.
fn largest(routes: &RouteCounts, measure: fn(&Sums) -> f64) -> Option<(&str, f64)> {
    let all =
        routes.iter().map(|(name, it)| (name, measure(&it.times.recent(RECENT_SECONDS).sums)));
    let all: Vec<_> = all.collect();
    let whole: f64 = all.iter().map(|(_, value)| value).sum();
    let (route, most) = all.into_iter().max_by(|one, other| one.1.total_cmp(&other.1))?;
    (route != OTHER && most > LEAST_SHARE * whole).then(|| (route, most / whole))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::observe::metrics::routes::Ended;

    #[test]
    fn a_route_with_errors_is_named_once() {
        let mut routes = RouteCounts::default();
        let (latency, queue) = (Duration::ZERO.into(), Duration::ZERO);
        let error =
            Ended { status: 500, is_known: true, has_left: false, latency, queue, spent: None };
        routes.add("GET /pay", &error);
        assert_eq!((failing(&routes), most_errors(&routes)), (None, Some("GET /pay")));

        (0..9).for_each(|_| routes.add("GET /pay", &error));

        assert_eq!(failing(&routes).as_deref(), Some("Requests to GET /pay keep failing."));
        assert_eq!(most_errors(&routes), None);
    }
}
