//! `/metrics`. The values live in plain counters on the front's one thread, and are copied into the
//! client library's types only for a scrape.

use forebay_dispatch::rounded;
use prometheus::proto::{
    self, Bucket, Counter, Gauge, LabelPair, Metric, MetricFamily, MetricType,
};
use prometheus::{Encoder, TextEncoder};

use super::monitor::Monitor;
use super::summary::{CAUSES, cause};
use crate::observe::metrics::histogram::Histogram;

pub(super) const MEDIA_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

pub(super) fn render(monitor: &Monitor) -> Option<Vec<u8>> {
    let (survey, metrics) = (monitor.survey(), monitor.metrics.borrow());
    let level = |name, help, value: usize| {
        family(name, help, MetricType::GAUGE, [gauge(&[], value as f64)])
    };
    let present = cause(&survey);
    let replies = metrics.routes.iter().flat_map(|(route, counts)| {
        counts.by_status.iter().map(move |(status, count)| {
            counter(&[("route", route), ("status", &status.to_string())], *count)
        })
    });
    let families = [
        family(
            "saturation",
            "Offered demand over capacity in the last 10 s, up to 4. Scale out at 0.7.",
            MetricType::GAUGE,
            [gauge(&[], rounded(survey.saturation.value))],
        ),
        family(
            "bottleneck",
            "1 for what limits the server now, and 0 for the other causes.",
            MetricType::GAUGE,
            CAUSES.map(|(_, cause)| gauge(&[("cause", cause)], (cause == present).into())),
        ),
        family("requests_total", "Requests that have ended.", MetricType::COUNTER, replies),
        histogram(
            "request_duration_seconds",
            "From a request's head to the end of its reply.",
            &metrics.duration,
        ),
        histogram("queue_duration_seconds", "Time spent waiting for a worker.", &metrics.queue),
        level("requests_queued", "Requests waiting for a worker.", survey.queued),
        level("requests_running", "Requests inside the app.", survey.running),
        level("requests_parked", "Requests waiting outside Python.", (monitor.count_parked)()),
        counters(
            "requests_shed_total",
            "Requests turned away, or given up in the queue.",
            "reason",
            &metrics.shed,
        ),
        level("workers", "Worker processes, with those that are draining.", survey.workers.len()),
        level(
            "threads",
            "Threads or greenlets that take requests. An event loop counts as one.",
            survey.workers.iter().map(|worker| worker.threads.unwrap_or(1)).sum(),
        ),
        level("connections", "Open client connections.", monitor.clients.connections.get()),
        family(
            "memory_bytes",
            "Proportional set size of all the server's processes.",
            MetricType::GAUGE,
            survey.memory.map(|(used, _)| gauge(&[], used as f64)),
        ),
        counters(
            "worker_exits_total",
            "Workers that have ended.",
            "reason",
            &metrics.tallies.worker_exits,
        ),
        counters("reloads_total", "Reloads that have ended.", "result", &metrics.tallies.reloads),
        counters(
            "cut_off_total",
            "Requests and background work that the end of a worker cut off.",
            "kind",
            &metrics.tallies.cut_off,
        ),
        family(
            "log_lines_dropped_total",
            "Lines lost to a log that was read too slowly or could not be written.",
            MetricType::COUNTER,
            [counter(&[], monitor.log.lines_dropped())],
        ),
    ];
    let families: Vec<_> = families.into_iter().filter(|it| !it.get_metric().is_empty()).collect();
    let mut text = Vec::new();
    TextEncoder::new().encode(&families, &mut text).ok().map(|()| text)
}

fn family(
    name: &str,
    help: &str,
    kind: MetricType,
    series: impl IntoIterator<Item = Metric>,
) -> MetricFamily {
    let mut family = MetricFamily::default();
    family.set_name(format!("forebay_{name}"));
    family.set_help(help.into());
    family.set_field_type(kind);
    family.set_metric(series.into_iter().collect());
    family
}

fn labelled(labels: &[(&str, &str)]) -> Metric {
    let pairs = labels.iter().map(|&(name, value)| {
        let mut pair = LabelPair::default();
        pair.set_name(name.into());
        pair.set_value(value.into());
        pair
    });
    Metric::from_label(pairs.collect())
}

fn gauge(labels: &[(&str, &str)], value: f64) -> Metric {
    let (mut metric, mut gauge) = (labelled(labels), Gauge::default());
    gauge.set_value(value);
    metric.set_gauge(gauge);
    metric
}

fn counter(labels: &[(&str, &str)], count: u64) -> Metric {
    let (mut metric, mut counter) = (labelled(labels), Counter::default());
    counter.set_value(count as f64);
    metric.set_counter(counter);
    metric
}

fn counters<'a>(
    name: &str,
    help: &str,
    label: &str,
    counts: impl IntoIterator<Item = (&'a (impl AsRef<str> + 'a), &'a u64)>,
) -> MetricFamily {
    let series =
        counts.into_iter().map(|(value, count)| counter(&[(label, value.as_ref())], *count));
    family(name, help, MetricType::COUNTER, series)
}

fn histogram(name: &str, help: &str, times: &Histogram) -> MetricFamily {
    let buckets = times.exported().map(|(bound, count)| {
        let mut bucket = Bucket::default();
        bucket.set_upper_bound(bound);
        bucket.set_cumulative_count(count);
        bucket
    });
    let (mut metric, mut histogram) = (Metric::default(), proto::Histogram::default());
    histogram.set_bucket(buckets.collect());
    histogram.set_sample_count(times.count());
    histogram.set_sample_sum(times.seconds());
    metric.set_histogram(histogram);
    family(name, help, MetricType::HISTOGRAM, [metric])
}
