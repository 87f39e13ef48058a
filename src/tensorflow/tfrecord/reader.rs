//! Reading records, one at a time.

use std::fmt;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crc32c::Crc32cWriter;
use flate2::bufread::{MultiGzDecoder, ZlibDecoder};

use super::framing::{self, FOOTER_BYTES, HEADER_BYTES};
use super::{Compression, Example};
use crate::error::{Error, ErrorKind, Result, count, ensure, error};

/// A longer record is checked in a pass of its own before any memory is set aside for it.
const TRUSTED_BYTES: u64 = 16 << 20;

/// The records of a TFRecord file, in order. It holds one at a time, and verifies the checksums of each.
///
/// A damaged file yields the records before the damage, then one error, and then ends.
pub struct RecordReader {
    /// Gone at the end, or after an error.
    stream: Option<Stream>,
    next: Place,
    /// The file, if it can be opened again; and the stream that checks its long records.
    scout: Option<(PathBuf, Option<Stream>)>,
}

/// One record of a file.
#[derive(Clone, Debug)]
pub struct Record {
    data: Vec<u8>,
    place: Place,
}

/// Where a record starts.
#[derive(Clone, Debug)]
pub(super) struct Place {
    file: Arc<str>,
    compression: Compression,
    number: u64,
    offset: u64,
}

/// A file's bytes, decompressed.
struct Stream {
    bytes: Box<dyn Read + Send>,
    offset: u64,
}

impl RecordReader {
    /// Opens a file. Whether it is compressed, and how, is told by its content.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let (path, name) = (path.as_ref(), path.as_ref().display().to_string());
        let file = File::open(path).map_err(|cause| unreadable(&name, cause))?;
        let scout = path.canonicalize().ok().filter(|path| path.is_file()).map(|path| (path, None));
        Ok(Self { scout, ..Self::new(file, &name)? })
    }

    /// Reads from a stream, such as standard input, which errors call `name`. A false length there costs the memory of
    /// the bytes that do follow it.
    pub fn new(stream: impl Read + Send + 'static, name: &str) -> Result<Self> {
        let (stream, compression) = Stream::new(stream).map_err(|cause| unreadable(name, cause))?;
        let next = Place { file: name.into(), compression, number: 0, offset: 0 };
        Ok(Self { stream: Some(stream), next, scout: None })
    }

    /// How the file is compressed.
    pub fn compression(&self) -> Compression {
        self.next.compression
    }

    /// Each record as an example.
    pub fn examples(self) -> impl Iterator<Item = Result<Example>> + Send {
        self.map(|record| record?.example())
    }

    fn read(&mut self, stream: &mut Stream) -> Result<Option<Vec<u8>>> {
        let mut header = Vec::with_capacity(HEADER_BYTES);
        match stream.copy(HEADER_BYTES as u64, &mut header)? {
            0 => return Ok(None),
            read => ensure!(read == HEADER_BYTES as u64, Parse, "the file is cut off inside the record's header"),
        }
        let len = framing::length(&header).ok_or_else(|| {
            let cause = if self.next.number == 0 { "is damaged, or is not a TFRecord file" } else { "is damaged" };
            error!(Parse, "the length has the wrong checksum: the file {cause}")
        })?;
        if let Some((path, scout)) = self.scout.as_mut().filter(|_| len > TRUSTED_BYTES) {
            let scout = match scout {
                Some(scout) => scout,
                None => scout.insert(Stream::new(File::open(path)?)?.0),
            };
            scout.copy(stream.offset - scout.offset, &mut io::sink())?;
            scout.data(len, io::sink())?;
        }
        let mut data = Vec::with_capacity(len.min(TRUSTED_BYTES) as usize);
        stream.data(len, &mut data).map(|()| Some(data))
    }
}

impl Iterator for RecordReader {
    type Item = Result<Record>;

    fn next(&mut self) -> Option<Result<Record>> {
        let (mut stream, place) = (self.stream.take()?, self.next.clone());
        let data = match self.read(&mut stream).transpose()? {
            Ok(data) => data,
            Err(error) => return Some(Err(error.about(place))),
        };
        (self.next.number, self.next.offset) = (place.number + 1, stream.offset);
        self.stream = Some(stream);
        Some(Ok(Record { data, place }))
    }
}

