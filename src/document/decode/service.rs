//! The shape of services, their probes and their way of stopping.

use std::time::Duration;

use fancy_regex::{Regex, RegexBuilder};

use super::values::{
    boolean, choice, code, container, duration, integer, list, named, non_empty_list,
    non_empty_template, string, template, templates, vars,
};
use super::{Fields, needs};
use crate::document::diagnostic::LoadResult;
use crate::document::keys;
use crate::document::model::{
    LogStream, Probe, Program, Ready, Service, ServiceContainer, Services, Stop,
};
use crate::document::node::Node;
use crate::document::template::Template;

pub fn services(node: &Node) -> LoadResult<Services> {
    let mut services = named(node, "-", service)?;
    let siblings: Vec<_> = node.map()?.iter().map(|(name, entry)| (&**name, &entry.node)).collect();
    for (service, needs) in services.values_mut().zip(needs::resolve(&siblings)?) {
        service.needs = needs;
    }
    Ok(services)
}

fn service(node: &Node) -> LoadResult<Service> {
    let fields = Fields::of(node, keys::SERVICE)?;
    let once = fields.or_default("once", boolean)?;
    if once {
        fields
            .forbid(keys::NOT_WITH_ONCE, "does not go with `once: true`, which runs to its end")?;
    } else {
        fields.forbid(
            &["timeout"],
            "needs `once: true`; to limit the wait for readiness, use `ready.timeout`",
        )?;
    }
    fields.optional("description", string)?;
    fields.optional("needs", |node| list(node, string))?;
    Ok(Service {
        program: match fields.one_of(keys::PROGRAMS)? {
            "container" => {
                Program::Container(Box::new(fields.required("container", service_container)?))
            }
            key => Program::Process(code(&fields, key)?),
        },
        workdir: fields.optional("workdir", template)?,
        env: fields.or_default("env", vars)?,
        needs: Vec::new(),
        shared: fields.or_default("shared", boolean)?,
        once,
        timeout: fields.optional("timeout", duration)?,
        ready: fields.optional("ready", ready)?,
        stop: fields.or_default("stop", stop)?,
    })
}

fn service_container(node: &Node) -> LoadResult<ServiceContainer> {
    let fields = Fields::of(node, keys::SERVICE_CONTAINER)?;
    Ok(ServiceContainer {
        common: container(&fields)?,
        ports: fields.or_default("ports", |node| list(node, port_mapping))?,
        entrypoint: fields.or_default("entrypoint", |node| non_empty_list(node, template))?,
        command: fields.or_default("command", templates)?,
        context: fields.optional("context", template)?,
        namespace: fields.optional("namespace", template)?,
    })
}

fn port_mapping(node: &Node) -> LoadResult<Template> {
    match node.text()?.split_once(':') {
        Some((host, inner))
            if !host.is_empty()
                && !inner.is_empty()
                && inner.bytes().all(|b| b.is_ascii_digit()) =>
        {
            template(node)
        }
        _ => Err(node
            .span
            .error("expected HOST_PORT:CONTAINER_PORT, such as \"${{ ports.db }}:5432\"")),
    }
}

fn ready(node: &Node) -> LoadResult<Ready> {
    let fields = Fields::of(node, keys::READY)?;
    let probes = [
        fields.optional("http", http)?,
        fields.optional("tcp", tcp)?,
        fields.optional("log", log)?,
        fields.optional("exec", exec)?,
    ];
    let probes: Vec<_> = probes.into_iter().flatten().collect();
    if probes.is_empty() {
        return Err(node.span.error("`ready` needs at least one of http, tcp, log, exec"));
    }
    Ok(Ready {
        probes,
        delay: fields.or_default("delay", duration)?,
        interval: fields.optional("interval", duration)?,
        timeout: fields.optional("timeout", duration)?.unwrap_or(Duration::from_secs(30)),
    })
}

fn http(node: &Node) -> LoadResult<Probe> {
    let fields = Fields::or_short_form(node, keys::HTTP)?;
    Ok(Probe::Http {
        url: fields.required("url", non_empty_template)?,
        method: fields.optional("method", template)?,
        status: fields.optional("status", |node| integer(node, 100..=599))?,
    })
}

fn tcp(node: &Node) -> LoadResult<Probe> {
    let fields = Fields::or_short_form(node, keys::TCP)?;
    let port = |node: &Node| {
        let port = template(node)?;
        if port.is_constant() && !port.as_written().trim().parse::<u16>().is_ok_and(|port| port > 0)
        {
            return Err(node.span.error(
                "expected a port from 1 to 65535; for another host, write `{host: …, port: …}`",
            ));
        }
        Ok(port)
    };
    Ok(Probe::Tcp {
        port: fields.required("port", port)?,
        host: fields.optional("host", template)?,
    })
}

fn log(node: &Node) -> LoadResult<Probe> {
    let fields = Fields::or_short_form(node, keys::LOG)?;
    let pattern = |node: &Node| {
        let pattern = non_empty_template(node)?;
        if pattern.is_constant() {
            log_pattern(pattern.as_written()).map_err(|cause| node.span.error(cause))?;
        }
        Ok(pattern)
    };
    let streams =
        [("stdout", LogStream::Stdout), ("stderr", LogStream::Stderr), ("any", LogStream::Any)];
    Ok(Probe::Log {
        pattern: fields.required("pattern", pattern)?,
        stream: fields.optional("stream", |node| choice(node, &streams))?.unwrap_or(LogStream::Any),
    })
}

/// Compiles the regular expression of a `log` probe.
pub fn log_pattern(pattern: &str) -> Result<Regex, String> {
    // JavaScript's spelling of "any character".
    RegexBuilder::new(&pattern.replace("[^]", r"[\s\S]"))
        .multi_line(true)
        .crlf(true)
        .build()
        .map_err(|error| format!("the `log` pattern is not a valid regular expression: {error}"))
}

fn exec(node: &Node) -> LoadResult<Probe> {
    let fields = Fields::or_short_form(node, keys::EXEC)?;
    Ok(Probe::Exec {
        command: fields.required("command", non_empty_template)?,
        on_host: fields.or_default("host", boolean)?,
    })
}

fn stop(node: &Node) -> LoadResult<Stop> {
    let fields = Fields::of(node, keys::STOP)?;
    let signal = |node: &Node| {
        let name = string(node)?;
        match name.strip_prefix("SIG") {
            Some(rest)
                if !rest.is_empty()
                    && rest.bytes().all(|b| b.is_ascii_uppercase() || b.is_ascii_digit()) =>
            {
                Ok(name)
            }
            _ => Err(node.span.error("expected a signal's name, such as SIGINT")),
        }
    };
    let default = Stop::default();
    Ok(Stop {
        signal: fields.optional("signal", signal)?.unwrap_or(default.signal),
        timeout: fields.optional("timeout", duration)?.unwrap_or(default.timeout),
        command: fields.optional("command", template)?,
    })
}
