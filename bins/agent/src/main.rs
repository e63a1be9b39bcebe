//! `winddown-agent`: stops a service through an escalating ladder, inside one deadline.

mod cli;
mod history;
mod install;
mod ladder;
mod settings;
mod shim;
mod stop;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use winddown_app::{Exit, Failure, Loader, Telemetry, conclude};

use crate::cli::{Cli, Command};
use crate::settings::Settings;

fn main() -> ExitCode {
    // A shim's arguments are the wrapped agent's, so they must not be read as flags of ours.
    let mut arguments = std::env::args_os().skip(1);
    if arguments.next().is_some_and(|first| first == "shim") {
        return shim::run(arguments.next().unwrap_or_default().as_ref(), arguments.collect());
    }
    run(Cli::parse()).unwrap_or_else(|failure| conclude(Err(failure)))
}

fn run(cli: Cli) -> Result<ExitCode, Failure> {
    let loader = Loader::<Settings>::new(&cli.common);
    let config = match &cli.command {
        Command::Common(command) => return command.run(Cli::command(), loader).map(ExitCode::from),
        // A mistake in the configuration must not keep a service from stopping.
        Command::Stop(_) => loader.load_leniently(),
        _ => loader.load()?,
    };
    let telemetry = Telemetry::start(&config);
    let exit = match cli.command {
        Command::Stop(arguments) => return stop::stop(&arguments, &config, telemetry).map(ExitCode::from),
        Command::Run(arguments) => return stop::run(&arguments, &config, telemetry),
        Command::Install(arguments) => install::install(arguments),
        Command::Uninstall(arguments) => install::uninstall(arguments),
        Command::Ladder(arguments) => ladder::show(&arguments, &config),
        Command::History(arguments) => history::show(&arguments, &config),
        Command::Common(_) => Ok(()),
    };
    exit.map(|()| Exit::Done.into())
}
