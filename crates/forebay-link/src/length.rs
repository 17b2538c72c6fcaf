//! Holds a reply's body to the Content-Length that its head declared.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BodyLength {
    remaining: Option<u64>,
}

impl BodyLength {
    pub fn new(declared: Option<u64>) -> Self {
        Self { remaining: declared }
    }

    /// Counts as much of `offered` as fits, and returns that amount.
    pub fn take(&mut self, offered: u64) -> u64 {
        let Some(remaining) = &mut self.remaining else {
            return offered;
        };
        let taken = offered.min(*remaining);
        *remaining -= taken;
        taken
    }

    /// `None` if no length was declared.
    pub fn remaining(self) -> Option<u64> {
        self.remaining
    }
}
