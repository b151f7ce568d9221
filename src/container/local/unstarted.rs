//! A test's container that takes the user's input.

use std::io::{self, IsTerminal};

use super::{Container, body_flags};
use crate::container::resource_tracker::Entry;
use crate::container::{BodySpec, ContainerOutput, Containers, Kind};

/// Dropping it kills and removes the container.
pub struct Unstarted {
    /// Starts it and attaches to it, when run with the host's environment.
    pub command: Vec<String>,
    _entry: Entry,
}

impl Unstarted {
    pub async fn create(
        run: &Containers,
        kind: Kind,
        spec: &BodySpec,
        outlet: &ContainerOutput,
    ) -> Result<Self, String> {
        let mut flags = body_flags(run, spec);
        flags.push("--interactive".to_owned());
        // A terminal inside would put carriage returns into output that is piped.
        if io::stdin().is_terminal() && io::stdout().is_terminal() {
            flags.push("--tty".to_owned());
        }
        let program = run.engines.program(kind)?;
        let (client, entry) =
            Container::create(run, program, &spec.name, &spec.common, flags, outlet).await?;
        let arguments = ["start", "--attach", "--interactive", &entry.object.name];
        Ok(Self { command: client.program.words(arguments), _entry: entry })
    }
}
