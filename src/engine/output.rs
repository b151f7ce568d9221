//! The engine's only way out: whatever passes here is masked.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use crate::container::ContainerOutput;
use crate::model::event::{Event, ServiceRef, ServiceState, Source};
use crate::process::{Sink, Stream};
use crate::secrets::masker::Masker;
use crate::secrets::registry::SecretRegistry;

pub struct Output {
    listener: Rc<dyn Fn(Event)>,
    secrets: RefCell<SecretRegistry>,
    /// `secrets` as of the first event of a test or service.
    initial_secrets: OnceCell<SecretRegistry>,
}

impl Output {
    pub fn new(listener: Rc<dyn Fn(Event)>, secrets: SecretRegistry) -> Rc<Self> {
        Rc::new(Self { listener, secrets: RefCell::new(secrets), initial_secrets: OnceCell::new() })
    }

    /// Lends the secrets out; any that are added are masked from then on, in every test.
    pub fn with_secrets<T>(&self, work: impl FnOnce(&mut SecretRegistry) -> T) -> T {
        work(&mut self.secrets.borrow_mut())
    }

    pub fn masker(&self) -> Masker {
        self.secrets.borrow().log_masker()
    }

    pub fn mask(&self, text: &str) -> String {
        self.masker().text(text)
    }

    /// Masked, and on one line.
    pub fn message(&self, text: &str) -> String {
        self.mask(text).lines().map(str::trim).collect::<Vec<_>>().join(" ")
    }

    /// For events whose text is masked already.
    pub fn emit(&self, event: Event) {
        if !matches!(event, Event::Prepared { .. } | Event::Notice(_)) {
            self.initial_secrets.get_or_init(|| self.secrets.borrow().clone());
        }
        (self.listener)(event);
    }

    /// Adds a line of the runner's own to a log.
    pub fn note(&self, source: &Source, text: &str) {
        self.emit(Event::Output {
            source: source.clone(),
            stream: Stream::System,
            text: format!("# {}\n", self.message(text)),
        });
    }

    pub fn notice(&self, text: &str) {
        self.emit(Event::Notice(self.message(text)));
    }

    pub fn service(&self, service: &Arc<ServiceRef>, state: ServiceState, error: Option<&str>) {
        self.emit(Event::Service {
            service: service.clone(),
            state,
            error: error.map(|error| self.message(error)),
        });
    }

    /// For a container of the test or service that people know as `who`.
    pub fn outlet(self: &Rc<Self>, log: Rc<dyn Sink>, who: String) -> ContainerOutput {
        let output = self.clone();
        ContainerOutput {
            log,
            progress: Box::new(move |state| output.notice(&format!("{who}: {state}"))),
        }
    }

    pub fn log(self: &Rc<Self>, source: Source) -> Log {
        Log { output: self.clone(), source }
    }
}

/// The log of one test or service.
pub struct Log {
    output: Rc<Output>,
    source: Source,
}

impl Sink for Log {
    fn masker(&self) -> Masker {
        self.output.masker()
    }

    fn text(&self, stream: Stream, text: String) {
        self.output.emit(Event::Output { source: self.source.clone(), stream, text });
    }
}

impl super::Engine {
    /// Masks the secrets that became known after the run began to store output.
    pub fn build_late_masker(&self) -> Masker {
        let Output { secrets, initial_secrets, .. } = &*self.output;
        let build = |initial| secrets.borrow().build_masker_since(initial);
        initial_secrets.get().map(build).unwrap_or_default()
    }

    /// After the run, a masked line for each test whose daemonized processes are still running.
    pub fn describe_daemons(&self) -> Vec<String> {
        self.supervisor.describe_daemons().iter().map(|line| self.output.message(line)).collect()
    }
}
