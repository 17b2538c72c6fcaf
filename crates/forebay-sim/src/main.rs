//! Draws scenarios, and prints how automatic sizing did beside the best fixed setting for each.
//!
//! It takes the first seed and how many. For a single one it prints the scenario and its log.

use std::process::ExitCode;

use forebay_sim::comparison::Comparison;

const WORST_SHOWN: usize = 10;

fn main() -> ExitCode {
    let numbers: Result<Vec<u64>, _> = std::env::args().skip(1).map(|it| it.parse()).collect();
    let Ok(&[first, count]) = numbers.as_deref() else {
        eprintln!("usage: forebay-sim FIRST_SEED COUNT");
        return ExitCode::FAILURE;
    };
    let all = Comparison::all(first..first.saturating_add(count));
    if let [Comparison { scenario, seed, .. }] = all.as_slice() {
        println!("{scenario:#?}\n{}\n", scenario.run(*seed).decisions.join("\n"));
    }
    let at = |percent: usize| all.get(all.len() * percent / 100).map_or(0.0, |it| 100.0 * it.share);
    println!(
        "Of the best fixed setting's good replies: {:.1}% in the median, {:.1}% at the 5th percentile.\n",
        at(50),
        at(5),
    );
    println!("| Seed | Share | Best workers × threads | Scenario |\n|--:|--:|--:|---|");
    for Comparison { seed, scenario, best_setting: (workers, threads), share } in
        all.iter().take(WORST_SHOWN)
    {
        println!(
            "| {seed} | {:.0}% | {workers} × {threads} | {} |",
            100.0 * share,
            scenario.describe()
        );
    }
    ExitCode::SUCCESS
}
