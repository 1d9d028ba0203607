//! End-to-end tests: real processes on a real API server. One binary, so that tests share control planes.

#![allow(clippy::unwrap_used, clippy::expect_used, unreachable_pub)]

mod harness;

mod cases;
mod chaos;
mod check;
mod connecting;
mod controllers;
mod dev;
mod differential;
mod faults;
mod flags;
mod generated;
mod guard;
mod handover;
mod host;
mod library;
mod lifecycle;
mod released;
mod resilience;
mod sandbox;
mod schema;
mod serving;
mod ship;
mod why;
