//! TFRecord files and examples. `tensorflow.tfrecord` was written by TensorFlow.

use std::fs;
use std::io::Cursor;

use egrad::Result;
use egrad::prelude::*;
use egrad::tfrecord::{
    ByteOrder, Compression, Example, Feature, FixedLen, RecordReader, RecordWriter, batches, decode_raw,
};

use crate::support::{data, message, noise, snapshot, unplaced};

const COMPRESSIONS: [Compression; 3] = [Compression::None, Compression::Gzip, Compression::Zlib];

fn file_of(records: &[Vec<u8>], compression: Compression) -> Vec<u8> {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut writer = RecordWriter::create(&file, compression).unwrap();
    records.iter().for_each(|record| writer.write(record).unwrap());
    drop(writer);
    fs::read(file).unwrap()
}

fn reader(file: &[u8]) -> RecordReader {
    RecordReader::new(Cursor::new(file.to_vec()), "data").unwrap()
}

/// The records, and the error that ended them.
fn read(reader: RecordReader) -> (Vec<Vec<u8>>, Option<String>) {
    let (records, mut errors): (Vec<_>, Vec<_>) = reader.partition(Result::is_ok);
    assert!(errors.len() <= 1);
    (records.into_iter().map(|record| record.unwrap().into_bytes()).collect(), errors.pop().map(message))
}

fn examples() -> Vec<Example> {
    reader(&fs::read(data("tensorflow.tfrecord")).unwrap()).examples().collect::<Result<_>>().unwrap()
}

#[test]
fn records_come_back_whatever_their_first_length_looks_like() {
    // The magic numbers of gzip and zlib.
    for first in [0, 0x8b1f, 0x9c78] {
        let records = [vec![7; first], Vec::new(), b"last".to_vec()];
        for compression in COMPRESSIONS {
            let file = file_of(&records, compression);
            assert_eq!((reader(&file).compression(), read(reader(&file))), (compression, (records.to_vec(), None)));
            assert_eq!(read(reader(&file_of(&[], compression))), (Vec::new(), None));
        }
    }
}

#[test]
fn damage_anywhere_yields_the_records_before_it_and_then_its_place() {
    let records = [b"first".to_vec(), b"the second".to_vec(), b"third".to_vec()];
    let (file, starts) = (file_of(&records, Compression::None), [0, 21, 47]);
    for position in 0..file.len() {
        let whole = starts.iter().rposition(|&start| start <= position).unwrap();
        let mut flipped = file.clone();
        flipped[position] ^= 0x40;
        for damaged in [&flipped[..], &file[..position]] {
            let (found, error) = read(reader(damaged));
            assert_eq!(found, records[..whole]);
            if damaged.len() != starts[whole] {
                assert!(error.unwrap().starts_with(&format!("data, record {whole} at byte {}: ", starts[whole])));
            }
        }
    }
}

#[test]
fn a_compressed_file_that_is_cut_off_or_damaged_is_never_taken_for_whole() {
    let records: Vec<_> = (0..6).map(|i| format!("record {}", 7i64.pow(3 * i)).into_bytes()).collect();
    for compression in [Compression::Gzip, Compression::Zlib] {
        let file = file_of(&records, compression);
        for position in 1..file.len() {
            let (found, error) = read(reader(&file[..position]));
            assert!(records.starts_with(&found) && error.is_some(), "{compression:?} cut at {position}");
            assert!(position + 4 < file.len() || found == records);

            let mut flipped = file.clone();
            flipped[position] ^= 0x40;
            let (found, error) = read(reader(&flipped));
            assert!(
                records.starts_with(&found) && (error.is_some() || found == records),
                "{compression:?} at {position}"
            );
            assert!(position + 4 < file.len() || found == records, "{compression:?} at {position}");
        }
    }
}

#[test]
fn long_records_are_checked_before_they_are_kept() -> Result<()> {
    let records = [vec![1; 17 << 20], vec![2; 3], vec![3; 17 << 20]];
    let file = tempfile::NamedTempFile::new()?;
    for compression in [Compression::None, Compression::Gzip] {
        let bytes = file_of(&records, compression);
        fs::write(&file, &bytes)?;
        assert!(read(RecordReader::open(&file)?) == (records.to_vec(), None));
        fs::write(&file, &bytes[..bytes.len() - 1000])?;
        let (found, error) = read(RecordReader::open(&file)?);
        assert!(found == records[..2] && error.unwrap().contains("cut off"));
    }
    Ok(())
}

#[test]
fn a_failed_write_is_reported() {
    for compression in COMPRESSIONS.into_iter().filter(|_| cfg!(target_os = "linux")) {
        let mut writer = RecordWriter::create("/dev/full", compression).unwrap();
        _ = writer.write(b"lost");
        assert!(message(writer.finish()).starts_with("cannot write /dev/full: No space left"));
    }
}

