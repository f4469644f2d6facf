//! What a request costs. A policy's money facts and the simulator share these rules.

mod cache;
mod calibration;
mod price;

pub(crate) use cache::{PastRequest, earliest_reachable, reusable};
pub(crate) use price::Rates;
