#![no_main]
// Only the part of the binary that reads the config is called.
#![allow(dead_code, unused_imports, unused_macros)]

#[path = "../../src/bin/sealpost/config/mod.rs"]
mod config;
#[path = "../../src/bin/sealpost/failure.rs"]
mod failure;
#[path = "../../src/bin/sealpost/input.rs"]
mod input;
#[path = "../../src/bin/sealpost/output.rs"]
mod output;
#[path = "../../tests/parsers/config.rs"]
mod property;

libfuzzer_sys::fuzz_target!(|input: &[u8]| property::check(input));
