//! Learns which kinds of request are brief enough to be sent ahead.

use std::hash::Hasher;
use std::time::Duration;

use rustc_hash::{FxHashMap, FxHasher};

const MAX_ROUTES: usize = 256;
/// A route is unknown, and so counts as slow, until it has been seen this often.
const SAMPLES_TO_KNOW: u32 = 4;
/// Each sample moves a mean by one part in this many.
const SMOOTHING: u32 = 16;
/// One pause of the whole machine must not make a route slow for long.
const LONGEST_SAMPLE: Duration = Duration::from_millis(10);
const BRIEF: Duration = Duration::from_micros(1500);

/// A method and a path, with the segments that look like ids collapsed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RouteKey(u64);

impl RouteKey {
    pub fn new(method: &[u8], path: &[u8]) -> Self {
        let mut hasher = FxHasher::default();
        hasher.write(method);
        for segment in path.split(|byte| *byte == b'/') {
            hasher.write(if is_id(segment) { b"{id}" } else { segment });
        }
        Self(hasher.finish())
    }
}

/// A number, or a long run of hexadecimal such as a UUID or a digest.
fn is_id(segment: &[u8]) -> bool {
    let is_number = !segment.is_empty() && segment.iter().all(u8::is_ascii_digit);
    is_number
        || (segment.len() >= 16
            && segment.iter().all(|byte| byte.is_ascii_hexdigit() || *byte == b'-'))
}

/// What one request took in its worker.
#[derive(Clone, Copy, Debug)]
pub struct Cost {
    pub wall: Duration,
    pub cpu: Duration,
}

#[derive(Default)]
struct Route {
    samples: u32,
    wall_micros: f32,
    cpu_micros: f32,
    /// The share of requests that spent most of their time waiting. A share and not a mean,
    /// because the odd request that loses its core to another process looks like a long wait.
    waiting_share: f32,
    last_seen: u64,
}

#[derive(Default)]
pub(crate) struct Routes {
    routes: FxHashMap<RouteKey, Route>,
    samples: u64,
}

impl Routes {
    /// The CPU that a request is expected to take, if it will be over in a moment without waiting.
    /// One that waits, however briefly, gains from a thread of its own.
    pub(crate) fn brief_cost(&self, key: RouteKey) -> Option<Duration> {
        let route = self.routes.get(&key)?;
        let is_brief = route.samples >= SAMPLES_TO_KNOW
            && route.wall_micros < micros(BRIEF)
            && route.waiting_share < 0.5;
        is_brief.then(|| Duration::from_micros(route.cpu_micros as u64))
    }

    pub(crate) fn handle_cost(&mut self, key: RouteKey, cost: Cost) {
        if self.routes.len() >= MAX_ROUTES && !self.routes.contains_key(&key) {
            self.forget_coldest();
        }
        self.samples += 1;
        let route = self.routes.entry(key).or_default();
        route.last_seen = self.samples;
        route.samples = (route.samples + 1).min(SMOOTHING);
        let weight = 1.0 / route.samples as f32;
        let blend = |mean: &mut f32, sample: f32| *mean += (sample - *mean) * weight;
        let (wall, cpu) = (micros(cost.wall), micros(cost.cpu));
        blend(&mut route.wall_micros, wall);
        blend(&mut route.cpu_micros, cpu);
        blend(&mut route.waiting_share, if wall > 2.0 * cpu + 20.0 { 1.0 } else { 0.0 });
        // A share left to decay would reach the subnormal floats, which are slow.
        route.waiting_share = route.waiting_share.max(1e-6);
    }

    fn forget_coldest(&mut self) {
        let coldest = self.routes.iter().min_by_key(|(_, route)| route.last_seen);
        if let Some((&key, _)) = coldest {
            self.routes.remove(&key);
        }
    }
}

fn micros(duration: Duration) -> f32 {
    duration.min(LONGEST_SAMPLE).subsec_micros() as f32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_do_not_make_new_routes() {
        let key = |path: &str| RouteKey::new(b"GET", path.as_bytes());

        assert_eq!(key("/orders/17"), key("/orders/123e4567-e89b-12d3-a456-426614174000"));
        assert_ne!(key("/orders/17"), key("/orders/feed"));
        assert_ne!(key("/orders"), RouteKey::new(b"POST", b"/orders"));
    }

    #[test]
    fn a_flood_of_paths_is_bounded_and_spares_a_busy_route() {
        let (mut routes, busy) = (Routes::default(), RouteKey::new(b"GET", b"/"));
        let cost = Cost { wall: Duration::from_micros(50), cpu: Duration::from_micros(50) };
        for number in 0..5000 {
            routes.handle_cost(RouteKey::new(b"GET", format!("/p{number}").as_bytes()), cost);
            if number % 100 == 0 {
                routes.handle_cost(busy, cost);
            }
        }

        assert_eq!(routes.routes.len(), MAX_ROUTES);
        assert_eq!(routes.brief_cost(busy), Some(cost.cpu));
    }
}
