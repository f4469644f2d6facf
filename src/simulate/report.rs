//! The measures, for one log and summed over many. Savings and rates are fractions, costs dollars.

use serde::Serialize;

use super::{Charge, Priced, Simulation};

#[derive(Clone, Copy, Default, Serialize)]
pub(crate) struct Totals {
    pub requests: usize,
    pub recorded_cost: Option<f64>,
    pub baseline_cost: Option<f64>,
    pub cost: Option<f64>,
    /// With the misses charged.
    pub net_cost: Option<f64>,
    pub gross_saving: Option<f64>,
    pub net_saving: Option<f64>,
    pub misses: usize,
    pub miss_rate: f64,
    pub rounds: usize,
    pub cache_read_tokens: u64,
    pub cache_write_tokens: u64,
    pub peak_prompt_tokens: u64,
}

#[derive(Serialize)]
pub(crate) struct Session {
    pub file: String,
    #[serde(flatten)]
    pub totals: Totals,
    pub notes: Vec<String>,
}

/// One policy over all the logs.
#[derive(Serialize)]
pub(crate) struct Comparison {
    pub policy: String,
    #[serde(flatten)]
    pub totals: Totals,
    /// The file with the least net saving.
    pub worst_log: Option<String>,
    pub worst_net_saving: Option<f64>,
    pub sessions: Vec<Session>,
}

/// The sum of the costs that are known, if any is.
fn sum(costs: impl IntoIterator<Item = Option<f64>>) -> Option<f64> {
    costs.into_iter().flatten().reduce(|sum, cost| sum + cost)
}

impl Totals {
    fn with_rates(self) -> Self {
        let saving = |cost: Option<f64>| Some(1.0 - cost? / self.baseline_cost.filter(|baseline| *baseline > 0.0)?);
        let miss_rate = self.misses as f64 / self.requests.max(1) as f64;
        Self { gross_saving: saving(self.cost), net_saving: saving(self.net_cost), miss_rate, ..self }
    }

    fn plus(self, other: Self) -> Self {
        Self {
            requests: self.requests + other.requests,
            recorded_cost: sum([self.recorded_cost, other.recorded_cost]),
            baseline_cost: sum([self.baseline_cost, other.baseline_cost]),
            cost: sum([self.cost, other.cost]),
            net_cost: sum([self.net_cost, other.net_cost]),
            misses: self.misses + other.misses,
            rounds: self.rounds + other.rounds,
            cache_read_tokens: self.cache_read_tokens.saturating_add(other.cache_read_tokens),
            cache_write_tokens: self.cache_write_tokens.saturating_add(other.cache_write_tokens),
            peak_prompt_tokens: self.peak_prompt_tokens.max(other.peak_prompt_tokens),
            ..self
        }
    }
}

impl Simulation<'_> {
    /// The log with no pruning, in the shape of a policy's result.
    pub fn unpruned(&self) -> Priced {
        Priced { gross: self.baseline.clone(), net: self.baseline.clone(), rounds: Vec::new(), misses: Vec::new() }
    }

    pub fn session(&self, file: &str, priced: &Priced) -> Session {
        let cost = |charges: &[Charge]| sum(charges.iter().map(|charge| charge.cost));
        let tokens = |of: fn(&Charge) -> f64| priced.gross.iter().map(of).sum::<f64>().round() as u64;
        let totals = Totals {
            requests: priced.gross.len(),
            recorded_cost: self.recorded_cost(),
            baseline_cost: cost(&self.baseline),
            cost: cost(&priced.gross),
            net_cost: cost(&priced.net),
            misses: priced.misses.len(),
            rounds: priced.rounds.len(),
            cache_read_tokens: tokens(|charge| charge.read),
            cache_write_tokens: tokens(|charge| charge.written),
            peak_prompt_tokens: priced.gross.iter().map(|charge| charge.prompt.round() as u64).max().unwrap_or(0),
            ..Totals::default()
        };
        Session { file: file.to_owned(), totals: totals.with_rates(), notes: self.notes() }
    }
}

impl Comparison {
    pub fn new(policy: &str, sessions: Vec<Session>) -> Self {
        let totals = sessions.iter().fold(Totals::default(), |sum, session| sum.plus(session.totals)).with_rates();
        let priced = sessions.iter().filter_map(|session| Some((session.file.clone(), session.totals.net_saving?)));
        let (worst_log, worst_net_saving) = priced.min_by(|left, right| left.1.total_cmp(&right.1)).unzip();
        Self { policy: policy.to_owned(), totals, worst_log, worst_net_saving, sessions }
    }

    /// How far the baseline is from the recorded cost, for the median log.
    pub fn median_error(&self) -> Option<f64> {
        let error =
            |session: &Session| Some((session.totals.baseline_cost? / session.totals.recorded_cost? - 1.0).abs());
        let mut errors: Vec<f64> = self.sessions.iter().filter_map(error).collect();
        errors.sort_by(f64::total_cmp);
        errors.get(errors.len() / 2).copied()
    }
}
