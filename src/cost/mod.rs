//! What a request costs. A policy's money facts and the simulator share these rules.

mod cache;
mod calibration;
mod price;

pub(crate) use cache::{PastRequest, reusable, within_reach};
#[cfg(feature = "proxy")]
pub(crate) use calibration::step_rate;
pub(crate) use price::Rates;
