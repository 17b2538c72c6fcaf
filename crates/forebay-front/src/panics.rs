//! Makes a panic in any task or thread end the front, so that the supervisor starts another.
//!
//! tokio would drop only the task, and leave a front that looks alive but has lost its timers, a
//! listener or a part of its queue.

use std::sync::mpsc;
use std::time::Duration;
use std::{panic, process, thread};

use crate::log::{Level, Log};

/// What Rust gives a process whose main thread panics.
const EXIT_STATUS: i32 = 101;
const LOG_PATIENCE: Duration = Duration::from_secs(1);

pub(crate) fn exit_on_panic(log: Log) {
    panic::set_hook(Box::new(move |panic| {
        let (log, message) = (log.clone(), format!("a fault in forebay: the front {panic}"));
        let (done, is_done) = mpsc::channel();
        // Not on this thread, which may hold the log's lock.
        let _ = thread::Builder::new().spawn(move || {
            log.write(Level::Error, message);
            log.flush();
            done.send(())
        });
        let _ = is_done.recv_timeout(LOG_PATIENCE);
        process::exit(EXIT_STATUS);
    }));
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;
    use std::env;
    use std::process::Command;

    use tokio::runtime::{Builder, LocalOptions};
    use tokio::task::{spawn_blocking, spawn_local};

    use super::*;
    use crate::log::line::Format;

    const PLACE: &str = "FOREBAY_TEST_PANIC";

    /// No input can make the real front panic, so the test runs itself as a stand-in.
    #[test]
    fn a_panic_in_a_task_or_a_helper_is_logged_and_ends_the_process() {
        if let Ok(place) = env::var(PLACE) {
            exit_on_panic(Log::start(Level::Error, Format::Text, HashMap::new()).unwrap());
            let runtime = Builder::new_current_thread().build_local(LocalOptions::default());
            return runtime.unwrap().block_on(async {
                let _ = match place.as_str() {
                    "task" => spawn_local(async { panic!("in a task") }).await,
                    _ => spawn_blocking(|| panic!("in a helper")).await,
                };
            });
        }
        for place in ["task", "helper"] {
            let mut command = Command::new(env::current_exe().unwrap());
            let output = command.arg("panics::tests").env(PLACE, place).output().unwrap();
            let log = String::from_utf8(output.stderr).unwrap();

            assert_eq!(output.status.code(), Some(EXIT_STATUS));
            assert!(log.contains("the front panicked at") && log.contains(place), "{log}");
        }
    }
}
