//! The content codings, and which of them a client accepts.

use http::header::ACCEPT_ENCODING;
use http::{HeaderMap, HeaderValue};

use super::headers::list;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Coding {
    Zstd,
    Brotli,
    Gzip,
}

impl Coding {
    pub(crate) const SMALLEST_FIRST: [Self; 3] = [Self::Brotli, Self::Zstd, Self::Gzip];

    pub(crate) fn header(self) -> HeaderValue {
        HeaderValue::from_static(match self {
            Self::Zstd => "zstd",
            Self::Brotli => "br",
            Self::Gzip => "gzip",
        })
    }

    pub(crate) fn suffix(self) -> &'static str {
        match self {
            Self::Zstd => ".zst",
            Self::Brotli => ".br",
            Self::Gzip => ".gz",
        }
    }
}

/// Each coding's q-value in thousandths; zero if the client would rather have none.
#[derive(Clone, Copy, Debug, Hash, PartialEq, Eq)]
pub(crate) struct Accepted {
    zstd: u16,
    brotli: u16,
    gzip: u16,
}

impl Accepted {
    pub(crate) fn of(headers: &HeaderMap) -> Self {
        let [mut zstd, mut brotli, mut gzip, mut identity, mut others] = [None; 5];
        for member in list(headers, ACCEPT_ENCODING) {
            let mut parts = member.split(|byte| *byte == b';').map(<[u8]>::trim_ascii);
            let name = parts.next().unwrap_or_default();
            let is = |other: &str| name.eq_ignore_ascii_case(other.as_bytes());
            let slot = match () {
                () if is("gzip") || is("x-gzip") => &mut gzip,
                () if is("br") => &mut brotli,
                () if is("zstd") => &mut zstd,
                () if is("identity") => &mut identity,
                () if is("*") => &mut others,
                () => continue,
            };
            *slot = Some(parts.next().map_or(1000, |it| read_weight(it).unwrap_or(0)));
        }
        let least = identity.or(others).unwrap_or(0);
        let [zstd, brotli, gzip] =
            [zstd, brotli, gzip].map(|it| it.or(others).filter(|it| *it >= least).unwrap_or(0));
        Self { zstd, brotli, gzip }
    }

    pub(crate) fn weight(self, coding: Coding) -> u16 {
        match coding {
            Coding::Zstd => self.zstd,
            Coding::Brotli => self.brotli,
            Coding::Gzip => self.gzip,
        }
    }

    /// Of equals, the one that is quickest to make.
    pub(crate) fn best(self) -> Option<Coding> {
        let slowest_first = [Coding::Gzip, Coding::Brotli, Coding::Zstd].into_iter();
        slowest_first.max_by_key(|it| self.weight(*it)).filter(|it| self.weight(*it) > 0)
    }
}

fn read_weight(parameter: &[u8]) -> Option<u16> {
    let (name, value) = str::from_utf8(parameter).ok()?.split_once('=')?;
    let weight: f32 =
        value.trim().parse().ok().filter(|_| name.trim().eq_ignore_ascii_case("q"))?;
    (0.0..=1.0).contains(&weight).then(|| (weight * 1000.0).round() as u16)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_highest_weight_wins() {
        for (value, best) in [
            ("gzip, deflate, br, zstd", Some(Coding::Zstd)),
            ("GZIP;q=0.9, br ; Q=0.5", Some(Coding::Gzip)),
            ("*;q=0.1, zstd;q=0", Some(Coding::Brotli)),
            ("br;q=0.001, identity;q=0", Some(Coding::Brotli)),
            ("gzip;q=0.5, identity", None),
            ("gzip;q=0, br;q=nan, zstd;q=2, deflate", None),
            ("", None),
        ] {
            let headers =
                HeaderMap::from_iter([(ACCEPT_ENCODING, HeaderValue::from_static(value))]);
            assert_eq!(Accepted::of(&headers).best(), best, "{value}");
        }
    }
}
