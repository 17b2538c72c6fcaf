//! The three libraries behind one face. Their levels favour speed, and their windows little memory.

use std::io::{self, Write};
use std::sync::Arc;

use brotli::CompressorWriter;
use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;

use crate::message::coding::Coding;

const GZIP_LEVEL: u32 = 4;
const BROTLI_LEVEL: u32 = 4;
const ZSTD_LEVEL: i32 = 3;
/// 128 KB, as a power of two.
const WINDOW: u32 = 17;

pub(super) enum Encoder {
    Zstd(zstd::Encoder<'static, Vec<u8>>),
    Brotli(Box<CompressorWriter<Vec<u8>>>),
    Gzip(GzEncoder<Vec<u8>>),
}

impl Encoder {
    /// With the `length` of the whole input, it sets up no more than that needs.
    pub(super) fn new(coding: Coding, length: Option<u64>) -> io::Result<Self> {
        Ok(match coding {
            Coding::Zstd => {
                let mut encoder = zstd::Encoder::new(Vec::new(), ZSTD_LEVEL)?;
                encoder.window_log(WINDOW)?;
                encoder.set_pledged_src_size(length)?;
                Self::Zstd(encoder)
            }
            Coding::Brotli => {
                Self::Brotli(CompressorWriter::new(Vec::new(), 4096, BROTLI_LEVEL, WINDOW).into())
            }
            Coding::Gzip => Self::Gzip(GzEncoder::new(Vec::new(), Compression::new(GZIP_LEVEL))),
        })
    }

    /// Returns output from which all of the input so far can be decoded.
    pub(super) fn flush(&mut self, input: &[Bytes]) -> io::Result<Vec<u8>> {
        self.write(input)?.flush()?;
        Ok(std::mem::take(match self {
            Self::Zstd(encoder) => encoder.get_mut(),
            Self::Brotli(encoder) => encoder.get_mut(),
            Self::Gzip(encoder) => encoder.get_mut(),
        }))
    }

    pub(super) fn finish(mut self, input: &[Bytes]) -> io::Result<Vec<u8>> {
        self.write(input)?;
        match self {
            Self::Zstd(encoder) => encoder.finish(),
            Self::Brotli(encoder) => encoder.finish(),
            Self::Gzip(encoder) => encoder.finish(),
        }
    }

    fn write(&mut self, input: &[Bytes]) -> io::Result<&mut dyn Write> {
        let writer: &mut dyn Write = match self {
            Self::Zstd(encoder) => encoder,
            Self::Brotli(encoder) => encoder,
            Self::Gzip(encoder) => encoder,
        };
        input.iter().try_for_each(|bytes| writer.write_all(bytes))?;
        Ok(writer)
    }
}

pub(super) async fn on_a_helper<T: Send + 'static>(
    threads: Arc<Semaphore>,
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    let turn = threads.acquire_owned().await;
    spawn_blocking(move || {
        let _turn = turn;
        work()
    })
    .await?
}
