//! Wall time, CPU time and peak memory of a process, and the physical limits that they are set against.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use wait4::Wait4;

pub(crate) const MEASURE: &str = "measure-command";

#[derive(Clone, Copy, Default)]
pub(crate) struct Cost {
    pub wall: f64,
    pub cpu: f64,
    pub mib: f64,
}

impl Cost {
    pub(crate) fn of(mut command: Command) -> Self {
        Self::if_it_succeeds(&command).unwrap_or_else(|| {
            let again = command.output();
            panic!("{command:?} failed: {again:?}")
        })
    }

    /// A child's peak memory starts at its parent's, so a new and small process of this program starts it.
    pub(crate) fn if_it_succeeds(command: &Command) -> Option<Self> {
        let mut parent = Command::new(std::env::current_exe().unwrap());
        parent.arg(MEASURE).arg(command.get_program()).args(command.get_args());
        parent.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        command.get_current_dir().map(|dir| parent.current_dir(dir));
        let (wall, cpu, mib) = serde_json::from_slice(&parent.output().unwrap().stdout).ok()?;
        Some(Self { wall, cpu, mib })
    }

    pub(crate) fn show(self, who: &str, limit: Option<(&str, f64)>) -> Self {
        let ratio = limit
            .map(|(name, seconds)| format!("  {:.2}x {name} ({seconds:.3} s)", self.wall / seconds))
            .unwrap_or_default();
        println!("  {who:24}{:8.3} s wall {:8.2} s CPU {:7.1} MiB{ratio}", self.wall, self.cpu, self.mib);
        self
    }
}

/// Runs a command, and prints its cost if it succeeds.
pub(crate) fn print_cost(program: &str, arguments: &[String]) {
    let mut command = Command::new(program);
    command.args(arguments).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
    // Data that waits for the disk is written first, so that no one pays for another's.
    rustix::fs::sync();
    let started = Instant::now();
    let used = command.spawn().unwrap().wait4().unwrap();
    let wall = started.elapsed().as_secs_f64();
    let cpu = (used.rusage.utime + used.rusage.stime).as_secs_f64();
    if used.status.success() {
        println!("{}", serde_json::json!((wall, cpu, used.rusage.maxrss as f64 / f64::from(1 << 20))));
    }
}

/// The median of each contender, measured in turns so that a slow minute falls on all alike.
pub(crate) fn medians<const N: usize>(rounds: usize, contenders: [&dyn Fn() -> Cost; N]) -> [Cost; N] {
    let measured: Vec<_> = (0..rounds).map(|_| contenders.map(|contender| contender())).collect();
    std::array::from_fn(|n| {
        let mut own: Vec<_> = measured.iter().map(|round| round[n]).collect();
        own.sort_by(|a, b| a.wall.total_cmp(&b.wall));
        own[rounds / 2]
    })
}

/// As [`medians`], for a figure that a contender reports itself.
pub(crate) fn median_figures<const N: usize>(rounds: usize, contenders: [&dyn Fn() -> f64; N]) -> [f64; N] {
    let measured: Vec<_> = (0..rounds).map(|_| contenders.map(|contender| contender())).collect();
    std::array::from_fn(|n| {
        let mut own: Vec<_> = measured.iter().map(|round| round[n]).collect();
        own.sort_by(f64::total_cmp);
        own[rounds / 2]
    })
}

pub(crate) fn timed(work: impl FnOnce()) -> Cost {
    rustix::fs::sync();
    let started = Instant::now();
    work();
    Cost { wall: started.elapsed().as_secs_f64(), ..Cost::default() }
}

pub(crate) fn on_two_threads(count: usize, work: impl Fn(usize) + Sync) {
    std::thread::scope(|scope| {
        (0..2).for_each(|first| {
            drop(scope.spawn({
                let work = &work;
                move || (first..count).step_by(2).for_each(work)
            }))
        })
    });
}

/// Makes `count` folders of four 700-byte files on two threads, and syncs once.
pub(crate) fn synced_floor(dir: &Path, count: usize) -> Cost {
    timed(|| {
        on_two_threads(count, |n| {
            let folder = dir.join(n.to_string());
            fs::create_dir(&folder).unwrap();
            for name in ["a", "b", "c", "d"].iter() {
                fs::write(folder.join(name), [b'x'; 700]).unwrap();
            }
        });
        rook_io::sys::os::sync_file_system(&fs::File::open(dir).unwrap()).unwrap();
    })
}
