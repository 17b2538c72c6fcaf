//! What a thread of this process is doing at this instant. It takes no privilege, as it is our own.

/// The numbers are shared with `_profile/states.py`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Activity {
    Unknown,
    /// Or ready to, and waiting for a core.
    Running,
    /// On a lock in the static data of the program or library that has the given address.
    StaticLock,
    OtherLock,
    Sleeping,
    Io,
}

#[cfg(linux_calls)]
pub fn thread_activity(thread: u32, in_object: usize) -> Activity {
    use std::io::Read;

    let mut bytes = [0; 64];
    let file = std::fs::File::open(format!("/proc/self/task/{thread}/syscall"));
    let Ok(length) = file.and_then(|mut it| it.read(&mut bytes)) else { return Activity::Unknown };
    let text = str::from_utf8(bytes.get(..length).unwrap_or_default()).unwrap_or_default();
    let mut words = text.split_ascii_whitespace();
    let number = words.next().map(str::parse::<libc::c_long>);
    let first = words.next().and_then(|it| usize::from_str_radix(it.strip_prefix("0x")?, 16).ok());
    match (number, first) {
        (None, _) => Activity::Unknown,
        // "running", or -1 for a fault or a stop outside any call.
        (Some(Err(_) | Ok(..0)), _) => Activity::Running,
        (Some(Ok(libc::SYS_futex)), Some(address)) => match object_at(address) {
            found @ Some(_) if found == object_at(in_object) => Activity::StaticLock,
            _ => Activity::OtherLock,
        },
        // Python 3.10 sleeps in a `select` of no descriptors.
        (Some(Ok(libc::SYS_clock_nanosleep | libc::SYS_nanosleep)), _)
        | (Some(Ok(libc::SYS_pselect6)), Some(0)) => Activity::Sleeping,
        _ => Activity::Io,
    }
}

/// Where the program or library that has this address is loaded. The heap is in none.
#[cfg(linux_calls)]
fn object_at(address: usize) -> Option<usize> {
    let mut info = std::mem::MaybeUninit::<libc::Dl_info>::zeroed();
    // SAFETY: the address is only compared with those of what is loaded, and one `Dl_info` is written.
    let is_found = unsafe { libc::dladdr(address as *const _, info.as_mut_ptr()) } != 0;
    // SAFETY: it was zeroed, and null pointers are a valid `Dl_info`.
    is_found.then(|| unsafe { info.assume_init() }.dli_fbase as usize)
}

#[cfg(not(linux_calls))]
pub fn thread_activity(_thread: u32, _in_object: usize) -> Activity {
    Activity::Unknown
}
