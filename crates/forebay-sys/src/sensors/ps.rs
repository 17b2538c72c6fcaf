//! The table of processes where there is no `/proc`. A reading starts a program, so it is for rare
//! occasions.

use std::io::Read;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use super::process_tree::ProcessStat;

/// The name comes last, as it may hold spaces.
const COLUMNS: [&str; 7] = ["pid=", "ppid=", "pgid=", "stat=", "time=", "rss=", "ucomm="];

/// Without `ps` itself. Empty if that cannot be run.
pub(super) fn all_processes() -> Vec<(u32, ProcessStat)> {
    let mut command = Command::new("/bin/ps");
    command.arg("-A").args(COLUMNS.into_iter().flat_map(|column| ["-o", column])).env_clear();
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    // A Ctrl-C must not cut the table short.
    command.process_group(0);
    let Ok(mut ps) = command.spawn() else { return Vec::new() };
    let mut table = Vec::new();
    let _ = ps.stdout.take().map(|mut output| output.read_to_end(&mut table));
    // It fails if the app ignores SIGCHLD, or reaps every child.
    let _ = ps.wait();
    let table = String::from_utf8_lossy(&table);
    table.lines().filter_map(parse).filter(|(pid, _)| *pid != ps.id()).collect()
}

fn parse(row: &str) -> Option<(u32, ProcessStat)> {
    let mut words = row.split_ascii_whitespace();
    let mut number = || words.next()?.parse::<u32>().ok();
    let (pid, parent, group) = (number()?, number()?, number()?);
    let state = words.next()?.get(..1)?.into();
    let cpu_seconds = seconds(words.next()?)?;
    let resident = words.next()?.parse::<u64>().ok()?.saturating_mul(1024);
    let name = words.collect::<Vec<_>>().join(" ");
    Some((pid, ProcessStat { name, state, parent, group, cpu_seconds, threads: 1, resident }))
}

/// POSIX has `[DAYS-]HH:MM:SS`, and macOS `MINUTES:SS.hh`.
fn seconds(time: &str) -> Option<f64> {
    let parts = time.rsplit([':', '-']).zip([1.0, 60.0, 3600.0, 86400.0]);
    parts.map(|(part, unit)| Some(part.parse::<f64>().ok()? * unit)).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rows_of_both_dialects_are_read() {
        let (pid, mac) = parse("  412     1   412 Ss   135:02.50  20480 Google Chrome   ").unwrap();
        assert_eq!((pid, mac.parent, mac.group, mac.resident), (412, 1, 412, 20 << 20));
        assert_eq!((&*mac.name, &*mac.state, mac.cpu_seconds), ("Google Chrome", "S", 8102.5));

        let (_, posix) = parse("7 1 7 Z+ 1-02:03:04 0 sh").unwrap();
        assert_eq!((&*posix.state, posix.cpu_seconds), ("Z", 93784.0));
        assert!(parse("ps: bad column").is_none());
    }

    #[test]
    fn this_process_is_listed() {
        let (_, own) = all_processes().into_iter().find(|it| it.0 == std::process::id()).unwrap();

        assert_eq!(own.parent, std::os::unix::process::parent_id());
        assert!(own.resident > 0);
    }
}
