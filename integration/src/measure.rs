//! What the benchmarks share: sizes, measurements of a child process, medians and tables.

use std::fmt::Display;
use std::io::{Read, Seek};
use std::process::Command;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use procfs::process::Process;
use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};

/// What the person who runs the benchmarks asked for.
#[derive(Clone, Debug, clap::Parser)]
#[command(name = "cargo xtask bench", about = "Measures Winddown beside its peers", long_about = None)]
pub struct Bench {
    /// Run only these: a group such as `stack`, or one benchmark such as `stack/chain`
    names: Vec<String>,
    /// Use tiny sizes, which show only that the benchmarks still run
    #[arg(long)]
    small: bool,
    #[arg(skip)]
    offered: std::sync::Arc<std::sync::Mutex<Vec<String>>>,
}

impl Bench {
    /// Whether to run the benchmark `group/name`. Ask for each one, before starting anything for it.
    pub fn wants(&self, name: &str) -> bool {
        self.offered.lock().unwrap().push(name.to_owned());
        self.names.is_empty() || self.names.iter().any(|wanted| selects(wanted, name))
    }

    /// Whether the sizes are tiny.
    pub fn is_small(&self) -> bool {
        self.small
    }

    /// `full`, or `small` under `--small`. For sizes and numbers of rounds.
    pub fn size<T>(&self, full: T, small: T) -> T {
        if self.small { small } else { full }
    }

    /// Whether a peer's program is on the `PATH`. If it is not, says that it is skipped.
    pub fn has_peer(&self, program: &str) -> bool {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let is_installed = std::env::split_paths(&path).any(|directory| directory.join(program).is_file());
        if !is_installed {
            println!("{program}: peer not installed: skipped");
        }
        is_installed
    }

    /// After the run: fails if a name selected nothing.
    pub fn check_names(&self) -> Result<(), String> {
        let offered = self.offered.lock().unwrap();
        let unknown = self.names.iter().find(|wanted| !offered.iter().any(|name| selects(wanted, name)));
        unknown.map_or(Ok(()), |name| Err(format!("there is no benchmark `{name}`; there are {}", offered.join(", "))))
    }
}

fn selects(wanted: &str, name: &str) -> bool {
    name == wanted || name.split('/').any(|part| part == wanted)
}

/// What a piece of work cost.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cost {
    /// From its start to its end.
    pub wall: Duration,
    /// User and system time, to a clock tick, with that of the children that it waited for.
    pub cpu: Option<Duration>,
    /// The most resident bytes of the process itself.
    pub peak_memory: Option<u64>,
}

impl From<Duration> for Cost {
    fn from(wall: Duration) -> Self {
        Self { wall, ..Self::default() }
    }
}

impl Cost {
    /// Runs a command, which must succeed, and returns its cost and its standard output. It blocks.
    pub fn of(command: &mut Command) -> (Self, String) {
        let [mut stdout, mut stderr] = [(); 2].map(|()| tempfile::tempfile().unwrap());
        command.stdout(stdout.try_clone().unwrap()).stderr(stderr.try_clone().unwrap());
        let started = Instant::now();
        let mut child = command.spawn().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
        let pid = Pid::from_child(&child);
        let (running, ended) = mpsc::channel::<()>();
        let sampler = std::thread::spawn(move || {
            // The kernel keeps the high-water mark, so only growth in the last interval is missed.
            let mut peak = None;
            while ended.recv_timeout(Duration::from_millis(5)) == Err(RecvTimeoutError::Timeout) {
                peak = peak.max(peak_memory(pid.as_raw_pid() as u32));
            }
            peak
        });
        // Left unreaped, its times can still be read.
        waitid(WaitId::Pid(pid), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT).unwrap();
        let wall = started.elapsed();
        drop(running);
        let cost = Self { wall, cpu: cpu_time(child.id()), peak_memory: sampler.join().unwrap() };
        let status = child.wait().unwrap();
        assert!(status.success(), "{command:?} ended with {status}:\n{}{}", text(&mut stdout), text(&mut stderr));
        (cost, text(&mut stdout))
    }

    /// The median of each part.
    pub fn median(rounds: impl IntoIterator<Item = Self>) -> Self {
        let rounds: Vec<_> = rounds.into_iter().collect();
        Self {
            wall: median(rounds.iter().map(|round| round.wall)),
            cpu: median(rounds.iter().map(|round| round.cpu)),
            peak_memory: median(rounds.iter().map(|round| round.peak_memory)),
        }
    }
}

fn text(file: &mut std::fs::File) -> String {
    let mut bytes = Vec::new();
    file.rewind().and_then(|()| file.read_to_end(&mut bytes)).unwrap();
    String::from_utf8_lossy(&bytes).into_owned()
}

/// The CPU time of a process so far, with that of the children that it has waited for.
pub fn cpu_time(pid: u32) -> Option<Duration> {
    let stat = Process::new(pid as i32).ok()?.stat().ok()?;
    let ticks = stat.utime + stat.stime + (stat.cutime + stat.cstime) as u64;
    Some(Duration::from_secs_f64(ticks as f64 / procfs::ticks_per_second() as f64))
}

/// The most resident bytes that a live process has had.
pub fn peak_memory(pid: u32) -> Option<u64> {
    Some(Process::new(pid as i32).ok()?.status().ok()?.vmhwm? * 1024)
}

/// The middle value; of an even number, the upper of the two.
pub fn median<T: Ord>(values: impl IntoIterator<Item = T>) -> T {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort();
    values.swap_remove(values.len() / 2)
}

/// A Markdown table of costs, each with its time as a multiple of the first row's.
pub struct Table {
    title: String,
    first: Option<Duration>,
    rows: Vec<[String; 6]>,
}

impl Table {
    /// An empty table.
    pub fn new(title: impl Display) -> Self {
        let header = ["", "Time", "Ratio", "CPU", "Peak memory", "Note"].map(String::from);
        Self { title: title.to_string(), first: None, rows: vec![header] }
    }

    /// Adds a row, from a [`Cost`] or a bare `Duration`. The note holds a rate, a count or a goal.
    pub fn row(&mut self, name: impl Display, cost: impl Into<Cost>, note: impl Display) -> &mut Self {
        let Cost { wall, cpu, peak_memory } = cost.into();
        let ratio = format!("{:.2}", wall.div_duration_f64(*self.first.get_or_insert(wall)));
        let memory = peak_memory.map(|bytes| format!("{:.0} MB", bytes as f64 / 1e6)).unwrap_or_default();
        self.rows.push([
            name.to_string(),
            time(wall),
            ratio,
            cpu.map(time).unwrap_or_default(),
            memory,
            note.to_string(),
        ]);
        self
    }

    /// Prints it on standard output.
    pub fn print(&self) {
        let widths: [usize; 6] =
            std::array::from_fn(|column| self.rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
        let rule = widths.map(|width| "-".repeat(width));
        println!("\n### {}\n", self.title);
        for row in self.rows[..1].iter().chain([&rule]).chain(&self.rows[1..]) {
            let cells: Vec<_> = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect();
            println!("| {} |", cells.join(" | "));
        }
    }
}

fn time(time: Duration) -> String {
    if time < Duration::from_secs(1) {
        format!("{:.1} ms", time.as_secs_f64() * 1e3)
    } else {
        format!("{:.2} s", time.as_secs_f64())
    }
}
