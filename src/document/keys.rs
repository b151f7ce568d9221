//! Every key of the format. The decoder takes no other, and the JSON Schema is made of these.

pub struct Key {
    pub name: &'static str,
    pub shape: Shape,
    pub about: &'static str,
}

pub type Keys = &'static [Key];

/// A value as far as an editor can check it.
pub enum Shape {
    /// Numbers and booleans count as text.
    Text,
    /// Text that is not empty.
    Filled,
    Pattern(&'static str),
    /// A pattern that no number or boolean fits.
    Word(&'static str),
    Choice(&'static [&'static str]),
    Boolean,
    Integer(u32, u32),
    Duration,
    Port,
    List(&'static Shape),
    FilledList(&'static Shape),
    /// A list that is neither empty nor repeats itself.
    Distinct(&'static Shape),
    OneOrMore(&'static Shape),
    /// A map from identifiers, which may also hold these characters.
    Named(&'static str, &'static Shape),
    /// One of the schema's definitions.
    Map(&'static str),
}

const fn key(name: &'static str, shape: Shape, about: &'static str) -> Key {
    Key { name, shape, about }
}

pub const BODIES: &[&str] = &["command", "script", "sequence", "parallel", "include", "foreach"];
pub const CODES: &[&str] = &["command", "script"];
pub const PROGRAMS: &[&str] = &["command", "script", "container"];
pub const ONLY_ON_LEAVES: &[&str] = &["retry", "shell", "inputs", "split", "allowEmpty"];
pub const BODIES_WITHOUT_PARALLELISM: &[&str] = &["command", "script", "sequence"];
pub const NOT_WITH_ONCE: &[&str] = &["ready", "stop"];
pub const MAX_RETRIES: u32 = 1_000_000;
pub const MAX_PARTS: u32 = 256;

pub use tables::*;

/// A key on a line, however long.
#[rustfmt::skip]
mod tables {
    use super::Shape::*;
    use super::{Key, Keys, MAX_PARTS, MAX_RETRIES, key};

    const COMMAND: Key = key("command", Filled, "Shell code, run with `sh -c`.");
    const SCRIPT: Key = key("script", Filled, "Shell code that stops at its first error, run with `sh -e -c`.");
    const DESCRIPTION: Key = key("description", Text, "A note for readers.");
    const WORKDIR: Key = key("workdir", Text, "The folder to run in, relative to the enclosing one.");
    const ENV: Key = key("env", Named("", &Text), "Environment variables. Values may use `${{ env.NAME }}`, `${{ ports.NAME }}` and `${{ matrix.NAME }}`.");
    const ENV_FILE: Key = key("envFile", OneOrMore(&Filled), "Files of NAME=value lines, which rank below `env`.");
    const FORWARD_ENV: Key = key("forwardEnv", List(&Text), "The host's variables to pass on; `*` is a wildcard. Tests get only a few essential ones otherwise.");
    const SECRETS: Key = key("secrets", List(&Text), "The names of variables that are taken from the host, and masked in all output.");
    const PORTS: Key = key("ports", Named("", &Port), "Names for ports, used as `${{ ports.NAME }}`: a number, or `random` for a free one.");
    const SERVICES: Key = key("services", Named("-", &Map("service")), "What must be running, by name: started before the tests, and stopped after them.");
    const IMAGE: Key = key("image", Filled, "The image to run.");
    const VOLUMES: Key = key("volumes", List(&Text), "Mounts, each as SOURCE:TARGET.");
    const PULL: Key = key("pull", Choice(&["always", "missing", "never"]), "When the image is fetched.");
    const NETWORK: Key = key("network", Text, "The network to join.");

    pub const DOCUMENT: Keys = &[
        key("version", Integer(0, 0), "The version of the format, which is 0."),
        key("test", Map("test"), "The root test."),
        key("name", Text, "Names the suite in reports, and its node when it is included."),
        ENV, ENV_FILE, FORWARD_ENV, SECRETS, PORTS, SERVICES,
    ];

    pub const TEST: Keys = &[
        key("name", Text, "Its part of a test's path. Without one, it is called by its command or keyword."),
        COMMAND, SCRIPT,
        key("sequence", FilledList(&Map("test")), "Tests that run in order; after a failure the rest are skipped."),
        key("parallel", FilledList(&Map("parallelTest")), "Tests that run at once; a failure leaves the others running."),
        key("include", Filled, "Another Testfile, a folder that holds one, or a glob of either."),
        key("foreach", Map("foreach"), "A glob; `template` is copied for each path that matches."),
        key("template", Map("parallelTest"), "The test that `foreach` copies. It may use `${{ each.path }}`, `each.name`, `each.dir` and `each.absolute`."),
        DESCRIPTION, WORKDIR,
        key("tags", Distinct(&Pattern("^[A-Za-z0-9]+$")), "Letters and digits, for `-t`. The tests below inherit them."),
        key("if", Filled, "A condition, such as `${{ env.TESTFILE_OS }} == linux`. When it is false, the test is skipped."),
        ENV, ENV_FILE, FORWARD_ENV, SECRETS, PORTS, SERVICES,
        key("timeout", Duration, "The limit for its services, `setup` and every attempt together."),
        key("continueOnError", Boolean, "A failure is shown as tolerated, and does not fail the parent."),
        key("setup", Map("hook"), "Runs once the services are ready, before the body."),
        key("teardown", Map("hook"), "Runs after the body, whatever happened, and before the services stop."),
        key("artifacts", FilledList(&Filled), "Globs of files to keep with the run, also after a failure."),
        key("matrix", Map("matrix"), "Lists of values. The test runs once for each combination."),
        key("container", Map("testContainer"), "The container that its commands and scripts run in."),
        key("retry", Map("retry"), "Further attempts after a failure. A late pass is shown as flaky."),
        key("shell", Filled, "Words to use in place of `sh`, such as `bash -euo pipefail`."),
        key("inputs", FilledList(&Filled), "Globs of the files that it depends on. While they stay the same, a pass is cached."),
        key("allowEmpty", Boolean, "An empty or missing JUnit report does not fail the test."),
        key("maxParallel", Integer(1, u32::MAX), "How many of its children run at once."),
        key("needs", Distinct(&Text), "In a `parallel`: the names of the siblings to wait for."),
        key("shard", Choice(&["each", "together"]), "`each` runs it on every shard; `together` keeps all below it on one."),
        key("split", Map("split"), "Files to spread over shards and processes, given to the command as `${{ split.files }}`."),
    ];

    pub const FOREACH: Keys = &[
        key("glob", Filled, "The paths to match, from this file's folder."),
        key("folder", Boolean, "Whether folders match; by default they do."),
        key("file", Boolean, "Whether files match; by default they do not."),
        key("ignore", List(&Text), "Globs of paths to leave out."),
    ];

    pub const RETRY: Keys = &[
        key("count", Integer(1, MAX_RETRIES), "How many further attempts there may be."),
        key("delay", Duration, "The pause between attempts."),
    ];

    pub const SPLIT: Keys = &[
        key("files", OneOrMore(&Filled), "Globs of the files to deal out."),
        key("parts", Integer(1, MAX_PARTS), "How many processes share the files of one shard; 1 by default."),
    ];

    pub const HOOK: Keys = &[
        COMMAND, SCRIPT, ENV, WORKDIR,
        key("timeout", Duration, "The limit for this hook."),
    ];

    pub const TEST_CONTAINER: Keys = &[
        IMAGE, ENV,
        key("workdir", Text, "Where the project is mounted; `/workspace` by default."),
        VOLUMES, PULL, NETWORK,
        key("options", List(&Text), "Further flags for podman or Docker."),
    ];

    pub const SERVICE: Keys = &[
        COMMAND, SCRIPT,
        key("container", Map("serviceContainer"), "Runs it as a container, or on Kubernetes as a pod."),
        DESCRIPTION, WORKDIR, ENV,
        key("needs", List(&Text), "The services beside it that must be ready first."),
        key("shared", Boolean, "Tests that declare the same service use one instance of it."),
        key("once", Boolean, "It runs to its end, like a migration, and must succeed."),
        key("timeout", Duration, "With `once`: the limit for it to end."),
        key("ready", Map("ready"), "How to tell that it is ready. All the probes given must succeed."),
        key("stop", Map("stop"), "How it is stopped."),
    ];

    pub const SERVICE_CONTAINER: Keys = &[
        IMAGE, ENV,
        key("ports", List(&Word("^[^:]+:[0-9]+$")), "Each as HOST_PORT:CONTAINER_PORT, such as `${{ ports.db }}:5432`."),
        VOLUMES, PULL, NETWORK,
        key("entrypoint", FilledList(&Text), "Replaces the image's entrypoint."),
        key("command", List(&Text), "Replaces the image's command."),
        key("context", Text, "On Kubernetes: the context of the kubeconfig."),
        key("namespace", Text, "On Kubernetes: the pod's namespace."),
    ];

    pub const READY: Keys = &[
        key("http", Map("http"), "A URL that must answer."),
        key("tcp", Map("tcp"), "A port that must take a connection."),
        key("log", Map("log"), "A regular expression that its output must match."),
        key("exec", Map("exec"), "A command that must succeed; for a container, inside it."),
        key("delay", Duration, "The pause before the first probe."),
        key("interval", Duration, "The pause between probes."),
        key("timeout", Duration, "The limit for becoming ready; 30s by default."),
    ];

    pub const HTTP: Keys = &[
        key("url", Filled, "The address to ask."),
        key("method", Text, "The request's method; GET by default."),
        key("status", Integer(100, 599), "The status to wait for; by default any 2xx."),
    ];

    pub const TCP: Keys = &[
        key("port", Pattern(r"^\s*[0-9]+\s*$|\$\{\{"), "A number, or a template such as `${{ ports.db }}`."),
        key("host", Text, "Where to connect; this machine by default."),
    ];

    pub const LOG: Keys = &[
        key("pattern", Filled, "The regular expression."),
        key("stream", Choice(&["stdout", "stderr", "any"]), "Which output is searched; `any` by default."),
    ];

    pub const EXEC: Keys = &[
        COMMAND,
        key("host", Boolean, "Runs the command on the host, not in the service's container."),
    ];

    pub const STOP: Keys = &[
        key("signal", Word("^SIG[A-Z0-9]+$"), "The signal that asks it to stop; SIGTERM by default."),
        key("timeout", Duration, "How long it has before it is killed; 10s by default."),
        key("command", Text, "Shell code that stops it."),
    ];
}
