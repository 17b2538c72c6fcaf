//! The bottleneck, and one sentence on it.

use std::time::Duration;

use forebay_dispatch::Survey;
use forebay_sched::Limit;

use super::monitor::Sentences;

/// From this saturation on, an autoscaler should be adding replicas.
pub(super) const BUSY: f64 = 0.7;
/// The saturation is a mean, and takes some seconds to show a sudden flood.
const LONG_WAIT: Duration = Duration::from_secs(1);
/// Below this saturation, the nearest limit is too far off to be why requests wait.
const NEAR: f64 = 0.5;
const MANY_ERRORS: f64 = 0.05;

/// The values of the `cause` label.
pub(super) const CAUSES: [(Option<Limit>, &str); 9] = [
    (None, "none"),
    (Some(Limit::Cpu), "cpu"),
    (Some(Limit::Front), "front"),
    (Some(Limit::Workers), "workers"),
    (Some(Limit::Threads), "threads"),
    (Some(Limit::MaxConcurrency), "max_concurrency"),
    (Some(Limit::Memory), "memory"),
    (Some(Limit::EventLoop), "event_loop"),
    (Some(Limit::Downstream), "downstream"),
];

pub(super) fn cause(survey: &Survey) -> &'static str {
    let reached = survey.saturation.is_reached.then_some(survey.saturation.nearest);
    name(reached.or(survey.capped_route.as_ref().map(|_| Limit::MaxConcurrency)))
}

pub(super) fn name(limit: Option<Limit>) -> &'static str {
    CAUSES.iter().find(|(other, _)| *other == limit).map_or("none", |(_, cause)| cause)
}

/// If the bottleneck is a limit that the audit has set, the finding is what to act on.
pub(super) fn held_back(survey: &Survey, findings: &Sentences) -> Option<String> {
    let (processes, threads) = (findings.one_process.as_ref(), findings.one_at_a_time.as_ref());
    let finding = match survey.saturation.nearest {
        _ if !survey.saturation.is_reached || survey.saturation.value < BUSY => None,
        Limit::Workers | Limit::EventLoop => processes,
        Limit::Threads => threads.or(processes),
        // An app that has both runs under a cap of one.
        Limit::MaxConcurrency => processes.and(threads),
        _ => None,
    }?;
    Some(format!("The bottleneck is {finding}."))
}

/// In the last seconds. The rates are replies a second.
#[derive(Clone, Copy, Default)]
pub(super) struct Traffic<'a> {
    pub(super) rate: f64,
    pub(super) error_rate: f64,
    pub(super) most_errors: Option<&'a str>,
    pub(super) parked: usize,
}

pub(super) fn sentence(survey: &Survey, traffic: Traffic<'_>) -> String {
    let Traffic { rate, error_rate, most_errors, parked } = traffic;
    let (saturation, percent) = (survey.saturation, 100.0 * survey.saturation.value);
    let (limit, help) = describe(saturation.nearest);
    let is_downstream = saturation.is_reached && saturation.nearest == Limit::Downstream;
    if let Some(stuck) = describe_stuck(survey) {
        if is_downstream {
            return format!("{stuck}: look at {limit} behind it, as more replicas would not help.");
        }
        if !saturation.is_reached {
            return format!("{stuck}: forebay requests shows where.");
        }
    }
    if is_downstream {
        let route = survey.downstream_route.as_deref().unwrap_or("the app");
        return format!("The bottleneck is {limit} behind {route}: {help}.");
    }
    if saturation.is_reached && saturation.value < BUSY {
        let queued = survey.queued;
        return format!(
            "The bottleneck was {limit}: demand has fallen, with {queued} still queued."
        );
    }
    if saturation.is_reached {
        return format!(
            "The bottleneck is {limit}, with demand at {percent:.0}% of capacity: {help}."
        );
    }
    if let Some(route) = &survey.capped_route {
        return format!(
            "The bottleneck is the max-concurrency of {route}: raise it in its [[route]], or add replicas."
        );
    }
    if survey.longest_wait >= LONG_WAIT {
        let seconds = survey.longest_wait.as_secs_f64();
        let queue = format!("Requests have begun to queue, the oldest for {seconds:.0} s");
        return match saturation.value {
            NEAR.. => format!("{queue}, and the nearest limit is {limit}."),
            _ => format!("{queue}."),
        };
    }
    if error_rate > MANY_ERRORS * rate {
        let share = 100.0 * (error_rate / rate).min(1.0);
        let route = most_errors.map(|it| format!(", most often {it}")).unwrap_or_default();
        return format!(
            "There is capacity to spare, but {share:.0}% of requests fail{route}: the log says why."
        );
    }
    // A poll is made for a request that is already counted as parked.
    let polls = survey.routes.iter().filter(|(name, _)| name.starts_with("POLL "));
    let polls: usize = polls.map(|(_, route)| route.running + route.queued).sum();
    let traffic = match (rate, survey.running + survey.queued - polls + parked) {
        (10.0.., _) => format!("{rate:.0} requests a second take"),
        _ if rate > 0.0 => format!("{rate:.1} requests a second take"),
        (_, 0) if saturation.value < 0.05 => return "Healthy, and idle.".into(),
        (_, 0) => "work outside requests takes".into(),
        (_, 1) => "1 open request takes".into(),
        (_, open) => format!("{open} open requests take"),
    };
    match saturation.value {
        BUSY.. => format!(
            "Healthy but busy: {traffic} {percent:.0}% of capacity, and the next limit is {limit}."
        ),
        _ => format!("Healthy: {traffic} {percent:.0}% of capacity."),
    }
}

