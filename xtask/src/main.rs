//! The project's automation: `cargo xtask`.

use std::process::ExitCode;

use xtask::{Result, images};

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let result = match arguments.split_first() {
        Some((task, names)) if task == "images" => build_images(names),
        _ => Err("usage: cargo xtask images [NAME…]".into()),
    };
    result.map_or_else(
        |error| {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn build_images(names: &[String]) -> Result {
    let names = if names.is_empty() { images::names()? } else { names.to_vec() };
    names.iter().try_for_each(|name| images::ensure(name).map(|image| println!("{image}")))
}
