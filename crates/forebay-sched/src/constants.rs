//! Every constant of the scheduler, each with its reason. An `f64` that is a time is in seconds.

use std::time::Duration;

// Time.

/// Between two looks at whether workers pick up what they are sent. Timers go no finer.
pub const TICK: Duration = Duration::from_millis(1);
/// Between two readings of CPU and memory. Another process's CPU clock moves in steps of 4 ms.
pub const WINDOW: Duration = Duration::from_millis(20);
/// What "lately" means for an interpreter: enough windows to even out those steps.
pub(crate) const LATELY: f64 = 0.1;
/// How long a condition lasts before a worker is retired, or the log repeats it. Each new pid
/// leaves files behind for some metrics libraries, so workers go slowly.
pub(crate) const MINUTE: f64 = 60.0;
/// The decisions that are kept until they are read: many more than one window makes.
pub(crate) const DECISIONS_KEPT: usize = 200;

// Routes.

/// Each sample moves a route's means by one part in this many, so that an odd one changes little.
pub(crate) const SMOOTHING: u32 = 16;
/// So many in a row are beyond chance.
pub(crate) const EVIDENCE: u32 = 8;
/// A request that is over this soon gains less from a thread of its own than waking one costs.
pub(crate) const BRIEF_WALL: f64 = 0.0015;
/// One brief request in this many is timed, as timing costs two system calls.
pub(crate) const TIMED_ONE_IN: u64 = 32;
/// What a request costs its worker besides the app's own time, at most.
pub(crate) const OVERHEAD: f64 = 20e-6;
/// With this much CPU, two of Python's turns at the GIL, a request is long and slows others down.
pub(crate) const LONG_CPU: f64 = 0.010;
/// For a route that fills an interpreter before any request of it has finished.
pub(crate) const GUESSED_CPU: f64 = 0.2;
/// A new route starts with this many at once, and no limit is lower.
pub(crate) const LEAST_LIMIT: usize = 4;
/// That has doubled after this long, and then doubles ever faster, to 300 in 1.2 s. A route that
/// waits and then computes or allocates mostly shows it within a second, while few are in.
pub(crate) const FIRST_DOUBLING: f64 = 0.48;

// Interpreters.

/// The CPU that may always be admitted and not yet used: one turn at the GIL.
pub(crate) const LEAST_OWED: f64 = 0.005;
/// The most, for requests that would spend that long waiting anyway. It lets a burst in at once.
pub(crate) const MOST_OWED: f64 = 0.1;
/// What short, long and unknown requests may each have of an interpreter, whatever the others do.
pub(crate) const FAIR_SHARE: f64 = 1.0 / 3.0;
/// An interpreter, or a machine, that is busy for this share of the time has no more to give.
pub(crate) const FULL: f64 = 0.8;
/// One that is busier than this has more requests in it than it needs...
pub(crate) const NEVER_IDLE: f64 = 0.96;
/// ...so each that it was so for throughout pays back only this share of its charge, and their number falls.
pub(crate) const REFUND_WHEN_NEVER_IDLE: f64 = 0.9;
/// About what a new worker takes. A shorter shortage is over before one could help, and a short
/// request waits this long for a quiet interpreter.
pub(crate) const FORK_TIME: Duration = Duration::from_millis(25);
/// A worker is added for a short request only if those in its way have computed this many times
/// as long as it will. The pages of an ordinary site differ by less, and gain nothing from one.
pub(crate) const FAR_LONGER: f64 = 5.0;
/// On an event loop it would wait for the whole of a long request at each `await`.
pub(crate) const WAIT_FOR_A_QUIET_LOOP: Duration = Duration::from_millis(250);

// Links and threads.

/// The most requests that one link holds unstarted, counting revoked ones that it has yet to skip.
pub const MAX_UNSTARTED: usize = 256;
/// The brief work that is sent ahead on a link: enough to last from one tick to the next, twice.
pub(crate) const LANE_WORK: f64 = 0.004;
/// A link may stand still for two brief requests before what waits on it is moved. That doubles
/// this often for a thread that is starting, or whose worker has no rival to move to.
pub(crate) const SLOW_PICK_UP: u32 = 4;
/// A thread may hold a database connection, so one that is idle for this long ends.
pub(crate) const IDLE_THREAD: f64 = 30.0;
/// The time that a thread gets to close its connections before another takes its place in a cap.
pub(crate) const CLOSING: Duration = Duration::from_millis(50);
/// One thread in this many is kept from the routes that have that many, for the others.
pub(crate) const KEPT_ONE_IN: usize = 10;

