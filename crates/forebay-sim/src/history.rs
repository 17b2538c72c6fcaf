//! What happened in a run.

use std::ops::Range;

use forebay_sched::Saturation;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Served,
    Failed,
    Shed,
    /// The client ran out of patience.
    Left,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Record {
    pub(crate) load: usize,
    pub(crate) arrived: f64,
    /// Infinite until they happen.
    pub(crate) started: f64,
    pub(crate) ended: f64,
    pub(crate) fate: Option<Fate>,
}

/// Totals are over all replicas.
#[derive(Debug, Default, PartialEq)]
pub struct History {
    pub(crate) records: Vec<Record>,
    /// When each worker was started or ended.
    pub worker_changes: Vec<f64>,
    /// The number of each at every whole second.
    pub workers: Vec<usize>,
    pub threads: Vec<usize>,
    /// Of the first replica, at every whole second.
    pub saturation: Vec<Saturation>,
    /// Of any one replica.
    pub peak_memory: u64,
    /// When one first passed its limit.
    pub out_of_memory_at: Option<f64>,
    /// The database's free connections, ten times a second.
    pub free_connections: Vec<usize>,
    /// The scheduler's log.
    pub decisions: Vec<String>,
}

/// The requests that ended in some span of time.
pub struct Sample {
    records: Vec<Record>,
    seconds: f64,
}

impl History {
    pub fn during(&self, span: Range<f64>) -> Sample {
        let records = self.records.iter().filter(|record| span.contains(&record.ended));
        Sample { records: records.copied().collect(), seconds: span.end - span.start }
    }

    pub fn all(&self) -> Sample {
        self.during(0.0..f64::MAX)
    }

    /// Infinite if some request never started.
    pub fn last_start(&self) -> f64 {
        self.records.iter().map(|record| record.started).fold(0.0, f64::max)
    }

    /// Infinite if some request never ended.
    pub fn last_end(&self) -> f64 {
        self.records.iter().map(|record| record.ended).fold(0.0, f64::max)
    }
}

impl Sample {
    /// Only those of the scenario's load with this index.
    pub fn of(mut self, load: usize) -> Self {
        self.records.retain(|record| record.load == load);
        self
    }

    pub fn count(&self, fate: Fate) -> usize {
        self.records.iter().filter(|record| record.fate == Some(fate)).count()
    }

    pub fn served_per_second(&self) -> f64 {
        self.count(Fate::Served) as f64 / self.seconds
    }

    pub fn unserved_share(&self) -> f64 {
        1.0 - self.count(Fate::Served) as f64 / self.records.len().max(1) as f64
    }

    /// Infinite if nothing ended.
    pub fn p99(&self) -> f64 {
        self.percentile(99)
    }

    pub fn percentile(&self, percent: usize) -> f64 {
        let mut times: Vec<_> =
            self.records.iter().map(|record| record.ended - record.arrived).collect();
        times.sort_by(f64::total_cmp);
        times.get(times.len() * percent / 100).copied().unwrap_or(f64::INFINITY)
    }
}
