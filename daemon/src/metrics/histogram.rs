/// Unlike the Prometheus client's, it has no lock of its own and takes a whole batch in one call.
#[derive(Clone, Debug)]
pub struct Histogram {
    /// Each upper bound, with what lies between the one before and it.
    pub(super) buckets: Vec<(f64, u64)>,
    pub(super) sum: f64,
}

impl Histogram {
    /// The bounds must rise.
    pub fn new(bounds: &[f64]) -> Self {
        Self { buckets: bounds.iter().chain([&f64::INFINITY]).map(|&bound| (bound, 0)).collect(), sum: 0.0 }
    }

    pub fn observe(&mut self, value: f64, times: u64) {
        if let Some((_, count)) = self.buckets.iter_mut().find(|(bound, _)| value <= *bound) {
            *count += times;
            self.sum += value * times as f64;
        }
    }

    pub(super) fn count(&self) -> u64 {
        self.buckets.iter().map(|(_, count)| count).sum()
    }
}

impl Default for Histogram {
    /// For waits of 100 µs to 10 s, in seconds.
    fn default() -> Self {
        Self::new(&[
            0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0,
        ])
    }
}