// The queue.

/// The most requests that may wait: more than any server gets through within its timeout.
pub const MAX_QUEUED: usize = 65_536;
/// And their bytes, or half of the front's budget if that is less.
pub(crate) const MAX_QUEUED_BYTES: u64 = 256 << 20;
/// The newest goes first once this share of requests waits in vain, as some always leave...
pub(crate) const NEWEST_ABOVE: f64 = 0.12;
/// ...and until hardly any does, since a wrong return to oldest first loses a whole queue.
pub(crate) const OLDEST_BELOW: f64 = 0.005;

// The probe.

/// Latency has risen if it is this many times what it was, and a limit is tried at this many times.
pub(crate) const RISE: f64 = 1.5;
/// A change in replies by less than this share may be noise. Rounds measure to a quarter of it.
pub(crate) const NOISE: f64 = 0.15;
/// A limit must prove itself again this often, so that a route is normal soon after its downstream.
pub(crate) const LEASE: f64 = 2.0;

// Databases.

/// A refusal cuts the share to this much of what is held, which leaves room for other clients.
/// What it gives up is lost against a server that is sized to the database by hand.
pub(crate) const SHARE_AFTER_A_REFUSAL: f64 = 0.95;
/// The pause before the share, or a probe that failed, is tried again grows up to
/// this, so that a replica with too small a share is not left with it for long.
pub(crate) const LONGEST_PAUSE: f64 = 8.0;

// Memory.

/// Workers and their requests are admitted only into this share of the limit, as sizes are guesses.
pub const PLANNED_SHARE: f64 = 0.85;
/// A replacement or a reload is brief, and so may plan for more.
pub(crate) const PLANNED_BRIEFLY: f64 = 0.90;
/// From here on a worker is evicted, which leaves it a little room to finish in.
pub(crate) const SHORT_SHARE: f64 = 0.95;
/// The spool is behind when it is writing this part of the front's budget, and several replies...
pub(crate) const SPOOL_BACKLOG_ONE_IN: u64 = 32;
pub(crate) const LEAST_SPOOL_BACKLOG: u64 = 2 << 20;
/// ...and for this long after, since its writes begin and end in waves, a turn of the front apart.
pub(crate) const SPOOL_BEHIND: Duration = Duration::from_millis(250);
/// After a turn of the front that is this long, and for this many windows...
pub(crate) const LONG_TURN: Duration = Duration::from_millis(60);
pub(crate) const LONG_TURN_WINDOWS: u32 = 12;
/// ...a new thread needs this much of its budget. Each may bring 512 KB of a reply in every turn.
pub(crate) const BUDGET_FOR_A_THREAD: u64 = 2 << 20;
/// Bytes for each second of CPU. No core clears pages faster, which clears most routes of blame.
pub(crate) const FASTEST_ALLOCATION: f64 = 10e9;
/// Less growth than this is that of caches and allocators, and not of any request.
pub(crate) const NOTABLE_GROWTH: f64 = 4e6;
/// A busy worker that has not grown for this long is fully grown. Past the limit, it is also all
/// the time that an evicted worker gets, before the system would end every one.
pub(crate) const SETTLING: Duration = Duration::from_secs(2);

// Workers.

/// For workers that wait and cannot be given threads, whose number the cores do not bound.
pub(crate) const MOST_WORKERS_PER_CORE: usize = 16;
/// A worker is spare if the others would be no busier than this without it.
pub(crate) const COMFORTABLE: f64 = 0.6;

// Free threads.

/// Threads are compared with processes over this long and this many replies, to even out noise...
pub(crate) const TRIAL_SECONDS: f64 = 1.5;
pub(crate) const TRIAL_REPLIES: f64 = 32.0;
/// ...after this long, in which a fork copies its pages and a thread specialises its bytecode.
pub(crate) const WARMING_UP: f64 = 0.5;
/// Processes that gain less than this share are not worth their memory.
pub(crate) const WORTH_PROCESSES: f64 = 0.1;

// Saturation.

/// It is a mean of this many seconds, about one period of an autoscaler.
pub(crate) const SATURATION_SECONDS: usize = 10;
/// No autoscaler should more than quadruple its replicas on one reading.
pub(crate) const MOST_SATURATION: f64 = 4.0;
/// A limit is a bottleneck from this saturation on, where queues begin to form.
pub(crate) const REACHED: f64 = 0.9;
/// A route has stopped answering after this many times its usual latency, and at least a lease.
/// One that has never answered, and the odd request of one that does, get half the queue timeout.
pub(crate) const HUNG: f64 = 5.0;
