//! What a request costs. A policy's money facts and the simulator share these rules.

mod cache;
mod calibration;
mod price;

pub(crate) use cache::{PastRequest, reusable, within_reach};
pub(crate) use price::Rates;