impl Stream {
    fn new(mut source: impl Read + Send + 'static) -> io::Result<(Self, Compression)> {
        let mut start = Vec::new();
        source.by_ref().take(HEADER_BYTES as u64).read_to_end(&mut start)?;
        // A plain file may start with either magic number, as the length of its first record.
        let compression = match start[..] {
            _ if framing::length(&start).is_some() => Compression::None,
            [0x1f, 0x8b, ..] => Compression::Gzip,
            [method, flags, ..] if method & 0x8f == 8 && u16::from_be_bytes([method, flags]) % 31 == 0 => {
                Compression::Zlib
            }
            _ => Compression::None,
        };
        // No buffer comes after a decoder: reading ahead into damage would lose the records before it.
        let source = BufReader::new(Cursor::new(start).chain(source));
        let bytes: Box<dyn Read + Send> = match compression {
            Compression::None => Box::new(source),
            Compression::Gzip => Box::new(MultiGzDecoder::new(source)),
            Compression::Zlib => Box::new(Zlib { decoder: ZlibDecoder::new(source), failure: None }),
        };
        Ok((Self { bytes, offset: 0 }, compression))
    }

    /// Copies `len` bytes, or as many as there are, and returns their number.
    fn copy(&mut self, len: u64, to: &mut impl Write) -> Result<u64> {
        let copied = io::copy(&mut self.bytes.by_ref().take(len), to).map_err(|cause| match cause.kind() {
            io::ErrorKind::UnexpectedEof => error!(Parse, "the compressed file is cut off"),
            io::ErrorKind::InvalidInput | io::ErrorKind::InvalidData => error!(Parse, "the file is damaged: {cause}"),
            _ => Error::new(ErrorKind::Io, cause.to_string()),
        })?;
        self.offset += copied;
        Ok(copied)
    }

    /// Copies a record's data, and verifies the checksum behind it.
    fn data(&mut self, len: u64, to: impl Write) -> Result<()> {
        let (mut checked, mut footer) = (Crc32cWriter::new(to), [0; FOOTER_BYTES]);
        let read = self.copy(len, &mut checked)?;
        ensure!(read == len, Parse, "the file is cut off after {read} of the record's {}", count(len as usize, "byte"));
        let read = self.copy(FOOTER_BYTES as u64, &mut &mut footer[..])?;
        ensure!(read == FOOTER_BYTES as u64, Parse, "the file is cut off inside the record's checksum");
        ensure!(
            footer == framing::masked(checked.crc32c()),
            Parse,
            "the data has the wrong checksum: the file is damaged"
        );
        Ok(())
    }
}

/// Hands on the last bytes before an error, where the decoder itself would report the error in their place.
struct Zlib<R> {
    decoder: ZlibDecoder<R>,
    failure: Option<io::Error>,
}

impl<R: BufRead> Read for Zlib<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.failure.take().map_or(Ok(()), Err)?;
        let before = self.decoder.total_out();
        self.decoder.read(buffer).or_else(|cause| match self.decoder.total_out() - before {
            0 => Err(cause),
            decoded => {
                self.failure = Some(cause);
                Ok(decoded as usize)
            }
        })
    }
}

impl Record {
    /// The data.
    pub fn bytes(&self) -> &[u8] {
        &self.data
    }

    /// The data, without a copy.
    pub fn into_bytes(self) -> Vec<u8> {
        self.data
    }

    /// The data as an example, which names this record in its errors.
    pub fn example(&self) -> Result<Example> {
        Ok(Example::from_bytes(&self.data).map_err(|error| error.about(&self.place))?.at(self.place.clone()))
    }
}

/// Prints as `train.tfrecord, record 2 at byte 120`.
impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let of = if self.compression == Compression::None { "" } else { " of the decompressed data" };
        write!(f, "{}, record {} at byte {}{of}", self.file, self.number, self.offset)
    }
}

impl fmt::Debug for RecordReader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "RecordReader({})", self.next)
    }
}

fn unreadable(name: &str, cause: io::Error) -> Error {
    error!(Io, "cannot read {name}: {cause}")
}
