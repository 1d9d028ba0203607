//! The scenarios, a file for each controller or family.

mod autoscaler;
mod cronjob;
mod daemonset;
mod deployment;
mod disruption;
mod garbage_collector;
mod job;
mod namespace;
mod pod_garbage;
mod replicas;
mod service_account;
mod statefulset;
