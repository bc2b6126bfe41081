//! Drives the real program against real sockets and processes.
//!
//! The tests below `interop` need third-party servers or data, and are ignored unless asked for.

// A helper that cannot do its part should fail the test that called it.
#![allow(clippy::unwrap_used)]

mod absence;
mod approvals;
mod attack;
mod audit;
mod authoring;
mod bench;
mod checks;
mod comparing;
mod compatibility;
mod conduct;
mod defaults;
mod doubts;
mod durability;
mod effects;
mod evidence;
mod gates;
mod gateway;
mod hooks;
mod house_rules;
mod importing;
mod interactive;
mod interop;
mod judging;
mod limits;
mod manual;
mod mcp;
mod network;
mod onboarding;
mod packed;
mod panel;
mod profiles;
mod protocols;
mod replay;
mod reports;
mod running;
mod scale;
mod scenarios;
mod schemas;
mod secrets;
mod serving;
mod sign_in;
mod staging;
mod streams;
mod sturdiness;
mod suites;
mod support;
mod tables;
mod traces;
mod trust;
mod turns;
mod viewer;
mod wire;
