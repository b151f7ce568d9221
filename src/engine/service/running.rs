//! What a service runs as, once it is launched.

use std::rc::Rc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use crate::container::Container;
use crate::process::{Exit, Process};

pub enum Running {
    Process(Box<Process>),
    Container(Rc<Container>),
}

impl Running {
    /// Safe to cancel and repeat.
    pub async fn wait(&mut self) -> Exit {
        match self {
            Self::Process(process) => process.wait().await,
            Self::Container(container) => container.wait().await,
        }
    }

    /// False if there is no such signal. A container gets its image's own, when it is ended.
    pub fn signal(&mut self, name: &str) -> bool {
        match self {
            Self::Process(process) => process.signal(name),
            Self::Container(_) => true,
        }
    }

    /// Gives it `grace` to end, or until `force`, then kills it. False if that time ran out.
    pub async fn end_within(&mut self, grace: Duration, force: &CancellationToken) -> bool {
        match self {
            Self::Process(process) => process.end_within(grace, force).await,
            Self::Container(container) => container.stop(grace, force).await,
        }
    }
}
