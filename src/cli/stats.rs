//! `secateur stats`

use std::collections::BTreeMap;

use serde::Serialize;

use super::arguments;
use super::output::{self, Failure, Status, dollars, percent};
use super::serve::StoreArgument;
use crate::base::time::{self, Milliseconds};
use crate::base::wording::{abbreviated, counted, grouped};
use crate::proxy::{self, AccountEntry, AccountSums};

/// The terminal shows so many days and conversations, and JSON all.
const LISTED: usize = 10;

/// Show what the proxy has saved, or lost
///
/// Compares the input's cost, from the usage that the provider reported, with an estimate of the
/// same requests unpruned. Every rewrite of the cache is in it, and every call that only fetched a
/// pruned result again.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  secateur stats --since 7d")]
pub(super) struct Stats {
    #[command(flatten)]
    store: StoreArgument,
    /// Count only the requests from this time on, as in 7d or 2026-06-01
    #[arg(long, value_name = "AGO|DATE", value_parser = arguments::since)]
    since: Option<Milliseconds>,
    /// Show the shadow runs, which are otherwise shown only if there are no others
    #[arg(long)]
    shadow: bool,
    /// Report as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Default)]
struct Totals {
    all: AccountSums,
    days: BTreeMap<String, AccountSums>,
    models: BTreeMap<String, AccountSums>,
    conversations: BTreeMap<String, AccountSums>,
}

/// What pruning saved on a group of requests, in the shape that `--json` prints.
#[derive(Serialize)]
pub(super) struct Savings<'b> {
    #[serde(flatten)]
    name: BTreeMap<&'static str, &'b str>,
    #[serde(flatten)]
    sums: AccountSums,
    saved: f64,
    saving: Option<f64>,
}

impl Savings<'_> {
    pub fn of(sums: AccountSums) -> Self {
        let saved = sums.baseline_cost - sums.cost;
        Self {
            name: BTreeMap::new(),
            sums,
            saved,
            saving: (sums.baseline_cost > 0.0).then(|| saved / sums.baseline_cost),
        }
    }

    /// One line on some requests, with which of its figures are estimates.
    pub fn sentence(&self, shadow: bool) -> String {
        let (sums, requests) = (self.sums, counted(self.sums.requests as usize, "request"));
        let [cost, baseline, difference] =
            [sums.cost, sums.baseline_cost, self.saved.abs()].map(|amount| dollars(Some(amount)));
        let share = percent(self.saving.map(f64::abs));
        let (sent, other) = if shadow { (baseline, cost) } else { (cost, baseline) };
        let verb = match (shadow, self.saved < 0.0) {
            (false, false) => "saved",
            (false, true) => "lost",
            (true, false) => "pruning would have saved",
            (true, true) => "pruning would have lost",
        };
        let left_out = [(sums.unmeasured_requests, "usage"), (sums.unpriced_requests, "a price")];
        let left_out =
            left_out.iter().filter(|(count, _)| *count > 0).map(|(count, want)| format!("; {count} without {want}"));
        let mut left_out: String = left_out.collect();
        if sums.repeated_calls > 0 {
            left_out += &format!("; {} charged to pruning", counted(sums.repeated_calls as usize, "repeated call"));
        }
        if sums.unmeasured_requests == sums.requests {
            format!(
                "{requests}, {} with edits; no reply reported its usage, so the cost is not known",
                sums.edited_requests
            )
        } else if self.saving.is_none() {
            let [with, without] = [sums.tokens, sums.baseline_tokens].map(|tokens| abbreviated(tokens as f64));
            format!(
                "{requests}: about {with} input tokens with pruning and {without} without{left_out}; --models can give one"
            )
        } else if sums.edited_requests == 0 {
            format!("nothing was pruned in {requests}, whose input cost {sent}{left_out}")
        } else {
            let otherwise = if shadow { "with pruning" } else { "without pruning" };
            format!(
                "{verb} about {difference} ({share}) on {requests}: input cost {sent} as measured, an estimated {other} {otherwise}{left_out}"
            )
        }
    }
}

