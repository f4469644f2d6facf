//! `secateur tune`

use std::path::PathBuf;

use serde::Serialize;

use super::arguments::{InputArguments, Settings};
use super::logs;
use super::output::{self, Failure, Status, dollars, percent};
use crate::base::limits;
use crate::base::wording::{counted, printable};
use crate::language::{built_in, quote};
use crate::prune::Policy;
use crate::replay::simulate::{Measures, Simulation};
use crate::replay::tuning::{Halves, HeldOut, Verdict, Warning};

/// Search a policy's parameters on half of your logs, and report on the other half
///
/// Prints the best policy, with the report as its comments. The logs are parted by project, since
/// sessions of one project are alike. If no values keep under the ceiling, or the choice does not
/// hold on the other half, it changes none and the exit status is 1.
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  secateur tune ~/.claude/projects --vary keep_steps=10,20,40 --vary patience=3,5,8 > tuned.prune"
)]
pub(super) struct Tune {
    /// Logs, or folders of them
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// A parameter and the values to try; with several, every combination is tried
    #[arg(long, value_name = "NAME=A,B,C", required = true, value_parser = variation)]
    vary: Vec<Variation>,
    /// The most misses to accept, as a share of requests
    #[arg(long, value_name = "PERCENT", default_value = "1.25%", value_parser = share)]
    max_misses: f64,
    /// Report as JSON
    #[arg(long)]
    json: bool,
    /// A built-in policy or a .prune file
    #[arg(short, long, value_name = "NAME|FILE", default_value = "thrifty", help_heading = "Policy")]
    policy: String,
    #[command(flatten)]
    settings: Settings,
    #[command(flatten)]
    input: InputArguments,
    #[command(flatten)]
    pauses: logs::Pauses,
}

#[derive(Clone)]
struct Variation {
    name: String,
    values: Vec<String>,
}

#[derive(Serialize)]
struct Candidate {
    /// The `set` statements that tell this candidate from the policy as it is.
    settings: Vec<String>,
    choosing: Measures,
}

#[derive(Serialize)]
struct Report {
    /// The first candidate is the policy as it is.
    candidates: Vec<Candidate>,
    chosen: usize,
    held_out: HeldOut,
    parted_by: &'static str,
    warning: Option<String>,
    policy: String,
}

impl Tune {
    pub fn run(self) -> Result<Status, Failure> {
        let (policies, options) = (self.candidates()?, self.input.options()?);
        let files = crate::logs::find(&self.paths);
        let results = logs::each(&files, &options, self.pauses, |file, log| {
            let (file, simulation) = (file.path.to_string_lossy(), Simulation::new(&log));
            let session = |policy| {
                simulation.under(policy, |simulation, guarded| simulation.session(&file, &simulation.price(guarded)))
            };
            policies.iter().map(session).collect::<Vec<_>>()
        })?;
        let by_log: Vec<&[_]> = results.read.iter().map(|(_, sessions)| &sessions[..]).collect();
        by_log.iter().for_each(|sessions| super::simulate::report_notes(&sessions[..1]));
        let Some(halves) = Halves::of(&by_log) else {
            return Err(Failure::usage(
                "too little to check a choice on: tuning takes two logs with a price at the least, and none that is four fifths of the cost",
            ));
        };

        let report = self.report(&policies, &halves)?;
        if self.json {
            output::print_json(&report)?;
        } else {
            output::print(&report.policy)?;
        }
        report.warning.iter().for_each(|warning| output::note(warning));
        Ok(results.report_unreadable().max(Status::findings_if(report.warning.is_some())))
    }

    /// The policy as it is, and then with each combination of values.
    fn candidates(&self) -> Result<Vec<Policy>, Failure> {
        let mut combinations = vec![self.settings.set.clone()];
        for (index, Variation { name, values }) in self.vary.iter().enumerate() {
            if self.vary[..index].iter().any(|earlier| earlier.name == *name) {
                return Err(Failure::usage(format!("--vary names {name} twice; give all its values at once")));
            } else if combinations.len() * values.len() > limits::TUNING_CANDIDATES {
                return Err(Failure::usage(format!(
                    "these values make more than the limit of {} combinations",
                    limits::TUNING_CANDIDATES
                )));
            }
            let with_each = |set: &Vec<_>| {
                values.iter().map(|value| [&set[..], &[(name.clone(), value.clone())]].concat()).collect::<Vec<_>>()
            };
            combinations = combinations.iter().flat_map(with_each).collect();
        }
        let all = [self.settings.set.clone()].into_iter().chain(combinations);
        all.map(|set| Settings { set, ..self.settings.clone() }.compile(&self.policy)).collect()
    }

