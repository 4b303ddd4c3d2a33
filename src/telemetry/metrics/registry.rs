//! Registers series with Prometheus's exporter, each with its help text, and renders them.

use metrics::{Counter, Gauge, Histogram, Key, Label, Level, Metadata, Recorder};
use metrics_exporter_prometheus::formatting::{write_help_line, write_type_line};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle, PrometheusRecorder};

/// Upper bounds of the histograms' buckets, in seconds.
const BUCKETS: [f64; 14] = [0.001, 0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 8.0, 30.0, 120.0];
const METADATA: Metadata = Metadata::new(module_path!(), Level::INFO, None);

pub type Labels<'a> = [(&'static str, &'a str)];

/// A metric's name and help text.
#[derive(Clone, Copy)]
pub struct Metric(pub &'static str, pub &'static str);

pub struct Registry {
    recorder: PrometheusRecorder,
    /// The help of the gauges that have no series, which the exporter would leave out.
    empty_gauges: String,
}

impl Default for Registry {
    fn default() -> Self {
        let builder = PrometheusBuilder::new().set_buckets(&BUCKETS).expect("there are buckets");
        Self { recorder: builder.build_recorder(), empty_gauges: String::new() }
    }
}

impl Registry {
    pub fn counter(&self, Metric(name, help): Metric, labels: &Labels) -> Counter {
        self.recorder.describe_counter(name.into(), None, help.into());
        self.recorder.register_counter(&key(name, labels), &METADATA)
    }

    /// A counter for each value of one further label, in the order of the values.
    pub fn counters(&self, metric: Metric, labels: &Labels, label: &'static str, values: &[&str]) -> Vec<Counter> {
        values.iter().map(|value| self.counter(metric, &[labels, &[(label, value)]].concat())).collect()
    }

    pub fn histogram(&self, Metric(name, help): Metric, labels: &Labels) -> Histogram {
        self.recorder.describe_histogram(name.into(), None, help.into());
        self.recorder.register_histogram(&key(name, labels), &METADATA)
    }

    /// A gauge that its owner keeps up to date.
    pub fn lasting_gauge(&self, Metric(name, help): Metric, labels: &Labels) -> Gauge {
        self.recorder.describe_gauge(name.into(), None, help.into());
        self.recorder.register_gauge(&key(name, labels), &METADATA)
    }

    /// Sets a gauge that has no labels.
    pub fn gauge(&mut self, metric: Metric, value: impl Into<f64>) {
        self.gauges(metric, [([], value.into())]);
    }

    /// Sets all the series of a gauge.
    pub fn gauges<'a>(&mut self, metric: Metric, series: impl IntoIterator<Item = (impl AsRef<Labels<'a>>, f64)>) {
        let Metric(name, help) = metric;
        let mut series = series.into_iter().peekable();
        if series.peek().is_none() {
            write_help_line(&mut self.empty_gauges, name, None, None, help);
            write_type_line(&mut self.empty_gauges, name, None, None, "gauge");
        }
        for (labels, value) in series {
            self.lasting_gauge(metric, labels.as_ref()).set(value);
        }
    }

    pub fn handle(&self) -> PrometheusHandle {
        self.recorder.handle()
    }

    pub fn render(&self) -> String {
        self.handle().render() + &self.empty_gauges
    }
}

fn key(name: &'static str, labels: &Labels) -> Key {
    Key::from_parts(name, Vec::from_iter(labels.iter().map(|&(name, value)| Label::new(name, value.to_owned()))))
}
