//! The scenarios, a file for each controller or family.

mod autoscaler;
mod cronjob;
mod daemonset;
mod deployment;
mod devices;
mod disruption;
mod garbage_collector;
mod gated;
mod identity;
mod job;
mod later_controllers;
mod luns;
mod migration;
mod namespace;
mod network;
mod node;
mod pod_garbage;
mod quota;
mod replicas;
mod service_account;
mod statefulset;
mod storage;
