//! The calls that differ between systems: Linux's, and those that it shares with macOS.

#[cfg(linux_calls)]
mod linux;
#[cfg(not(linux_calls))]
mod portable;

#[cfg(linux_calls)]
pub use linux::*;
#[cfg(not(linux_calls))]
pub use portable::*;

/// False on macOS, and on Linux with the `portable` feature, which is for tests of the fallbacks.
pub const LINUX_CALLS: bool = cfg!(linux_calls);
