//! Lines in forebay's own two formats.

use http::header::{REFERER, USER_AGENT};

use super::entry::{Asked, Ending, MAX_HEADER, MAX_METHOD, MAX_URL_PART};
use super::pieces::Pieces;

/// Returns where the ending goes.
pub(super) fn begin(asked: &Asked<'_>, line: &mut Pieces) -> usize {
    let (referer, agent) = (asked.header(REFERER), asked.header(USER_AGENT));
    let gap;
    if line.is_json {
        line.own(b"\"message\":\"").theirs(asked.method, MAX_METHOD);
        line.own(b" ").theirs(asked.path, MAX_URL_PART);
        line.own(b"\",\"client\":").quoted(asked.client, MAX_HEADER);
        line.own(b",\"method\":").quoted(Some(asked.method), MAX_METHOD);
        line.own(b",\"path\":").quoted(Some(asked.path), MAX_URL_PART);
        line.own(b",\"query\":").quoted(asked.query, MAX_URL_PART);
        line.own(b",\"protocol\":").quoted(Some(asked.protocol), MAX_METHOD);
        gap = line.text.len();
        line.own(b",\"request_id\":\"").own(asked.id);
        line.own(b"\",\"referer\":").quoted(referer, MAX_HEADER);
        line.own(b",\"user_agent\":").quoted(agent, MAX_HEADER).own(b"}");
    } else {
        line.own(asked.client.unwrap_or(b"-")).own(b" \"").theirs(asked.method, MAX_METHOD);
        line.own(b" ").url(asked).own(b" ").theirs(asked.protocol, MAX_METHOD).own(b"\" ");
        gap = line.text.len();
        line.own(b" id=").own(asked.id);
        for (name, value) in [(&b" referer="[..], referer), (b" agent=", agent)] {
            if value.is_some() {
                line.own(name).quoted(value, MAX_HEADER);
            }
        }
    }
    gap
}

pub(super) fn finish(begun: &[u8], gap: usize, ending: &Ending<'_>, line: &mut Pieces) {
    let (before, after) = begun.split_at_checked(gap).unwrap_or_default();
    let Ending { status, bytes, route, total, queue, app, .. } = *ending;
    line.own(before);
    if line.is_json {
        line.own(b",\"route\":").quoted(Some(route.as_bytes()), MAX_HEADER);
        line.own(b",\"status\":").number(status.into()).own(b",\"bytes\":").number(bytes);
        line.own(b",\"duration_ms\":").milliseconds(total);
        line.own(b",\"queue_ms\":").milliseconds(queue);
        line.own(b",\"app_ms\":").milliseconds(app);
    } else {
        line.number(status.into()).own(b" bytes=").number(bytes);
        line.own(b" time=").milliseconds(total).own(b"ms queue=").milliseconds(queue);
        line.own(b"ms app=").milliseconds(app).own(b"ms");
    }
    line.own(after);
}
