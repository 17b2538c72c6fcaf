//! What `forebay profile` needs that Python would do too slowly, or only with the GIL.

use std::time::Duration;

use forebay_sys::sensors::thread_activity;
use inferno::flamegraph::color::{BackgroundColor, Color, PaletteMap};
use inferno::flamegraph::{self, Direction, Options, TextTruncateDirection};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

/// Sleeps, and then looks at the threads before it takes the GIL again, which would stop them.
#[pyfunction]
pub(crate) fn thread_states_after(py: Python<'_>, seconds: f64, threads: Vec<u32>) -> Vec<u8> {
    // The GIL is in CPython's static data, and every lock of an app's is on the heap or a stack.
    let cpython = pyo3::ffi::Py_IsInitialized as *const () as usize;
    py.detach(|| {
        std::thread::sleep(Duration::try_from_secs_f64(seconds).unwrap_or_default());
        threads.iter().map(|thread| thread_activity(*thread, cpython) as u8).collect()
    })
}

#[pyfunction]
pub(crate) fn draw_flame_graph(
    folded: Vec<String>,
    colours: Vec<(String, (u8, u8, u8))>,
) -> PyResult<String> {
    let mut palette = PaletteMap::default();
    for (name, (r, g, b)) in colours {
        palette.insert(name, Color { r, g, b });
    }
    let mut options = Options::default();
    options.palette_map = Some(&mut palette);
    options.bgcolors = Some(BackgroundColor::Flat(Color { r: 255, g: 255, b: 255 }));
    options.direction = Direction::Inverted;
    options.text_truncate_direction = TextTruncateDirection::Right;
    (options.title, options.name_type, options.count_name) = (" ".into(), "".into(), "ms".into());
    (options.frame_height, options.min_width) = (19, 0.05);
    let mut svg = Vec::new();
    flamegraph::from_lines(&mut options, folded.iter().map(String::as_str), &mut svg)?;
    String::from_utf8(svg).map_err(|error| PyValueError::new_err(error.to_string()))
}
