//! `copy_records FROM TO none|gzip|zlib` parses each example of a file, and writes it again.

use egrad::tfrecord::{Compression, RecordReader, RecordWriter};

fn main() -> egrad::Result<()> {
    let [from, to, compression] = &std::env::args().skip(1).collect::<Vec<_>>()[..] else { panic!("three arguments") };
    let compression = match compression.as_str() {
        "gzip" => Compression::Gzip,
        "zlib" => Compression::Zlib,
        _ => Compression::None,
    };
    let mut writer = RecordWriter::create(to, compression)?;
    RecordReader::open(from)?.examples().try_for_each(|example| writer.write_example(&example?))?;
    writer.finish()
}
