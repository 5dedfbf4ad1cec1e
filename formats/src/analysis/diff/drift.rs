//! What the items of two recordings say of the machine: how much slower it was in one, and how steady.

use super::change::Change;
use super::item::Kind;

/// A smaller item says nothing of the machine's speed.
const MIN_REFERENCE_NS: f64 = 40e6;
/// By how many times the scatter of one, two or more items that of another may exceed it. It is about Student's t.
const SCATTER_FACTORS: [f64; 4] = [60.0, 14.0, 6.0, 4.0];

/// The ratios of CPU time, after over before, of one kind's items.
pub(super) struct Ratios {
    /// In order, each with its weight.
    ratios: Vec<(f64, f64)>,
}

impl Ratios {
    /// `None` unless the kind's larger items have a good part of the job's `cpu_ns`.
    pub fn of(changes: &[Change], kind: Kind, cpu_ns: f64) -> Option<Self> {
        let (mut ratios, mut covered) = (Vec::new(), 0.0);
        for change in changes.iter().filter(|change| change.kind == kind) {
            let [before, after] = change.amounts().map(|amount| amount.own_cpu);
            if before.min(after) >= MIN_REFERENCE_NS {
                // Plain weights would let the largest item, which may be the one that changed, outvote all others.
                ratios.push((after / before, before.min(after).sqrt()));
                covered += before;
            }
        }
        ratios.sort_by(|a, b| a.0.total_cmp(&b.0));
        (covered > cpu_ns / 3.0).then_some(Self { ratios })
    }

    pub fn len(&self) -> usize {
        self.ratios.len()
    }

    pub fn quantile(&self, share: f64) -> f64 {
        let mut rest = share * self.ratios.iter().map(|(_, weight)| weight).sum::<f64>();
        for &(ratio, weight) in &self.ratios {
            rest -= weight;
            if rest <= 0.0 {
                return ratio;
            }
        }
        1.0
    }

    /// The ratio nearest to 1 within the middle half.
    pub fn least_drift(&self) -> f64 {
        1.0_f64.clamp(self.quantile(0.25), self.quantile(0.75))
    }

    /// The share by which an unchanged item may differ, going by all but the item that differs most.
    pub fn scatter(&self) -> Option<f64> {
        let mut squares = Vec::from_iter(self.ratios.iter().map(|(ratio, _)| ratio.ln().powi(2)));
        squares.sort_by(f64::total_cmp);
        squares.pop();
        let factor = SCATTER_FACTORS[squares.len().checked_sub(1)?.min(SCATTER_FACTORS.len() - 1)];
        Some(factor * (squares.iter().sum::<f64>() / squares.len() as f64).sqrt())
    }
}
