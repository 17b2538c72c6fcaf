//! Compresses a body as it comes. Whatever has come is sent before more is waited for.

use std::io;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use tokio::sync::Semaphore;

use super::encoder::{Encoder, on_a_helper};
use crate::budget::Claim;
use crate::message::body::{Body, Chunk, Chunks};
use crate::message::coding::Coding;
use crate::message::refusal::Refusal;

/// A batch takes in no more pieces once it has this many bytes, or this many pieces.
const BATCH_BYTES: usize = 128 * 1024;
const BATCH_PIECES: usize = 1024;
/// It is claimed, as an encoder is made later and zstd's is allocated by C.
const ENCODER_SIZE: u32 = 1024 * 1024;

/// It gives the encoder back, unless the body is at its end.
type Job = LocalBoxFuture<'static, io::Result<(Vec<u8>, Option<Encoder>)>>;

pub(super) struct Compressed {
    plain: Body,
    coding: Coding,
    /// It is made by the first job.
    encoder: Option<Encoder>,
    job: Option<Job>,
    /// How the plain body ended. After a failure the encoder is not finished, so it shows.
    ending: Option<Result<(), Refusal>>,
    threads: Arc<Semaphore>,
    _claim: Claim,
}

impl Chunks for Compressed {
    fn poll_next(&mut self, context: &mut Context<'_>) -> Poll<Chunk> {
        loop {
            if let Some(job) = &mut self.job {
                let done = ready!(job.poll_unpin(context));
                self.job = None;
                let (output, encoder) = done.map_err(|_| Refusal::NoResources)?;
                self.encoder = encoder;
                if !output.is_empty() {
                    return Poll::Ready(Ok(Some(output.into())));
                }
            }
            if let Some(ending) = self.ending {
                return Poll::Ready(ending.map(|()| None));
            }
            let batch = self.gather(context);
            match self.ending {
                None if batch.is_empty() => return Poll::Pending,
                ending => self.job = Some(self.start_job(batch, ending == Some(Ok(())))),
            }
        }
    }

    fn length(&self) -> Option<u64> {
        None
    }
}

impl Compressed {
    pub(super) fn new(plain: Body, coding: Coding, threads: Arc<Semaphore>) -> Self {
        Self {
            plain,
            coding,
            encoder: None,
            job: None,
            ending: None,
            threads,
            _claim: Claim::new(ENCODER_SIZE),
        }
    }

    fn gather(&mut self, context: &mut Context<'_>) -> Vec<Bytes> {
        let (mut batch, mut size) = (Vec::new(), 0);
        while size < BATCH_BYTES && batch.len() < BATCH_PIECES && self.ending.is_none() {
            match self.plain.poll_next(context) {
                Poll::Ready(Ok(Some(bytes))) => {
                    size += bytes.len();
                    batch.push(bytes);
                }
                Poll::Ready(ending) => self.ending = Some(ending.map(drop)),
                Poll::Pending => break,
            }
        }
        batch
    }

    fn start_job(&mut self, batch: Vec<Bytes>, is_last: bool) -> Job {
        let (encoder, coding) = (self.encoder.take(), self.coding);
        let work = move || {
            let mut encoder = encoder.map_or_else(|| Encoder::new(coding, None), Ok)?;
            Ok(match is_last {
                true => (encoder.finish(&batch)?, None),
                false => (encoder.flush(&batch)?, Some(encoder)),
            })
        };
        on_a_helper(self.threads.clone(), work).boxed_local()
    }
}
