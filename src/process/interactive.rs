//! A process that the user works with: it has our own input and output.

use std::process::Stdio;
use std::time::Duration;

use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::system::InteractiveProcess;
use super::{Launch, Supervisor, Terminal};

impl Supervisor {
    /// Gives its exit code as a shell would, or nothing if `stop` ended it first. After that it has
    /// `grace`, or until `force`. What it leaves running is killed by [`Self::close`].
    pub async fn attend(
        &self,
        launch: &Launch<'_>,
        is_shell: bool,
        (stop, grace, force): (&CancellationToken, Duration, &CancellationToken),
    ) -> Result<Option<i32>, String> {
        let name = launch.words.first().ok_or("the command is empty")?;
        let terminal = Terminal::ours();
        let spawned = self.command(name, launch, false).and_then(|mut command| {
            command.stdin(Stdio::inherit()).stdout(Stdio::inherit()).stderr(Stdio::inherit());
            InteractiveProcess::spawn(command, &self.guardian)
        });
        let mut process = spawned.map_err(|error| launch.failure(name, &error))?;
        let code = stop.run_until_cancelled(process.wait()).await;
        if code.is_none() {
            process.ask_to_end(is_shell);
            force.run_until_cancelled(timeout(grace, process.wait())).await;
            process.kill().await;
        }
        terminal.iter().for_each(Terminal::take_back);
        code.transpose().map_err(|error| format!("lost track of `{name}`: {error}"))
    }
}
