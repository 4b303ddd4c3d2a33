//! The text that Prometheus scrapes.

use std::fmt::Display;

use metrics::{Key, Label};
use metrics_exporter_prometheus::LabelSet;
use metrics_exporter_prometheus::formatting::{write_help_line, write_metric_line, write_type_line};

use super::instrument::Histogram;

type Labels<'a> = [(&'static str, &'a str)];

/// A page of metrics. Samples belong to the metric that was begun last.
#[derive(Default)]
pub struct Exposition {
    text: String,
    name: &'static str,
}

impl Exposition {
    pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

    pub fn counter(&mut self, name: &'static str, help: &str) -> &mut Self {
        self.begin("counter", name, help)
    }

    pub fn gauge(&mut self, name: &'static str, help: &str) -> &mut Self {
        self.begin("gauge", name, help)
    }

    pub fn sample(&mut self, labels: &Labels, value: impl Display) {
        self.line(None, &label_set(labels), None, value);
    }

    pub fn finish(self) -> String {
        self.text
    }

    pub(super) fn histogram(&mut self, name: &'static str, help: &str) {
        self.begin("histogram", name, help);
    }

    pub(super) fn distribution(&mut self, labels: &Labels, histogram: &Histogram) {
        let labels = label_set(labels);
        let mut count = 0;
        for (bound, so_far) in histogram.cumulative() {
            let bound = if bound.is_finite() { bound.to_string() } else { "+Inf".into() };
            self.line(Some("bucket"), &labels, Some(bound), so_far);
            count = so_far;
        }
        self.line(Some("sum"), &labels, None, histogram.sum().as_secs_f64());
        self.line(Some("count"), &labels, None, count);
    }

    fn begin(&mut self, kind: &str, name: &'static str, help: &str) -> &mut Self {
        write_help_line(&mut self.text, name, None, None, help);
        write_type_line(&mut self.text, name, None, None, kind);
        self.name = name;
        self
    }

    fn line(&mut self, suffix: Option<&'static str>, labels: &LabelSet, bound: Option<String>, value: impl Display) {
        write_metric_line(&mut self.text, self.name, suffix, labels, bound.map(|bound| ("le", bound)), value, None);
    }
}

fn label_set(labels: &Labels) -> LabelSet {
    let labels: Vec<_> = labels.iter().map(|&(name, value)| Label::new(name, value.to_owned())).collect();
    LabelSet::from_key_and_global(&Key::from_parts("", labels), &Default::default())
}
