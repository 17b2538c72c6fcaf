//! Scenarios that nobody chose.

use forebay_sim::Scenario;
use forebay_sim::comparison::Comparison;

#[test]
fn drawn_scenarios_do_nearly_as_well_as_their_best_fixed_settings() {
    let all = Comparison::all(5000..5040);
    let worst: Vec<_> = all.iter().take(5).map(|it| (it.seed, it.share)).collect();

    assert!(all[all.len() / 2].share >= 0.95, "{worst:?}");
    assert!(all[all.len() / 20].share >= 0.85, "{worst:?}");
}

#[test]
fn workers_and_requests_are_not_promised_the_same_memory() {
    let drawn = (20_000..20_300).map(|seed| (seed, Scenario::drawn(seed)));
    let hungry: Vec<_> = drawn.filter(|(_, it)| it.describe().contains("holds memory")).collect();
    let passes_limit =
        |(seed, it): &&(u64, Scenario)| it.run_within_memory(*seed).out_of_memory_at.is_some();
    let over: Vec<_> = hungry.iter().filter(passes_limit).map(|(seed, _)| *seed).collect();

    assert!(hungry.len() > 50 && over.is_empty(), "{over:?}");
}
