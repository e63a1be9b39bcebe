//! Linux processes: who they are, which belong together, and how to stop them.
//!
//! A [`Process`] is a pid with its start time, so it never means a later holder of that pid, and
//! every signal goes through a pidfd. A [`Tree`] follows all processes of one service, and is a
//! [`Stoppable`](winddown_core::ladder::Stoppable). A [`Command`] never outlives its caller's patience.

mod bounded;
mod command;
mod detached;
mod error;
mod generations;
mod handle;
mod identity;
mod inspect;
mod mount_table;
mod mounts;
mod orphans;
mod owner;
mod pass_through;
mod pidfile;
mod rule;
mod sockets;
mod stop;
mod supervise;
mod table;
mod tag;
mod terminal;
#[cfg(test)]
mod tests;
mod tree;
mod unmount;
mod users;
mod verdict;
mod watch;

pub use bounded::within;
pub use command::{Command, Echo, Output};
pub use detached::{Program, orphans_by_environment};
pub use error::ProcessError;
pub use identity::{Process, boot_id, pid_namespace};
pub use inspect::Lingering;
pub use mounts::Mounts;
pub use pass_through::{pass_through, pass_through_adopting};
pub use pidfile::Pidfile;
pub use rule::{Marker, Rule};
pub use stop::{DEFAULT_SCHEDULE, rung_environment, warn_if_shrunk};
pub use supervise::{Supervised, supervise};
pub use tag::Tag;
pub use tree::Tree;
pub use unmount::{Mount, MountPoint};
pub use users::{User, users_of};
pub use verdict::{Running, Subject, Verdict};
pub use watch::{Stop, Watched};