    fn report(&self, policies: &[Policy], halves: &Halves<'_>) -> Result<Report, Failure> {
        let Verdict { choosing, chosen, held_out, recommended, warning } =
            Verdict::of(halves, policies.len(), self.max_misses);
        let candidate = |(policy, choosing)| Candidate { settings: differences(policy, &policies[0]), choosing };
        let candidates: Vec<Candidate> = policies.iter().zip(choosing).map(candidate).collect();
        let ceiling = miss_rate(self.max_misses);
        let warning = warning.map(|warning| describe(warning, &ceiling));
        let mut report =
            Report { candidates, chosen, held_out, parted_by: halves.parted_by, warning, policy: String::new() };
        let statements = differences(&policies[recommended], &Settings::default().compile(&self.policy)?);
        let statements: String = statements.iter().map(|statement| format!("set {statement}\n")).collect();
        let (mut comments, projects) = (report.comments(&ceiling), halves.held_out_projects().join(", "));
        let remarks = [
            (!projects.is_empty()).then(|| format!("Held out: {projects}")),
            self.input.model.model.as_ref().map(|model| format!("Priced as if on {model}.")),
            built_in::find(&self.policy)
                .is_none()
                .then(|| "The path below counts from the folder that this file is saved in.".to_owned()),
        ];
        remarks.iter().flatten().for_each(|remark| comments.extend(["\n# ", &printable(remark)]));
        report.policy = format!("{comments}\n\nextends {}\n{statements}", quote(&self.policy));
        Ok(report)
    }
}

impl Report {
    fn comments(&self, ceiling: &str) -> String {
        /// The rest are in the JSON.
        const LISTED: usize = 10;
        let extent = |measures: &Measures| {
            format!("{} that cost {}", counted(measures.logs, "log"), dollars(measures.totals.baseline_cost))
        };
        let row = |index: usize, Measures { totals, worst_net_saving, .. }: &Measures| {
            let settings = &self.candidates[index].settings;
            let name = if settings.is_empty() { "as it is".to_owned() } else { settings.join(", ") };
            let (net, worst) = (percent(totals.net_saving), percent(*worst_net_saving));
            format!(
                "{} {net:>7} {:>7} {worst:>10}  {name}",
                if index == self.chosen { ">" } else { " " },
                miss_rate(totals.miss_rate)
            )
        };
        let heading = "      net  misses  worst log".to_owned();
        let saving = |index: &usize| self.candidates[*index].choosing.totals.net_saving.unwrap_or(0.0);
        let mut order: Vec<usize> = (0..self.candidates.len()).collect();
        order.retain(|index| *index == 0 || !self.candidates[*index].settings.is_empty());
        order.sort_by(|left, right| saving(right).total_cmp(&saving(left)));
        let listed =
            order.into_iter().enumerate().filter(|(rank, index)| *rank < LISTED || [0, self.chosen].contains(index));

        let mut lines =
            vec![format!("What to expect, from {} and had no part in the choice:", extent(&self.held_out.chosen))];
        lines.extend([heading.clone(), row(self.chosen, &self.held_out.chosen)]);
        lines.extend((self.chosen > 0).then(|| row(0, &self.held_out.as_it_is)));
        lines.extend(self.warning.iter().map(|warning| format!("Warning: {warning}.")));
        let (choosing, parted_by) = (extent(&self.candidates[0].choosing), self.parted_by);
        lines.extend([
            String::new(),
            format!("Chosen on {choosing}, parted by {parted_by}, with misses up to {ceiling}:"),
            heading,
        ]);
        lines.extend(listed.map(|(_, index)| row(index, &self.candidates[index].choosing)));
        lines.iter().map(|line| format!("# {}", printable(line)).trim_end().to_owned()).collect::<Vec<_>>().join("\n")
    }
}

fn describe(warning: Warning, ceiling: &str) -> String {
    match warning {
        Warning::NoneUnderCeiling => format!("no values keep misses at or under {ceiling}, so none were changed"),
        Warning::OverCeiling => format!("on the held-out logs, misses are over {ceiling}, so no values were changed"),
        Warning::NoBetter => {
            "on the held-out logs, the policy as it is does no worse, so no values were changed".to_owned()
        }
        Warning::PruningLoses => "on the held-out logs, no pruning is cheaper".to_owned(),
    }
}

/// `NAME = VALUE` for each parameter in which a policy differs from another.
fn differences(policy: &Policy, other: &Policy) -> Vec<String> {
    let pairs = policy.program.parameters.iter().zip(&other.program.parameters);
    pairs
        .filter(|(own, other)| own.value != other.value)
        .map(|(own, _)| format!("{} = {}", own.name, own.value))
        .collect()
}

fn miss_rate(share: f64) -> String {
    format!("{:.2}%", share * 100.0)
}

fn variation(text: &str) -> Result<Variation, &'static str> {
    let (name, values) = text.split_once('=').ok_or("expected NAME=A,B,C")?;
    let values: Vec<String> = values.split(',').map(|value| value.trim().to_owned()).collect();
    if values.contains(&String::new()) {
        return Err("expected a value before and after each comma");
    }
    Ok(Variation { name: name.trim().to_lowercase(), values })
}

/// Without the sign, `1` could mean all requests or one in a hundred.
fn share(text: &str) -> Result<f64, &'static str> {
    let number = if text.trim() == "0" { Some("0") } else { text.trim().strip_suffix('%') };
    let percent = number.and_then(|number| number.trim().parse::<f64>().ok());
    percent
        .filter(|percent| (0.0..=100.0).contains(percent))
        .map(|percent| percent / 100.0)
        .ok_or("expected a share with its sign, as in 1.25%")
}
