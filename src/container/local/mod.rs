//! Containers on podman and Docker: created, then started with our end attached to their output.

mod arguments;
mod program;
mod unstarted;

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use arguments::Creation;
pub use program::{Program, is_gone};
use reqwest::Url;
use serde_json::Value;
use tokio::net::TcpStream;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep, timeout};
pub use unstarted::Unstarted;

use super::resource_tracker::{Entry, ResourceLocation};
use super::spec::{Common, Mount};
use super::{BodySpec, ContainerOutput, Containers, Engines, Kind, ServiceSpec};
use super::{names, procfs, whole_seconds};
use crate::net;
use crate::process::{Exit, Launch, Process, Sink, Stream, Supervisor};
use crate::secrets::masker::Masker;

/// For the engine to do what takes no time of the container's.
const ENGINE_TIMEOUT: Duration = Duration::from_secs(20);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

/// What the containers of a run need only once.
#[derive(Default)]
pub struct Shared {
    /// None if the engine is on this machine.
    remote_host: tokio::sync::OnceCell<Option<String>>,
    networks: Mutex<HashSet<String>>,
}

pub struct Container {
    client: Client,
    /// Ends when the container does, with its exit code.
    attached: Mutex<Process>,
    entry: Entry,
    pub remote_host: Option<String>,
    /// Set for a service, once it runs.
    facts: OnceCell<ContainerInfo>,
}

/// Runs the engine's program under the supervisor, for the calls that may take long.
struct Client {
    program: Program,
    engines: Rc<Engines>,
    supervisor: Rc<Supervisor>,
    directory: PathBuf,
}

struct ContainerInfo {
    stop_signal: String,
    /// Its first process in our own `/proc`, unless the engine runs in a VM or elsewhere.
    process: Option<PathBuf>,
}

impl Container {
    pub async fn service(
        run: &Containers,
        kind: Kind,
        spec: &ServiceSpec,
        outlet: ContainerOutput,
    ) -> Result<Self, String> {
        let program = run.engines.program(kind)?;
        let mut flags = label_flags(run, names::SERVICE, &spec.name);
        let find_host = || remote_host(&program, &run.engines);
        let remote_host = match spec.ports.is_empty() {
            true => None,
            false => run.local.remote_host.get_or_init(find_host).await.clone(),
        };
        let network = spec.common.network.as_deref();
        if !matches!(network, Some("host" | "none")) {
            flags.extend(spec.ports.iter().map(|ports| {
                let is_bound = remote_host.is_some() || ports.matches(':').count() > 1;
                format!("--publish={}{ports}", if is_bound { "" } else { "127.0.0.1:" })
            }));
        }
        if let Some(network) = network.filter(|name| !["host", "none", "bridge"].contains(name)) {
            ensure_network(&program, network, &run.local).await?;
            flags.push(format!("--network-alias={}", spec.name));
        }
        let (container, errors) =
            Self::start(run, program, &spec.name, &spec.common, flags, outlet).await?;
        if !spec.once {
            container.until_started(&errors).await?;
        }
        Ok(Self { remote_host, ..container })
    }

    pub async fn body(
        run: &Containers,
        kind: Kind,
        spec: &BodySpec,
        outlet: ContainerOutput,
    ) -> Result<Self, String> {
        let (program, flags) = (run.engines.program(kind)?, body_flags(run, spec));
        Ok(Self::start(run, program, &spec.name, &spec.common, flags, outlet).await?.0)
    }

    async fn start(
        run: &Containers,
        program: Program,
        name: &str,
        common: &Common,
        flags: Vec<String>,
        outlet: ContainerOutput,
    ) -> Result<(Self, Rc<StderrTrackingSink>), String> {
        let (client, entry) = Self::create(run, program, name, common, flags, &outlet).await?;
        let errors = StderrTrackingSink::new(&outlet, OutputOrigin::Container, String::new());
        let arguments = ["start", "--attach", &entry.object.name];
        let attached = Mutex::new(client.spawn(arguments, Some(errors.clone())).await?);
        Ok((Self { client, attached, entry, remote_host: None, facts: OnceCell::new() }, errors))
    }

    async fn create(
        run: &Containers,
        program: Program,
        name: &str,
        common: &Common,
        mut flags: Vec<String>,
        outlet: &ContainerOutput,
    ) -> Result<(Client, Entry), String> {
        let (kind, name) = (program.kind, run.ledger.next_name(name));
        flags.push(format!("--name={name}"));
        let creation = Creation::new(common, flags, &run.engines.host)
            .map_err(|error| format!("cannot hand the environment to {kind}: {error}"))?;
        let client = Client {
            program,
            engines: run.engines.clone(),
            supervisor: run.supervisor.clone(),
            directory: run.project.clone(),
        };
        let entry = run.ledger.enter(ResourceLocation::Local(kind), &name)?;
        let state = format!("waiting for {kind} to create a container from {}", common.image);
        let remarks = StderrTrackingSink::new(outlet, OutputOrigin::Engine, state);
        let words = client.program.words(&creation.arguments);
        let launch = Launch {
            words,
            directory: &run.project,
            env: &creation.env,
            owner: kind.name(),
            is_cleanup: false,
        };
        let mut creating = run.supervisor.spawn(&launch, Some(remarks.clone())).await?;
        let created = async move {
            let exit = creating.wait().await;
            entry.settle(!matches!(exit, Exit::Code(1..)));
            (exit, entry)
        };
        let created = run.ledger.run_detached(created, remarks.clone().until_pulling());
        let (exit, entry) = outlet.while_waiting(&remarks.last, created).await;
        if !exit.is_success() {
            let cause = format!("{kind} cannot create a container from {}", common.image);
            return Err(format!("{cause}: {}", remarks.reason(&exit)));
        }
        Ok((client, entry))
    }

