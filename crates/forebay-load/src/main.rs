//! Reads a plan as JSON from stdin, runs it, and prints the report as JSON.

use std::error::Error;
use std::io::{self, Write};
use std::process::ExitCode;

use forebay_load::Plan;

fn main() -> ExitCode {
    if std::env::args_os().len() > 1 {
        eprintln!("usage: forebay-load < plan.json > report.json");
        return ExitCode::from(2);
    }
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("forebay-load: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run() -> Result<(), Box<dyn Error>> {
    let plan: Plan = serde_json::from_reader(io::stdin().lock())?;
    let report = serde_json::to_string(&forebay_load::run(&plan)?)?;
    Ok(writeln!(io::stdout(), "{report}")?)
}
