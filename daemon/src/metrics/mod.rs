//! Writes a page of metrics from values that are read at the time of the scrape.

mod histogram;
pub(crate) mod process;

use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

pub use self::histogram::Histogram;

/// Stands for every name that has no series of its own. No topic or group can have it.
pub const OTHER: &str = "(other)";

/// The OpenMetrics text of what `write` puts on a page, with `labels` on every series.
pub fn render<F>(labels: &[(&'static str, &str)], write: F) -> String
where
    F: Fn(&mut Page<'_>) -> fmt::Result + Send + Sync + 'static,
{
    let mut registry =
        Registry::with_labels(labels.iter().map(|&(name, value)| (name.into(), value.to_owned().into())));
    registry.register_collector(Box::new(Writer(write)));
    let mut page = String::new();
    text::encode(&mut page, &registry).expect("a string takes any text");
    page
}

struct Writer<F>(F);

impl<F> fmt::Debug for Writer<F> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Writer")
    }
}

impl<F: Fn(&mut Page<'_>) -> fmt::Result + Send + Sync + 'static> Collector for Writer<F> {
    fn encode(&self, encoder: DescriptorEncoder<'_>) -> fmt::Result {
        self.0(&mut Page(encoder))
    }
}

pub type Labels<'a, const N: usize> = [(&'static str, &'a str); N];

/// How one limit of a server stands.
pub struct Usage {
    pub name: &'static str,
    pub used: usize,
    pub limit: usize,
    pub refusals: u64,
}

/// Each name may be written once. A counter's name is given without `_total`.
pub struct Page<'a>(DescriptorEncoder<'a>);

impl Page<'_> {
    pub fn gauge(&mut self, name: &str, help: &str, value: impl Number) -> fmt::Result {
        self.0.encode_descriptor(name, help, None, MetricType::Gauge)?.encode_gauge(&value.to_f64())
    }

    pub fn gauges<'a, const N: usize>(
        &mut self,
        name: &str,
        help: &str,
        series: impl IntoIterator<Item = (Labels<'a, N>, impl Number)>,
    ) -> fmt::Result {
        let mut family = self.0.encode_descriptor(name, help, None, MetricType::Gauge)?;
        series.into_iter().try_for_each(|(labels, value)| family.encode_family(&labels)?.encode_gauge(&value.to_f64()))
    }

    pub fn counter(&mut self, name: &str, help: &str, value: impl Number) -> fmt::Result {
        let mut series = self.0.encode_descriptor(name, help, None, MetricType::Counter)?;
        series.encode_counter::<NoLabelSet, _, f64>(&value.to_f64(), None)
    }

    pub fn counters<'a, const N: usize>(
        &mut self,
        name: &str,
        help: &str,
        series: impl IntoIterator<Item = (Labels<'a, N>, u64)>,
    ) -> fmt::Result {
        let mut family = self.0.encode_descriptor(name, help, None, MetricType::Counter)?;
        series.into_iter().try_for_each(|(labels, value)| {
            family.encode_family(&labels)?.encode_counter::<NoLabelSet, _, f64>(&value, None)
        })
    }

    pub fn histogram(&mut self, name: &str, help: &str, histogram: &Histogram) -> fmt::Result {
        let mut series = self.0.encode_descriptor(name, help, None, MetricType::Histogram)?;
        series.encode_histogram::<NoLabelSet>(histogram.sum, histogram.count(), &histogram.buckets, None)
    }

    pub fn limits(&mut self, limits: &[Usage]) -> fmt::Result {
        let each = |pick: fn(&Usage) -> u64| limits.iter().map(move |usage| ([("limit", usage.name)], pick(usage)));
        self.gauges("gantry_limit", "What all clients together may make this server hold", each(|it| it.limit as u64))?;
        self.gauges("gantry_limit_usage", "What they hold of it", each(|it| it.used as u64))?;
        self.counters("gantry_limit_refusals", "Requests and connections that it has refused", each(|it| it.refusals))
    }

    /// `expires` is in seconds since 1970.
    pub fn certificate(&mut self, expires: i64, renewal_is_bad: bool) -> fmt::Result {
        self.gauge("gantry_certificate_expiry_timestamp_seconds", "When the TLS certificate in use expires", expires)?;
        self.gauge("gantry_certificate_renewal_bad", "1 while the TLS files hold an unusable pair", renewal_is_bad)
    }
}

/// What a sample can be made of.
pub trait Number {
    fn to_f64(self) -> f64;
}

macro_rules! numbers {
    ($($type:ty),*) => {$(
        impl Number for $type {
            fn to_f64(self) -> f64 {
                self as f64
            }
        }
    )*};
}

numbers!(u8, u32, u64, usize, i64, f64);

impl Number for bool {
    fn to_f64(self) -> f64 {
        self.into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_stays_inside_its_label() {
        let page =
            render(&[("cluster", "a\"b")], |page| page.counters("sent", "Sent", [([("topic", "\\\n\"} 9")], 1)]));
        let samples: Vec<_> = page.lines().filter(|line| !line.starts_with('#')).collect();
        assert_eq!(samples, [r#"sent_total{cluster="a\"b",topic="\\\n\"} 9"} 1"#]);
    }

    #[test]
    fn a_histogram_counts_each_of_a_batch_and_a_bound_belongs_to_its_bucket() {
        let mut histogram = Histogram::new(&[1.0, 2.0]);
        [(1.0, 3), (1.5, 2), (9.0, 1)].into_iter().for_each(|(value, times)| histogram.observe(value, times));
        let page = render(&[], move |page| page.histogram("took", "Took", &histogram));
        let values: Vec<_> = page.lines().filter_map(|line| line.strip_prefix("took_")).collect();
        let buckets = [r#"bucket{le="1.0"} 3"#, r#"bucket{le="2.0"} 5"#, r#"bucket{le="+Inf"} 6"#];
        assert_eq!(values, [&["sum 15.0", "count 6"][..], &buckets].concat());
    }
}
