//! Signals by name, with no tie to an operating system's interface.

/// In the order of their numbers, from 1, as Linux has them on x86, Arm, POWER, RISC-V and s390.
const NAMES: [&str; 31] = [
    "HUP", "INT", "QUIT", "ILL", "TRAP", "ABRT", "BUS", "FPE", "KILL", "USR1", "SEGV", "USR2", "PIPE", "ALRM", "TERM",
    "STKFLT", "CHLD", "CONT", "STOP", "TSTP", "TTIN", "TTOU", "URG", "XCPU", "XFSZ", "VTALRM", "PROF", "WINCH", "IO",
    "PWR", "SYS",
];

/// One of the standard signals.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Signal(u8);

impl Signal {
    /// `SIGKILL`.
    pub const KILL: Self = Self(9);
    /// `SIGTERM`.
    pub const TERM: Self = Self(15);
    /// `SIGCONT`.
    pub const CONT: Self = Self(18);
    /// `SIGSTOP`.
    pub const STOP: Self = Self(19);

    /// Reads `TERM`, `sigterm`, `-TERM` or `-15`. A bare number is a wait, so it is not a signal.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim().to_ascii_uppercase();
        let undashed = text.strip_prefix('-');
        if let Some(number) = undashed.and_then(|digits| digits.parse::<u8>().ok()) {
            return (1..=NAMES.len()).contains(&number.into()).then_some(Self(number));
        }
        let name = undashed.unwrap_or(&text);
        let name = name.strip_prefix("SIG").unwrap_or(name);
        (1..).zip(NAMES).find(|(_, known)| *known == name).map(|(number, _)| Self(number))
    }

    /// The name without `SIG`, such as `TERM`.
    pub fn name(self) -> &'static str {
        NAMES[usize::from(self.0) - 1]
    }

    /// Its number on Linux.
    pub fn number(self) -> i32 {
        self.0.into()
    }

    pub(super) fn names() -> impl Iterator<Item = &'static str> {
        NAMES.into_iter()
    }
}

impl std::fmt::Display for Signal {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(self.name())
    }
}
