//! End-to-end benchmarks of the release program. Every figure is set against a limit measured in the same run.
//!
//! `cargo bench` runs them all; `cargo bench -- overhead slow` runs those named. docs/performance.md has the method.
//! `ROOK_PROGRAM` names another build to measure, such as that of a release archive.

// A benchmark that cannot set itself up should stop.
#![allow(clippy::unwrap_used)]

mod agent;
mod features;
mod gateway;
mod measure;
mod peers;
mod replies;
mod suite;
mod workloads;

use workloads::Bench;

type Workload = fn(&Bench);

const WORKLOADS: [(&str, Workload); 25] = [
    ("start", workloads::start),
    ("rows", workloads::rows),
    ("overhead", workloads::overhead),
    ("scripts", workloads::scripts),
    ("imported", workloads::imported),
    ("load", workloads::load),
    ("stream", workloads::stream),
    ("calls", workloads::calls),
    ("uneven", workloads::uneven),
    ("gateway", gateway::measure),
    ("slow", workloads::slow),
    ("commands", workloads::commands),
    ("open", workloads::open),
    ("latency", workloads::latency),
    ("tree", workloads::tree),
    ("fleet", workloads::fleet),
    ("million", workloads::million),
    ("large", workloads::large),
    ("viewer", workloads::viewer),
    ("volume", workloads::volume),
    ("presets", features::presets),
    ("transports", features::transports),
    ("conversations", features::conversations),
    ("reading", features::reading),
    ("writing", features::writing),
];

fn main() {
    let mut named: Vec<_> = std::env::args().skip(1).collect();
    match named.as_slice() {
        [mode] if mode == agent::SERVE => return agent::serve(),
        [mode] if mode == agent::SERVE_MCP => return agent::serve_mcp(),
        [mode, program, arguments @ ..] if mode == measure::MEASURE => return measure::print_cost(program, arguments),
        _ => named.retain(|word| !word.starts_with('-')),
    }
    let bench = Bench::new();
    for (name, workload) in WORKLOADS.iter().filter(|(name, _)| named.is_empty() || named.iter().any(|own| own == name))
    {
        println!("\n{name}");
        workload(&bench);
    }
}
