//! The few facts that the janitor reads out of Java serialization streams.

const STREAM_HEADER: &[u8] = b"\xac\xed\x00\x05";
const STRING_TAG: u8 = 0x74;
const END_OF_BLOCK: u8 = 0x78;

/// What a handle holds, in order. The last is the end of `java.net.URI`'s class descriptor, which
/// the URI's text follows.
const HANDLE_LANDMARKS: [&[u8]; 4] =
    [b".RetrievableStreamStateHandle", b".FileStateHandle", b"java.net.URI", b"Ljava/lang/String;xp"];

/// The URI of the file that a handle points to, or `None` for anything but a whole handle.
pub(crate) fn pointer(data: &[u8]) -> Option<&str> {
    let mut rest = data.strip_prefix(STREAM_HEADER)?;
    for landmark in HANDLE_LANDMARKS {
        let at = rest.windows(landmark.len()).position(|window| window == landmark)?;
        rest = &rest[at + landmark.len()..];
    }
    let (uri, rest) = string(rest)?;
    (rest == [END_OF_BLOCK] && !uri.is_empty()).then_some(uri)
}

/// The directory of checkpoint `number`, from its `completedCheckpoint` file: the path that
/// `flink run -s` takes.
pub(crate) fn checkpoint_directory(file: &[u8], number: u64) -> Option<&str> {
    let ending = format!("/chk-{number}");
    let stream = file.strip_prefix(STREAM_HEADER)?;
    (0..stream.len())
        .filter_map(|at| string_bytes(&stream[at..]))
        .map(|(text, _)| text.strip_suffix(b"/_metadata").unwrap_or(text))
        .filter(|text| text.ends_with(ending.as_bytes()))
        .filter_map(|text| std::str::from_utf8(text).ok())
        .find(|text| !text.contains(char::is_control))
}

/// Java's modified UTF-8 differs from UTF-8 only for NUL and characters above U+FFFF. A path with
/// those counts as undecodable, which keeps its cluster.
fn string(bytes: &[u8]) -> Option<(&str, &[u8])> {
    let (text, rest) = string_bytes(bytes)?;
    Some((std::str::from_utf8(text).ok()?, rest))
}

fn string_bytes(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let [STRING_TAG, high, low, rest @ ..] = bytes else { return None };
    rest.split_at_checked(usize::from(u16::from_be_bytes([*high, *low])))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::testing::handle;

    const URI: &str = "file:/tmp/flink-ha/orders/submittedJobGraph635317f9bab3";

    #[test]
    fn the_closing_byte_is_not_part_of_the_name() {
        assert_eq!(pointer(&handle(URI)), Some(URI));
    }

    #[test]
    fn a_handle_that_is_cut_short_or_runs_on_is_undecodable() {
        let whole = handle(URI);
        assert!((0..whole.len()).all(|length| pointer(&whole[..length]).is_none()));
        assert_eq!(pointer(&[whole.as_slice(), b"x"].concat()), None);
        assert_eq!(pointer(b"127.0.0.1"), None);
    }

    #[test]
    fn a_checkpoint_file_names_its_directory() {
        let file = b"\xac\xed\x00\x05xpt\x00\x0es3://b/j/chk-6t\x00\x18s3://b/j/chk-7/_metadatax";
        assert_eq!(checkpoint_directory(file, 7), Some("s3://b/j/chk-7"));
        assert_eq!(checkpoint_directory(file, 8), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
        })]

        #[test]
        fn no_mutation_of_a_handle_panics_the_decoder(
            edits in prop::collection::vec((any::<prop::sample::Index>(), 0..4_usize, any::<Vec<u8>>()), 1..5),
        ) {
            let mut data = handle(URI);
            for (at, cut, mut inserted) in edits {
                let start = at.index(data.len());
                inserted.truncate(3);
                data.splice(start..(start + cut).min(data.len()), inserted);
            }
            checkpoint_directory(&data, 1);
            if let Some(uri) = pointer(&data) {
                prop_assert!(data[..data.len() - 1].ends_with(uri.as_bytes()));
                let storage: crate::location::Location = "/tmp/flink-ha".parse().unwrap();
                prop_assert!(storage.resolve(uri).is_none_or(|path| path.split('/').all(|part| part != "..")));
            }
        }
    }
}
