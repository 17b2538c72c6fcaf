//! Scenarios that nobody chose.

use forebay_sim::comparison::Comparison;

#[test]
fn drawn_scenarios_do_nearly_as_well_as_their_best_fixed_settings() {
    let all = Comparison::all(5000..5040);
    let worst: Vec<_> = all.iter().take(5).map(|it| (it.seed, it.share)).collect();

    assert!(all[all.len() / 2].share >= 0.95, "{worst:?}");
    assert!(all[all.len() / 20].share >= 0.85, "{worst:?}");
}