    fn name(&self) -> &str {
        &self.entry.object.name
    }

    async fn until_started(&self, errors: &StderrTrackingSink) -> Result<(), String> {
        loop {
            // Engines answer only when a start that has begun is over, so this seldom repeats.
            let exit = timeout(Duration::from_millis(50), self.wait()).await.ok();
            let found = self.client.program.inspect(self.name()).await?;
            match (found["State"]["Status"].as_str(), exit) {
                (Some("running" | "exited" | "stopped"), _) => {
                    let _ = self.facts.set(ContainerInfo::of(&found));
                    return Ok(());
                }
                (_, Some(exit)) => {
                    let kind = self.client.program.kind;
                    return Err(format!("{kind} cannot start it: {}", errors.reason(&exit)));
                }
                _ => {}
            }
        }
    }

    pub async fn wait(&self) -> Exit {
        self.attached.lock().await.wait().await
    }

    pub async fn exec(&self, words: Vec<String>) -> Result<Exit, String> {
        let arguments = ["exec", self.name()].into_iter().chain(words.iter().map(String::as_str));
        Ok(self.client.spawn(arguments, None).await?.wait().await)
    }

    pub fn is_on_this_kernel(&self) -> bool {
        self.facts.get().is_some_and(|facts| facts.process.is_some())
    }

    /// As much as can be read of these files of its first process.
    pub async fn read(&self, files: &[&str]) -> String {
        if let Some(process) = self.facts.get().and_then(|facts| facts.process.as_ref()) {
            return files
                .iter()
                .flat_map(|file| std::fs::read_to_string(process.join(file)))
                .collect();
        }
        let cat = procfs::cat(files);
        let arguments: Vec<_> =
            ["exec", self.name()].into_iter().chain(cat.iter().map(String::as_str)).collect();
        match timeout(ENGINE_TIMEOUT, self.client.program.output(&arguments)).await {
            Ok(Ok(output)) => String::from_utf8_lossy_owned(output.stdout),
            _ => String::new(),
        }
    }

    pub async fn connect(&self, port: u16) -> Option<TcpStream> {
        let host = self.remote_host.as_deref().unwrap_or("127.0.0.1");
        timeout(CONNECT_TIMEOUT, TcpStream::connect((host, port))).await.ok()?.ok()
    }

    /// False if it had its time and did not use it.
    pub async fn stop(&self, grace: Duration) -> bool {
        let mut is_in_time = true;
        if !grace.is_zero() && timeout(ENGINE_TIMEOUT, self.would_notice_a_stop()).await == Ok(true)
        {
            let (seconds, asked) = (whole_seconds(grace), Instant::now());
            let (limit, seconds) = (Duration::from_secs(seconds.into()), seconds.to_string());
            let arguments = ["stop", "-t", &seconds, self.name()];
            let stop = async {
                let _ = self.client.program.ask(&arguments).await;
                self.wait().await
            };
            let exit = timeout(limit + ENGINE_TIMEOUT, stop).await;
            is_in_time = asked.elapsed() < limit || exit.is_ok_and(|exit| exit != Exit::Code(137));
        }
        self.entry.remove(0).await;
        // For its last words.
        let _ = timeout(Duration::from_secs(1), self.wait()).await;
        is_in_time
    }

    async fn would_notice_a_stop(&self) -> bool {
        if futures_util::FutureExt::now_or_never(self.wait()).is_some() {
            return false;
        }
        let facts = match self.facts.get() {
            Some(facts) => facts,
            None => match self.client.program.inspect(self.name()).await {
                Ok(found) => self.facts.get_or_init(|| ContainerInfo::of(&found)),
                Err(_) => return false,
            },
        };
        !procfs::ignores_signal(&facts.stop_signal, &self.read(&procfs::SIGNALS).await)
    }
}

impl Client {
    async fn spawn<'a>(
        &self,
        arguments: impl IntoIterator<Item = &'a str>,
        sink: Option<Rc<dyn Sink>>,
    ) -> Result<Process, String> {
        let (words, owner) = (self.program.words(arguments), self.program.kind.name());
        let launch = Launch {
            words,
            directory: &self.directory,
            env: &self.engines.host,
            owner,
            is_cleanup: false,
        };
        self.supervisor.spawn(&launch, sink).await
    }
}

