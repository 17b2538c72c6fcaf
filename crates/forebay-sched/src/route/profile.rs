//! What a route's requests cost.

use crate::blend;
use crate::constants::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Class {
    /// Over in a moment, without waiting: these can be sent ahead.
    Brief,
    /// Little CPU, however long it waits.
    Short,
    Long,
    Unknown,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Cost {
    pub(crate) wall: f64,
    pub(crate) cpu: f64,
    /// The time that it waited while its interpreter was idle, and so not for the GIL.
    pub(crate) waited: f64,
    /// It gains from a thread of its own.
    pub(crate) needs_thread: bool,
}

/// Classes go by shares and not by means, so that one odd request changes nothing.
#[derive(Default)]
pub(crate) struct Profile {
    samples: u32,
    is_warm: bool,
    pub(crate) wall: f64,
    cpu: f64,
    waited: f64,
    /// One pause of the whole machine must not make a brief route slow for long.
    clipped_wall: f64,
    clipped_cpu: f64,
    share_needing_thread: f64,
    long_share: f64,
}

impl Profile {
    #[inline]
    pub(crate) fn class(&self) -> Class {
        if self.samples == 0 {
            Class::Unknown
        } else if self.long_share >= 0.5 {
            Class::Long
        } else if self.samples >= EVIDENCE / 2
            && self.clipped_wall < BRIEF_WALL
            && self.share_needing_thread < 0.5
        {
            Class::Brief
        } else {
            Class::Short
        }
    }

    /// Of CPU time and of time in the app.
    pub(crate) fn means(&self) -> Option<(f64, f64)> {
        (self.samples > 0).then_some((self.cpu, self.wall))
    }

    #[inline]
    pub(crate) fn expected_cpu(&self, class: Class) -> f64 {
        match class {
            Class::Brief => self.clipped_cpu,
            // Its imports must not be charged to the many that may only wait.
            Class::Long if !self.is_warm && self.wall > 2.0 * self.cpu => LONG_CPU,
            Class::Short | Class::Long => self.cpu + OVERHEAD,
            Class::Unknown => LONG_CPU,
        }
    }

    /// What most of its requests take, if it is not long, whatever the odd one does.
    #[inline]
    pub(crate) fn usual_cpu(&self) -> f64 {
        if self.samples == 0 { LONG_CPU } else { self.clipped_cpu }
    }

    /// The debt that it may join: one that is no longer than it would wait anyway, or half its own.
    #[inline]
    pub(crate) fn allowance(&self) -> f64 {
        self.waited.max((self.cpu / 2.0).clamp(OVERHEAD, LEAST_OWED)).min(MOST_OWED)
    }

    pub(crate) fn handle_cost(&mut self, cost: Cost) {
        // The first request pays for imports and caches, so it stands only until there is a second.
        if self.samples == 1 && !std::mem::replace(&mut self.is_warm, true) {
            self.samples = 0;
        }
        self.samples = (self.samples + 1).min(SMOOTHING);
        let weight = 1.0 / f64::from(self.samples);
        blend(&mut self.wall, cost.wall, weight);
        blend(&mut self.cpu, cost.cpu, weight);
        blend(&mut self.waited, cost.waited, weight);
        blend(&mut self.clipped_wall, cost.wall.min(LONG_CPU), weight);
        blend(&mut self.clipped_cpu, cost.cpu.min(LONG_CPU), weight);
        blend(&mut self.share_needing_thread, cost.needs_thread.into(), weight);
        blend(&mut self.long_share, (cost.cpu >= LONG_CPU).into(), weight);
    }

    /// Most brief requests are not timed, but a slow one must still count.
    pub(crate) fn handle_untimed(&mut self, wall: f64) {
        if wall >= LONG_CPU {
            blend(&mut self.clipped_wall, LONG_CPU, 1.0 / f64::from(SMOOTHING));
        }
    }
}
