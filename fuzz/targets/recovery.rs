#![no_main]

use gantry_fuzz_checks::recovery::{check, seeds};

libfuzzer_sys::fuzz_target!(init: gantry_fuzz_checks::sow(&seeds()), |input: &[u8]| {
    check(input);
});
