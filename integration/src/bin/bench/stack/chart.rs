//! A line chart, as SVG.

use quick_xml::escape::escape;

const WIDTH: f64 = 560.0;
const HEIGHT: f64 = 300.0;
const TICKS: usize = 5;
/// They stay apart for the colour-blind.
const COLOURS: [&str; 3] = ["#0072b2", "#e69f00", "#cc79a7"];

pub(super) struct Series {
    pub name: String,
    pub points: Vec<(usize, usize)>,
}

/// The end of an axis whose ticks are round numbers.
fn axis_end(values: impl Iterator<Item = usize>) -> usize {
    let step = values.max().unwrap_or(1).div_ceil(TICKS).max(1);
    step.next_multiple_of(10usize.pow(step.ilog10())) * TICKS
}

fn text(x: f64, y: f64, anchor: &str, words: impl ToString) -> String {
    format!(r#"<text x="{x:.0}" y="{y:.0}" text-anchor="{anchor}">{}</text>"#, escape(words.to_string()))
}

pub(super) fn line_chart(across: &str, upward: &str, all_series: &[Series]) -> String {
    let points = || all_series.iter().flat_map(|series| &series.points);
    let (x_end, y_end) = (axis_end(points().map(|point| point.0)), axis_end(points().map(|point| point.1)));
    let x = |value: usize| 60.0 + WIDTH * value as f64 / x_end as f64;
    let y = |value: usize| 40.0 + HEIGHT * (1.0 - value as f64 / y_end as f64);
    let mut parts = vec![
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 650 390" font-family="sans-serif" font-size="13">"#
            .to_owned(),
        r#"<rect width="650" height="390" fill="white"/>"#.to_owned(),
        text(x(x_end / 2), y(0) + 40.0, "middle", across),
        text(15.0, 22.0, "start", upward),
    ];
    for (across, upward) in (0..=TICKS).map(|tick| (x_end * tick / TICKS, y_end * tick / TICKS)) {
        parts.push(format!(r##"<path d="M{} {:.0}h{WIDTH}" stroke="#ddd"/>"##, x(0), y(upward)));
        parts
            .extend([text(x(0) - 8.0, y(upward) + 4.0, "end", upward), text(x(across), y(0) + 18.0, "middle", across)]);
    }
    for (place, (series, colour)) in all_series.iter().zip(COLOURS).enumerate() {
        let line: Vec<_> = series.points.iter().map(|point| format!("{:.1} {:.1}", x(point.0), y(point.1))).collect();
        let legend = y(y_end) + 16.0 + 18.0 * (all_series.len() - 1 - place) as f64;
        parts.push(format!(
            r#"<path d="M{}M75 {legend}h20" fill="none" stroke="{colour}" stroke-width="2.5"/>"#,
            line.join("L")
        ));
        parts.push(text(102.0, legend + 4.0, "start", &series.name));
    }
    parts.join("\n") + "\n</svg>\n"
}