#[test]
fn fixed_length_features_parse_with_shapes_and_defaults() -> Result<()> {
    let examples = examples();
    assert_eq!(Example::from_bytes(&examples[1].to_bytes())?, examples[1]);
    assert_eq!(FixedLen::int64("label", []).parse_batch(&examples)?, Array::from([-1i64, 0, 1 << 40]));
    assert_eq!(FixedLen::float("box", [2, 2]).parse(&examples[2])?, Array::from([[2.0f32, 0.5], [-1.0, 8.0]]));
    assert_eq!(
        FixedLen::float("weight", []).with_default(1.0).parse_batch(&examples)?,
        Array::from([1.0f32, 0.25, 1.0])
    );
    assert_eq!(FixedLen::bytes("words", [2]).strings(&examples[0])?, [&b"a"[..], b"cat"]);
    assert_eq!(FixedLen::bytes("note", []).with_default("none").parse(&examples[0])?, Array::from(*b"none"));
    let frame = FixedLen::raw("frame", DType::F64, ByteOrder::Little, [2, 3]);
    assert_eq!(frame.parse(&examples[1])?, Array::from([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]));
    assert_eq!(frame.parse_batch(&examples[..0])?.shape(), [0, 2, 3]);
    Ok(())
}

#[test]
fn raw_bytes_decode_to_every_dtype_in_both_orders() -> Result<()> {
    assert_eq!(decode_raw(&[0, 0, 1, 2], DType::I32, ByteOrder::Big)?, Array::from([258]));
    assert_eq!(decode_raw(&[2, 1, 0, 0], DType::I32, ByteOrder::Little)?, Array::from([258]));
    for dtype in [DType::F32, DType::F64, DType::I32, DType::I64, DType::U8, DType::Bool] {
        let array = (constant(noise(DType::F64, &[7])).relu() * 200.0).cast(dtype).eval()?;
        for order in [ByteOrder::Little, ByteOrder::Big] {
            assert_eq!(Example::new().with("x", Feature::raw(&array, order)).decode_raw("x", dtype, order)?, array);
        }
    }
    Ok(())
}

#[test]
fn batches_lose_no_example_before_an_error() {
    let example = |label: i64| Ok(if label == 3 { Example::new() } else { Example::new().with("label", label) });
    let found: Vec<_> = batches((0..7).map(example), [FixedLen::int64("label", [])], 2)
        .map(|batch| batch.map_or_else(|_| "error".to_owned(), |[labels]| labels.values().to_string()))
        .collect();
    assert_eq!(found, ["[0, 1]", "[2]", "error", "[4, 5]", "[6]"]);
    assert_eq!(
        batches((0..7).map(example), [], 0).map(message).collect::<Vec<_>>(),
        ["batches: the size must be at least 1"]
    );
}

#[test]
fn mistakes_name_the_feature_and_the_record() {
    let examples = examples();
    let (example, little) = (&examples[1], ByteOrder::Little);
    let mistakes = [
        FixedLen::int64("lable", []).parse(example),
        FixedLen::int64("class", []).parse(example),
        FixedLen::float("label", []).parse(example),
        FixedLen::float("box", [3]).parse(example),
        FixedLen::float("size", [2]).with_default(1.0).parse(example),
        FixedLen::bytes("words", [2]).parse(example),
        FixedLen::raw("frame", DType::F64, little, [5]).parse(example),
        example.decode_raw("words", DType::F32, little),
        example.decode_raw("frame", DType::Bool, little),
        example.decode_raw("label", DType::U8, little),
    ];
    snapshot!("mistakes", mistakes.map(unplaced).join("\n\n"));
}

#[test]
fn the_wrong_dtype_is_named_wherever_it_shows() -> Result<()> {
    const FRAME: [usize; 3] = [224, 224, 3];
    let stored = |dtype| {
        let frame = Example::new().with("frame", Feature::raw(&Array::zeros(dtype, FRAME)?, ByteOrder::Little));
        reader(&file_of(&[frame.to_bytes()], Compression::None)).examples().next().unwrap()
    };
    let (doubles, bytes) = (stored(DType::F64)?, stored(DType::U8)?);
    let decoded = doubles.decode_raw("frame", DType::U8, ByteOrder::Little)?;
    let scaled = jit(|frame: Tensor| (frame.cast(DType::F32) / 255.0).reshape(FRAME));
    let graph = Graph::new();
    let frame = graph.as_default(|| input("frame", DType::U8, FRAME))?;
    let mistakes = [
        decoded.clone().reshape(FRAME),
        FixedLen::raw("frame", DType::U8, ByteOrder::Little, FRAME).parse(&doubles),
        constant(&decoded).reshape(FRAME).eval(),
        scaled.call(&decoded),
        graph.function(frame)?.compile()?.call_borrowed(&[&decoded]).map(|mut results| results.remove(0)),
        Session::new(&graph).run_with(frame, [(frame, &decoded)]),
        bytes.decode_raw("frame", DType::F64, ByteOrder::Little)?.reshape(FRAME),
        decode_raw(&[0; 24], DType::F32, ByteOrder::Little)?.reshape([3]),
    ];
    snapshot!("wrong_dtype", mistakes.map(unplaced).join("\n\n"));
    Ok(())
}
