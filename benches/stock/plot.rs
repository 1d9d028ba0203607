//! Memory and CPU against the number of pods.

use std::path::Path;

use plotters::prelude::*;

use crate::stage::Build;
use crate::usage::Usage;

/// A manager's usage at growing numbers of pods.
pub type Curve = Vec<(u32, Usage)>;

type Panel = (&'static str, fn(&Usage) -> f64);

const PANELS: [Panel; 2] =
    [("resident memory (MiB)", |it| it.memory), ("CPU since the start (s)", |it| it.cpu)];
const COLOURS: [RGBColor; 2] = [RGBColor(110, 110, 110), RGBColor(0, 90, 200)];

pub fn draw(path: &Path, curves: &[(Build, Curve)]) {
    let page = SVGBackend::new(path, (960, 360)).into_drawing_area();
    page.fill(&WHITE).unwrap();
    let points = || curves.iter().flat_map(|(_, curve)| curve);
    for (area, (title, figure)) in page.split_evenly((1, 2)).iter().zip(PANELS) {
        let right = points().map(|(pods, _)| *pods).max().unwrap();
        let top = points().map(|(_, usage)| figure(usage)).fold(0., f64::max) * 1.05;
        let mut chart = ChartBuilder::on(area);
        chart.caption(title, ("sans-serif", 20)).margin(20).x_label_area_size(40).y_label_area_size(40);
        let mut chart = chart.build_cartesian_2d(0..right, 0.0..top).unwrap();
        chart.configure_mesh().light_line_style(TRANSPARENT).x_labels(6).x_desc("pods").draw().unwrap();
        for (build, curve) in curves {
            let pen = COLOURS[*build as usize].stroke_width(2);
            let line = LineSeries::new(curve.iter().map(|(pods, usage)| (*pods, figure(usage))), pen);
            let line = chart.draw_series(line).unwrap().label(format!("{build:?}"));
            line.legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], pen));
        }
        chart.configure_series_labels().position(SeriesLabelPosition::UpperLeft).draw().unwrap();
    }
    page.present().unwrap();
}
