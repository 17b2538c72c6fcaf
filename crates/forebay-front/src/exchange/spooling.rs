//! Pieces of a reply leave the queue for the disk, and come back as a range of a file.

use std::sync::Arc;

use bytes::Bytes;
use forebay_link::PIECE_COST;

use super::{Exchange, Output};
use crate::spool::{BodyFile, FileRange};

impl Exchange {
    /// Takes the pieces in memory if they weigh at least `threshold` and `has_room` agrees.
    pub(crate) fn begin_spooling(
        &self,
        threshold: usize,
        has_room: impl FnOnce(Option<&BodyFile>, u64) -> bool,
    ) -> Option<(Option<Arc<BodyFile>>, Vec<Bytes>)> {
        let mut state = self.state.borrow_mut();
        if !state.may_spool || state.outcome.is_some() || self.is_event_stream.get() {
            return None;
        }
        let as_bytes = |output: &Output| match output {
            Output::Piece { bytes, .. } => Some(bytes.clone()),
            _ => None,
        };
        let mut pieces: Vec<Bytes> = state.output.iter().rev().map_while(as_bytes).collect();
        let size: usize = pieces.iter().map(Bytes::len).sum();
        let file = state.spool_file.upgrade();
        if size + pieces.len() * PIECE_COST < threshold || !has_room(file.as_deref(), size as u64) {
            return None;
        }
        pieces.reverse();
        let kept = state.output.len() - pieces.len();
        state.output.truncate(kept);
        state.output.push_back(Output::Spooling);
        state.may_spool = false;
        Some((file, pieces))
    }

    /// If the write failed, the pieces return to their place and this reply spools no more.
    pub(crate) fn finish_spooling(&self, written: Result<FileRange, Vec<Bytes>>) {
        let mut state = self.state.borrow_mut();
        let is_placeholder = |output: &Output| matches!(output, Output::Spooling);
        let Some(place) = state.output.iter().rposition(is_placeholder) else { return };
        let mut later = state.output.split_off(place + 1);
        state.output.pop_back();
        match written {
            Ok(range) => {
                state.spool_file = Arc::downgrade(&range.file);
                state.may_spool = true;
                state.output.push_back(Output::File(range));
            }
            Err(pieces) => {
                let as_piece = |bytes| Output::Piece { bytes, last: false, text: false };
                state.output.extend(pieces.into_iter().map(as_piece));
            }
        }
        state.output.append(&mut later);
        state.wake();
    }
}
