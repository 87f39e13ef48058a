//! Frames that were stored as `f64` are decoded as `u8`. The error says so, and which dtypes would fit.

use egrad::prelude::*;
use egrad::tfrecord::{ByteOrder, Compression, Example, Feature, RecordReader, RecordWriter};

const FRAME: [usize; 3] = [224, 224, 3];

fn main() -> egrad::Result<()> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("frames.tfrecord");
    let stored = (0.5 * ones(DType::F64, FRAME)).eval()?;
    let mut writer = RecordWriter::create(&path, Compression::None)?;
    writer.write_example(&Example::new().with("frame", Feature::raw(&stored, ByteOrder::Little)))?;
    writer.finish()?;

    for example in RecordReader::open(&path)?.examples() {
        let example = example?;
        let decode = |dtype| example.decode_raw("frame", dtype, ByteOrder::Little)?.reshape(FRAME);

        let error = decode(DType::U8).expect_err("each f64 became eight values");
        println!("{error}");
        assert!(error.to_string().contains("`f64` or `i64` would fit"));

        assert_eq!(decode(DType::F64)?, stored);
    }
    Ok(())
}
