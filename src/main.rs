//! The `egrad` command. It uses the library's public API only.

mod atomic_file;
mod cli;

use std::process::ExitCode;

use clap::Parser;

use crate::cli::{Cli, Failure};

fn main() -> ExitCode {
    let (message, status) = match Cli::parse().run() {
        Ok(()) => return ExitCode::SUCCESS,
        Err(Failure::Failed(message)) => (message, 1),
        Err(Failure::WrongCall(message)) => (message, 2),
    };
    cli::output::remark(format_args!("error: {message}"));
    ExitCode::from(status)
}