impl ContainerInfo {
    fn of(found: &Value) -> Self {
        let process = PathBuf::from(format!("/proc/{}", found["State"]["Pid"]));
        // The number is the engine's, and may be that of quite another process here.
        let groups = std::fs::read_to_string(process.join("cgroup")).unwrap_or_default();
        Self {
            process: found["Id"].as_str().is_some_and(|id| groups.contains(id)).then_some(process),
            stop_signal: match &found["Config"]["StopSignal"] {
                Value::Number(number) => number.to_string(),
                name => name.as_str().unwrap_or_default().to_owned(),
            },
        }
    }
}

fn body_flags(run: &Containers, spec: &BodySpec) -> Vec<String> {
    let mut flags = vec![format!("--workdir={}", spec.workdir)];
    let project = Path::new(&spec.mounts[0].inner);
    let is_apart =
        |mount: &&Mount| mount.outer.is_dir() && !Path::new(&mount.inner).starts_with(project);
    let mounts = spec.mounts[..1].iter().chain(spec.mounts[1..].iter().filter(is_apart));
    flags.extend(mounts.map(|mount| format!("--volume={}:{}", mount.outer.display(), mount.inner)));
    flags.extend(spec.options.iter().cloned());
    flags.extend(label_flags(run, names::TEST, &spec.name));
    flags
}

fn label_flags(run: &Containers, role: &'static str, name: &str) -> Vec<String> {
    let labels = names::labels(run.ledger.token(), role, name);
    labels.iter().map(|(key, value)| format!("--label={key}={value}")).collect()
}

/// Ports on the loopback of another machine would be of no use to this one.
async fn remote_host(program: &Program, engines: &Engines) -> Option<String> {
    let variable = if program.kind == Kind::Docker { "DOCKER_HOST" } else { "CONTAINER_HOST" };
    let address = match engines.host.non_empty(variable) {
        Some(address) => address.to_owned(),
        None if program.kind == Kind::Docker => {
            let format = "--format={{.Endpoints.docker.Host}}";
            program.ask(&["context", "inspect", format]).await.ok()?
        }
        None => return None,
    };
    let url =
        Url::parse(address.trim()).ok().filter(|url| ["tcp", "ssh"].contains(&url.scheme()))?;
    let host = url.host_str().filter(|host| net::loopback_addresses(host).is_empty())?;
    Some(host.trim_matches(['[', ']']).to_owned())
}

async fn ensure_network(program: &Program, name: &str, shared: &Shared) -> Result<(), String> {
    // One at a time: an older Docker would make two networks of one name.
    let mut known = shared.networks.lock().await;
    let exists = async || program.ask(&["network", "inspect", "--", name]).await.is_ok();
    if !known.contains(name)
        && !exists().await
        && let Err(cause) = program.ask(&["network", "create", "--", name]).await
    {
        // Another run may be creating it.
        sleep(Duration::from_millis(200)).await;
        if !exists().await {
            return Err(format!("cannot create the network {name}: {cause}"));
        }
    }
    known.insert(name.to_owned());
    Ok(())
}

/// Passes output on to a log, and remembers the last thing that was said on stderr.
struct StderrTrackingSink {
    log: Rc<dyn Sink>,
    speaker: OutputOrigin,
    last: RefCell<String>,
    has_spoken: Cell<bool>,
    /// Its test or service is over, and takes no more lines.
    is_abandoned: Cell<bool>,
}

#[derive(PartialEq, Eq)]
enum OutputOrigin {
    /// Its words, such as those of a pull, are notes that no `log` probe sees.
    Engine,
    Container,
}

impl StderrTrackingSink {
    fn new(outlet: &ContainerOutput, speaker: OutputOrigin, state: String) -> Rc<Self> {
        Rc::new(Self {
            log: outlet.log.clone(),
            speaker,
            last: state.into(),
            has_spoken: false.into(),
            is_abandoned: false.into(),
        })
    }

    /// For a creation that nobody wants any more. An engine speaks when it has to pull first.
    async fn until_pulling(self: Rc<Self>) {
        self.is_abandoned.set(true);
        while !self.has_spoken.get() {
            sleep(Duration::from_millis(50)).await;
        }
    }

    fn reason(&self, exit: &Exit) -> String {
        if self.has_spoken.get() { self.last.borrow().clone() } else { exit.to_string() }
    }
}

impl Sink for StderrTrackingSink {
    fn masker(&self) -> Masker {
        self.log.masker()
    }

    fn text(&self, stream: Stream, text: String) {
        if let Some(last) = (stream == Stream::Stderr).then(|| program::complaint(&text)).flatten()
        {
            self.last.replace(last);
            self.has_spoken.set(true);
        }
        match (&self.speaker, stream) {
            (OutputOrigin::Container, _) => self.log.text(stream, text),
            (OutputOrigin::Engine, Stream::Stderr) if !self.is_abandoned.get() => {
                self.log
                    .text(Stream::System, text.lines().map(|line| format!("# {line}\n")).collect());
            }
            _ => {}
        }
    }

    fn raw(&self, stream: Stream, bytes: &[u8]) {
        if self.speaker == OutputOrigin::Container {
            self.log.raw(stream, bytes);
        }
    }
}
