//! The opening handshake of RFC 6455 §4.2.

use http::header::{
    CONNECTION, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_EXTENSIONS, SEC_WEBSOCKET_KEY,
    SEC_WEBSOCKET_VERSION, UPGRADE,
};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method, Version};
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;

use crate::message::headers::has_token;
use crate::message::refusal::Refusal;

pub(crate) struct Handshake {
    proof: HeaderValue,
}

impl Handshake {
    /// `None` if the request does not ask for a WebSocket.
    pub(crate) fn detect(parts: &Parts, has_no_body: bool) -> Result<Option<Self>, Refusal> {
        let headers = &parts.headers;
        if !has_token(headers, UPGRADE, b"websocket")
            || !has_token(headers, CONNECTION, b"upgrade")
            || parts.version != Version::HTTP_11
        {
            return Ok(None);
        }
        if parts.method != Method::GET || !has_no_body {
            return Err(Refusal::Malformed("a WebSocket must open with a GET that has no body"));
        }
        if !has_token(headers, SEC_WEBSOCKET_VERSION, b"13") {
            return Err(Refusal::WebSocketVersion);
        }
        let key = headers.get(SEC_WEBSOCKET_KEY).map(HeaderValue::as_bytes);
        let key = key.filter(|key| key.len() == 24 && key.ends_with(b"=="));
        let proof = key.and_then(|key| HeaderValue::try_from(derive_accept_key(key)).ok());
        let proof =
            proof.ok_or(Refusal::Malformed("Sec-WebSocket-Key is not 16 bytes in base64"))?;
        Ok(Some(Self { proof }))
    }

    pub(crate) fn accept(self, headers: &mut HeaderMap) {
        headers.insert(CONNECTION, HeaderValue::from_static("Upgrade"));
        headers.insert(UPGRADE, HeaderValue::from_static("websocket"));
        headers.insert(SEC_WEBSOCKET_ACCEPT, self.proof);
        headers.remove(SEC_WEBSOCKET_EXTENSIONS);
    }
}
