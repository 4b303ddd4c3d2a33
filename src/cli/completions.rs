//! `tollhook completions`.

use clap::CommandFactory;
use clap_complete::Shell;

use super::{Cli, output};

pub fn run(shell: Shell) -> anyhow::Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "tollhook", &mut script);
    output::raw(&script)
}
