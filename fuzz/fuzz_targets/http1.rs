//! No input, however it is cut, puts the filter out of step with hyper.

#![no_main]

use libfuzzer_sys::fuzz_target;

#[path = "../../crates/forebay-http1/tests/filter/served.rs"]
mod served;

fuzz_target!(|input: &[u8]| {
    let [size, input @ ..] = input else { return };
    let [whole, cut] = [usize::MAX, usize::from(*size) + 1].map(|it| served::serve(input, &[it]).0);
    // hyper may refuse a head that is cut where it takes a whole one, but never reads it otherwise.
    assert!(whole.iter().zip(&cut).all(|(one, other)| one == other));
});
