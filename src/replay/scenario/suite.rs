//! Running all the tests of a policy.

use serde::Serialize;

use super::JudgedRequest;
use crate::error::Error;
use crate::evaluate::Options;
use crate::prune::PolicyBuilder;
use crate::replay::snapshot::{Coverage, Gaps};

/// What came of one test.
#[derive(Serialize)]
pub(crate) struct TestRun {
    pub name: String,
    pub line: usize,
    pub passed: bool,
    /// Why the test could not run.
    pub error: Option<String>,
    pub requests: Vec<JudgedRequest>,
}

/// Runs each test under the parameters that it sets. Also returns the parts of the policy that no test reached.
pub(crate) fn run_tests(builder: PolicyBuilder, options: &Options) -> Result<(Vec<TestRun>, Gaps), Error> {
    let builder = builder.with_tests();
    let (policy, mut coverage, mut tests) = (builder.compile_for(None)?, Coverage::default(), Vec::new());
    for (index, scenario) in policy.program.scenarios.iter().enumerate() {
        let set_up = scenario.has_settings.then(|| builder.compile_for(Some(index))).transpose()?;
        let policy = set_up.as_ref().unwrap_or(&policy);
        let (requests, error) = match super::run(policy, &policy.program.scenarios[index], options, &mut coverage) {
            Ok(requests) => (requests, None),
            Err(error) => (Vec::new(), Some(error.to_string())),
        };
        let passed = error.is_none() && requests.iter().all(|request| request.failures.is_empty());
        tests.push(TestRun { name: scenario.name.clone(), line: scenario.span.start.line, passed, error, requests });
    }
    Ok((tests, coverage.gaps(&policy.program, true)))
}
