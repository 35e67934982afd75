//! Input: what a request or an answer holds, before it is compressed. It is also tried as the compressed bytes themselves.

use sealpost::internals::rewrite_exchange;

/// Whatever is read survives being written and read again, and holds no more than what came could give.
pub fn check(input: &[u8]) {
    for is_answer in [false, true] {
        rewrite_exchange(input, is_answer);
        let Some((rewritten, bodies)) = rewrite_exchange(&as_deflate(input), is_answer) else { continue };
        // An envelope is made from an event's columns and its data, and adds only its field names and a time.
        assert!(bodies.iter().map(Vec::len).sum::<usize>() <= input.len() + 200 * bodies.len());
        assert_eq!(rewrite_exchange(&rewritten, is_answer), Some((rewritten, bodies)));
    }
}

/// One block that is not compressed.
fn as_deflate(input: &[u8]) -> Vec<u8> {
    let length = u16::try_from(input.len()).unwrap_or(u16::MAX);
    [&[1][..], &length.to_le_bytes(), &(!length).to_le_bytes(), &input[..length.into()]].concat()
}

#[test]
fn an_exchange_reads_the_same_after_it_is_written_again() {
    let (_, bodies) = rewrite_exchange(&as_deflate(include_bytes!("samples/exchanges/batch")), false).unwrap();
    let envelope = r#"{"id":"a1","type":"sale.made","version":1,"timestamp":"1970-01-01T00:00:01.000Z","origin":"o","#;
    let rest = r#""aggregate":{"type":"sale","id":"7"},"sequence":1,"data":{"total":5}}"#;
    assert_eq!(bodies, [format!("{envelope}{rest}").into_bytes(), b"a=1\n".to_vec()]);
    super::mutate::samples("exchanges", 1500, check);
}