impl Totals {
    fn add(&mut self, entry: AccountEntry) {
        let day = time::describe_moment(entry.time).chars().take(10).collect();
        let or_unnamed = |name: Option<String>| name.unwrap_or_else(|| "(unnamed)".to_owned());
        self.all += entry.sums;
        *self.days.entry(day).or_default() += entry.sums;
        *self.models.entry(or_unnamed(entry.model)).or_default() += entry.sums;
        *self.conversations.entry(or_unnamed(entry.conversation)).or_default() += entry.sums;
    }

    /// Days newest first, and the others costliest first.
    fn groups(&self) -> [(&'static str, Vec<Savings<'_>>); 3] {
        [("day", &self.days), ("model", &self.models), ("conversation", &self.conversations)].map(|(kind, group)| {
            let balances = group
                .iter()
                .rev()
                .map(|(name, sums)| Savings { name: [(kind, name.as_str())].into(), ..Savings::of(*sums) });
            let mut balances: Vec<_> = balances.collect();
            if kind != "day" {
                balances.sort_by(|left, right| right.sums.cost.total_cmp(&left.sums.cost));
            }
            (kind, balances)
        })
    }

    fn lines(&self, shadow: bool) -> Vec<String> {
        let mut lines = vec![Savings::of(self.all).sentence(shadow)];
        let costs = if shadow {
            [">pruned (estimated)", ">unpruned (measured)"]
        } else {
            [">pruned (measured)", ">unpruned (estimated)"]
        };
        for (kind, balances) in self.groups() {
            let row = |savings: &Savings<'_>| {
                let amount = |amount: f64| savings.saving.map_or("-".to_owned(), |_| dollars(Some(amount)));
                let saved =
                    format!("{}{}", if savings.saved < 0.0 { "lost " } else { "" }, amount(savings.saved.abs()));
                let (name, sums) = (savings.name[kind].to_owned(), savings.sums);
                let [requests, repeats] = [sums.requests, sums.repeated_calls].map(|count| grouped(count as f64));
                vec![
                    name,
                    requests,
                    amount(sums.cost),
                    amount(sums.baseline_cost),
                    saved,
                    percent(savings.saving),
                    repeats,
                ]
            };
            lines.push(String::new());
            let headings = [kind, ">requests", costs[0], costs[1], ">saved", ">saving", ">repeated calls"];
            lines.extend(output::table(&headings, balances.iter().take(LISTED).map(row)));
            lines.extend(
                (balances.len() > LISTED).then(|| format!("... and {} more; --json has all", balances.len() - LISTED)),
            );
        }
        lines.push("\nInput only, at list prices; a subscription bills otherwise. Days are in UTC.".to_owned());
        lines
    }
}

impl Stats {
    pub fn run(self) -> Result<Status, Failure> {
        let [mut real, mut shadow] = <[Totals; 2]>::default();
        let add = |entry: AccountEntry| if entry.shadow { shadow.add(entry) } else { real.add(entry) };
        let unreadable = proxy::read_accounts(self.store.store.as_deref(), self.since.unwrap_or(0), add)?;
        if unreadable > 0 {
            let requests = counted(unreadable, "request");
            output::note(&format!("left out: {requests} whose account is damaged, or from a newer release"));
        }
        let is_shadow = self.shadow || (real.all.requests == 0 && shadow.all.requests > 0);
        if !is_shadow && shadow.all.requests > 0 {
            output::note(&format!(
                "--shadow shows {} of shadow runs",
                counted(shadow.all.requests as usize, "more request")
            ));
        }
        let totals = if is_shadow { shadow } else { real };
        if self.json {
            let mut report = serde_json::json!(Savings::of(totals.all));
            report["unreadable_requests"] = unreadable.into();
            report["shadow"] = is_shadow.into();
            report["measured"] = if is_shadow { "baseline_cost" } else { "cost" }.into();
            report["estimated"] = if is_shadow { "cost" } else { "baseline_cost" }.into();
            totals
                .groups()
                .into_iter()
                .for_each(|(kind, balances)| report[format!("{kind}s")] = serde_json::json!(balances));
            output::print_json(&report)?;
        } else if totals.all.requests == 0 {
            let (kind, period) = (if is_shadow { "shadow " } else { "" }, self.since.map(time::describe_moment));
            output::print(&format!(
                "no {kind}requests{}\n",
                period.map_or(String::new(), |start| format!(" since {start}"))
            ))?;
        } else {
            output::print_lines(&totals.lines(is_shadow))?;
        }
        Ok(Status::Done)
    }
}