/// Of the route that has most.
fn describe_stuck(survey: &Survey) -> Option<String> {
    let stuck = survey.routes.iter().filter(|(_, state)| state.stuck > 0);
    let (route, state) = stuck.max_by_key(|(_, state)| state.stuck)?;
    let seconds = state.stuck_for.as_secs_f64();
    Some(match state.stuck {
        1 => format!("1 request to {route} has run for {seconds:.0} s with no reply"),
        count => {
            format!("{count} requests to {route} have run for up to {seconds:.0} s with no reply")
        }
    })
}

/// What it is, and what would help.
fn describe(limit: Limit) -> (&'static str, &'static str) {
    match limit {
        Limit::Cpu => ("the CPU", "add cores or replicas"),
        Limit::Front => {
            ("the front, which can use only one core", "add replicas, even on this machine")
        }
        Limit::Workers => {
            ("the number of workers", "raise --workers to use the idle cores, or add replicas")
        }
        Limit::Threads => {
            ("the number of threads", "raise --threads or --workers, or add replicas")
        }
        Limit::MaxConcurrency => ("--max-concurrency", "raise it, or add replicas"),
        Limit::Memory => ("memory", "give the server more of it, or add replicas"),
        Limit::EventLoop => {
            ("a blocked event loop", "move blocking calls to threads, or raise --workers")
        }
        Limit::Downstream => (
            "a database or another service",
            "give that more capacity, as more replicas would only press it harder",
        ),
    }
}

#[cfg(test)]
mod tests {
    use forebay_sched::Saturation;

    use super::*;

    fn at(value: f64, nearest: Limit, is_reached: bool) -> Survey {
        Survey {
            saturation: Saturation { value, nearest, is_reached, used_cores: 0.0 },
            ..Survey::default()
        }
    }

    fn rates(rate: f64, error_rate: f64) -> Traffic<'static> {
        Traffic { rate, error_rate, most_errors: Some("GET /pay"), parked: 0 }
    }

    #[test]
    fn the_sentence_follows_the_load() {
        let sentences = [
            sentence(&at(0.0, Limit::Cpu, false), rates(0.0, 0.0)),
            sentence(&at(0.3, Limit::Cpu, false), rates(120.0, 1.0)),
            sentence(&at(0.3, Limit::Cpu, false), rates(120.0, 60.0)),
            sentence(&at(0.75, Limit::Threads, false), rates(2.5, 0.0)),
            sentence(&at(1.8, Limit::Cpu, true), rates(120.0, 60.0)),
        ];

        assert_eq!(
            sentences,
            [
                "Healthy, and idle.",
                "Healthy: 120 requests a second take 30% of capacity.",
                "There is capacity to spare, but 50% of requests fail, most often GET /pay: the log says why.",
                "Healthy but busy: 2.5 requests a second take 75% of capacity, and the next limit is the number of threads.",
                "The bottleneck is the CPU, with demand at 180% of capacity: add cores or replicas.",
            ]
        );
    }

    #[test]
    fn a_server_with_open_requests_is_not_idle() {
        let sentences = [(1, 0), (20, 0), (0, 30)].map(|(running, parked)| {
            sentence(
                &Survey { running, ..at(0.01, Limit::Cpu, false) },
                Traffic { parked, ..Traffic::default() },
            )
        });

        assert_eq!(
            sentences,
            ["1 open request takes", "20 open requests take", "30 open requests take"]
                .map(|traffic| format!("Healthy: {traffic} 1% of capacity."))
        );
    }

    #[test]
    fn a_queue_is_put_down_only_to_a_limit_that_is_near() {
        let sentences = [0.02, 0.6].map(|value| {
            let survey = Survey { longest_wait: LONG_WAIT, ..at(value, Limit::Cpu, false) };
            sentence(&survey, rates(20.0, 0.0))
        });

        assert_eq!(sentences.map(|it| it.contains("the CPU")), [false, true]);
    }

    #[test]
    fn a_limit_is_the_cause_only_once_it_is_reached() {
        let causes = [false, true].map(|is_reached| cause(&at(0.2, Limit::Downstream, is_reached)));

        assert_eq!(causes, ["none", "downstream"]);
    }
}
