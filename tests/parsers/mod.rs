//! What must hold of each parser, for any bytes. The targets in `fuzz/` and the seeded tests call the same functions.
//!
//! `config.rs` is part of the binary's tests, since that is where the config is read.

mod envelopes;
#[cfg(feature = "server")]
mod framing;
#[cfg(test)]
mod mutate;
mod paths;
mod patterns;
mod signatures;

#[cfg(feature = "_fuzzing")]
pub use {
    envelopes::check as envelopes, framing::check as framing, paths::check as paths, patterns::check as patterns,
    signatures::check as signatures,
};

/// The input's first lines, and last all the rest. Those that it lacks are empty.
fn lines<const N: usize>(input: &[u8]) -> [&[u8]; N] {
    let mut lines = input.splitn(N, |byte| *byte == b'\n');
    std::array::from_fn(|_| lines.next().unwrap_or_default())
}

fn text_lines<const N: usize>(input: &[u8]) -> [String; N] {
    lines(input).map(|line| String::from_utf8_lossy(line).into_owned())
}
