//! Tests against real servers, a module for each topic.

mod address;
mod adopt;
mod alias;
mod bulk;
mod clock;
mod copy;
mod crash;
mod disk;
mod distribution;
mod docs;
mod dumps;
mod editions;
mod failover;
mod formats;
mod generate;
mod health;
mod horizon;
mod install;
mod layers;
mod layouts;
mod loading;
mod memory;
mod partition;
mod partition_locks;
mod poison;
mod registry;
mod registry_health;
mod registry_standby;
mod restore;
mod settings;
mod surface;
mod time;
mod time_plans;
mod time_results;
mod watermark;

use harness::{CALLS, Seen};
