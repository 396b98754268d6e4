//! Drives the real binary against real servers.

mod app;
mod app_cases;
mod audit;
mod bad_input;
mod built_in;
mod compare;
mod crashes;
mod docker;
mod doctor;
mod evidence;
mod faults;
mod install;
mod links;
mod load;
mod package;
mod pasted;
mod races;
mod report;
mod saved_runs;
mod scripts;
mod services;
mod shards;
mod support;
mod uri;
