//! What a request costs. A policy's money facts, the simulator and the proxy all ask here.

mod biller;
mod calibration;
mod models;
mod rates;

pub(crate) use biller::{
    Biller, Charge, Footprint, FootprintId, Sending, Warmth, earliest_within_reach, share_a_cache,
};
pub(crate) use calibration::Calibration;
pub(crate) use calibration::{Addition, plausible};
pub use models::Models;
pub(crate) use models::{Binding, LONG_WINDOW, Model, Provider, plain_id};
pub(crate) use rates::Rates;
