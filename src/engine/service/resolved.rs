//! A service with its templates resolved, ready to launch.

use std::collections::HashSet;
use std::rc::Rc;
use std::time::Duration;

use serde_json::{Value, json};

use super::probe::Probe;
use super::ready::Readiness;
use crate::container::{Address, Mapping, ServiceSpec};
use crate::document::model::{Program, Service};
use crate::engine::Engine;
use crate::engine::command::sh_code;
use crate::plan::scope::Scope;
use crate::plan::suite::TestId;

pub struct ResolvedService {
    pub runs: Runs,
    pub scope: Scope,
    pub once: bool,
    pub timeout: Option<Duration>,
    pub readiness: Option<Readiness>,
    pub stop_signal: String,
    pub stop_timeout: Duration,
    pub stop_command: Option<String>,
    /// Equal for owners that may use one instance.
    pub sharing_key: Option<String>,
    /// Every number that it names, any of which may be a port that it listens on.
    pub named_ports: HashSet<u16>,
    pub ports_were_free: bool,
}

pub enum Runs {
    Process(Vec<String>),
    Container(Box<ServiceSpec>, Rc<Address>),
}

impl ResolvedService {
    pub fn new(
        engine: &Engine,
        owner_id: Option<TestId>,
        name: &str,
        service: &Service,
        owner: &Scope,
    ) -> Result<Self, String> {
        let mut own_env = owner.resolve_vars(&service.env)?;
        own_env.sort_keys();
        let scope = owner.extended(&service.env, service.workdir.as_ref())?;
        let readiness =
            service.ready.as_ref().map(|ready| Readiness::new(ready, &scope)).transpose()?;
        let probes = readiness.iter().flat_map(|readiness| &readiness.probes);
        let probed = probes.filter_map(Probe::loopback_port);
        let key_with = |program: Value| {
            let workdir = scope.workdir.to_string_lossy();
            service
                .shared
                .then(|| json!([name, workdir, program, own_env, service.once]).to_string())
        };
        let (runs, sharing_key) = match &service.program {
            Program::Process(code) => {
                let words = sh_code(code, &scope)?;
                let key = key_with(json!(words));
                (Runs::Process(words), key)
            }
            Program::Container(written) => {
                let mut spec = ServiceSpec::new(name, written, &scope, service.once)?;
                let key = key_with(json!(spec));
                spec.publish_by_default(probed.clone());
                let address =
                    engine.services.addresses.reserve(engine, owner_id, &spec, key.clone());
                (Runs::Container(Box::new(spec), address), key)
            }
        };
        let texts = match &runs {
            Runs::Process(words) => words,
            Runs::Container(spec, _) => &spec.ports,
        };
        let numbers = texts
            .iter()
            .chain(own_env.values())
            .flat_map(|text| text.split(|c: char| !c.is_ascii_digit()));
        Ok(Self {
            sharing_key,
            named_ports: numbers.filter_map(|number| number.parse().ok()).chain(probed).collect(),
            once: service.once,
            timeout: service.timeout,
            stop_signal: service.stop.signal.clone(),
            stop_timeout: service.stop.timeout,
            stop_command: service
                .stop
                .command
                .as_ref()
                .map(|command| command.resolve(&scope))
                .transpose()?,
            ports_were_free: false,
            readiness,
            runs,
            scope,
        })
    }

    /// The TCP ports that its container publishes; none for a process.
    pub fn published(&self) -> Option<Vec<Mapping>> {
        match &self.runs {
            Runs::Process(_) => None,
            Runs::Container(spec, _) => Some(spec.published()),
        }
    }

    /// The loopback ports of its probes on which something answers.
    pub async fn answering_ports(&self) -> Vec<u16> {
        let mut ports = Vec::new();
        for probe in self.readiness.iter().flat_map(|readiness| &readiness.probes) {
            ports.extend(probe.answering_port().await);
        }
        ports
    }
}
