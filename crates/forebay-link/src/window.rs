//! Bounds the body bytes that one request may have waiting at the other end of its link.

/// A sender stops once this many bytes are unacknowledged, overshooting by one piece at most.
pub const WINDOW: u32 = 256 * 1024;

/// Each piece costs this much beyond its bytes, so that empty ones are bounded too.
pub const PIECE_COST: usize = 64;

/// By default it is closed: nothing is sent until the receiver asks.
#[derive(Clone, Copy, Debug, Default)]
pub struct SendWindow {
    available: i64,
}

impl SendWindow {
    pub const OPEN: Self = Self { available: WINDOW as i64 };

    pub fn is_open(self) -> bool {
        self.available > 0
    }

    pub fn handle_sent(&mut self, bytes: usize) {
        self.available -= (bytes + PIECE_COST) as i64;
    }

    pub fn handle_credit(&mut self, credit: u32) {
        self.available = self.available.saturating_add(credit.into());
    }
}

/// Returns credit in large steps, so that a short body needs none.
#[derive(Clone, Copy, Debug, Default)]
pub struct ReceiveWindow {
    owed: usize,
}

impl ReceiveWindow {
    /// Call once for each piece that has been passed on. Returns credit to send.
    #[must_use]
    pub fn handle_consumed(&mut self, bytes: usize) -> Option<u32> {
        self.owed += bytes + PIECE_COST;
        (self.owed >= WINDOW as usize / 4).then(|| std::mem::take(&mut self.owed) as u32)
    }
}
