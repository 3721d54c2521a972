#![no_main]

use gantry_fuzz_checks::grpc_send::{check, seeds};

libfuzzer_sys::fuzz_target!(init: gantry_fuzz_checks::sow(&seeds()), |input: &[u8]| {
    check(input);
});
