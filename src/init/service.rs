//! Container services, from Compose or a workflow: random ports, a probe, and how tests find them.

use std::time::Duration;

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::draft::{Draft, without_empty};
use super::names;

pub const READY_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, PartialEq)]
enum Family {
    Postgres,
    Mysql,
    Redis,
    Mongo,
    Other,
}

/// The last part of an image's name, its family and its port.
#[rustfmt::skip]
const KNOWN: [(&str, Family, u16); 14] = [
    ("postgres", Family::Postgres, 5432), ("postgresql", Family::Postgres, 5432),
    ("postgis", Family::Postgres, 5432), ("pgvector", Family::Postgres, 5432),
    ("timescaledb", Family::Postgres, 5432), ("mysql", Family::Mysql, 3306),
    ("mariadb", Family::Mysql, 3306), ("redis", Family::Redis, 6379),
    ("valkey", Family::Redis, 6379), ("mongo", Family::Mongo, 27017),
    ("memcached", Family::Other, 11211), ("rabbitmq", Family::Other, 5672),
    ("nats", Family::Other, 4222), ("elasticsearch", Family::Other, 9200),
];

/// All text is in the Testfile's template form, but for `host`.
#[derive(Default)]
pub struct Service {
    /// Its name in the source, by which other containers reach it.
    pub host: String,
    pub name: String,
    pub image: String,
    pub env: IndexMap<String, String>,
    pub ports: Vec<Port>,
    pub volumes: Vec<String>,
    pub entrypoint: Vec<String>,
    pub command: Vec<String>,
    pub network: Option<String>,
    pub needs: Vec<String>,
    pub health_check: Option<String>,
    pub patience: Duration,
    pub once: bool,
}

pub struct Port {
    pub inner: u16,
    /// Where the source published it.
    pub outer: Option<u16>,
    name: String,
}

impl Port {
    pub fn template(&self) -> String {
        format!("${{{{ ports.{} }}}}", self.name)
    }
}

impl Service {
    /// Takes the name in the draft.
    pub fn new(host: &str, draft: &mut Draft) -> Self {
        let name =
            names::unique(&names::identifier(host, "-"), |name| draft.services.contains_key(name));
        draft.services.insert(name.clone(), Value::Null);
        Self { host: host.to_owned(), name, ..Self::default() }
    }

    fn known(&self) -> Option<(Family, u16)> {
        let name = self.image.rsplit('/').next()?.split([':', '@']).next()?;
        KNOWN.iter().find(|known| known.0 == name).map(|&(_, family, port)| (family, port))
    }

    /// Each mapping is `[[ADDRESS:]OUTER:]INNER[/PROTOCOL]`. With none, a known image gets its own.
    pub fn publish(&mut self, mappings: &[String], draft: &mut Draft) {
        let usual = self.known().filter(|_| mappings.is_empty() && !self.once);
        for mapping in mappings.iter().cloned().chain(usual.map(|(_, port)| port.to_string())) {
            let mut numbers =
                mapping.trim_end_matches("/tcp").rsplit(':').map(|part| part.parse().ok());
            let Some(inner) = numbers.next().flatten().filter(|&port| port > 0) else {
                let what = format!("the port {mapping} of {}", self.host);
                draft.leave_out(&what, "it is not a single TCP port");
                continue;
            };
            if self.ports.iter().all(|port| port.inner != inner) {
                let name = match self.ports.is_empty() {
                    true => names::identifier(&self.name, ""),
                    false => names::identifier(&format!("{}_{inner}", self.name), ""),
                };
                let name = names::unique(&name, |name| draft.ports.contains(name));
                draft.ports.insert(name.clone());
                self.ports.push(Port { inner, outer: numbers.next().flatten(), name });
            }
        }
    }

    fn main_port(&self) -> Option<&Port> {
        let usual = self.known().map(|(_, port)| port);
        self.ports.iter().find(|port| Some(port.inner) == usual).or(self.ports.first())
    }

    pub fn add_to(&self, draft: &mut Draft) {
        let ports: Vec<_> =
            self.ports.iter().map(|port| format!("{}:{}", port.template(), port.inner)).collect();
        let container = without_empty(json!({
            "image": self.image,
            "entrypoint": self.entrypoint,
            "command": self.command,
            "ports": ports,
            "network": self.network,
            "volumes": self.volumes,
            "env": self.env,
        }));
        let ready = self.ready();
        if ready.is_none() && !self.once {
            let name = &self.name;
            draft.notes.insert(format!(
                "{name} has no port or health check to wait for: give it a `ready`"
            ));
        }
        let service = json!({
            "needs": self.needs,
            "once": self.once.then_some(true),
            "container": container,
            "ready": ready,
        });
        draft.services.insert(self.name.clone(), without_empty(service));
        for (name, value) in self.variables() {
            draft.env.entry(name).or_insert(value);
        }
    }

    /// The source's interval is left behind: without one, readiness is seen at once.
    fn ready(&self) -> Option<Value> {
        let timeout = format!("{}s", self.patience.max(READY_TIMEOUT).as_secs());
        let family = self.known().map(|(family, _)| family);
        let usual = match self.main_port().map(|port| (family, port.inner)) {
            // It accepts connections some time before it takes queries.
            Some((Some(Family::Postgres), 5432)) => Some("pg_isready -h 127.0.0.1"),
            _ => None,
        };
        match self.health_check.as_deref().or(usual) {
            _ if self.once => None,
            Some(command) => Some(json!({"exec": command, "timeout": timeout})),
            None => Some(json!({"tcp": self.main_port()?.template(), "timeout": timeout})),
        }
    }

    /// The names under which clients usually look for such a service.
    fn variables(&self) -> Vec<(String, String)> {
        let Some(port) = self.main_port().map(Port::template) else { return Vec::new() };
        let setting =
            |names: &[&str]| names.iter().find_map(|&name| self.env.get(name)).map(String::as_str);
        let url = |scheme: &str, user: Option<&str>, password: Option<&str>, database: &str| {
            let login: Vec<_> = user.into_iter().chain(password).map(url_part).collect();
            let login = if user.is_some() { login.join(":") + "@" } else { String::new() };
            format!("{scheme}://{login}127.0.0.1:{port}/{}", url_part(database))
        };
        let (name, value) = match self.known().map(|(family, _)| family) {
            Some(Family::Postgres) => {
                let user = setting(&["POSTGRES_USER"]).unwrap_or("postgres");
                let database = setting(&["POSTGRES_DB"]).unwrap_or(user);
                (
                    "DATABASE_URL",
                    url("postgresql", Some(user), setting(&["POSTGRES_PASSWORD"]), database),
                )
            }
            Some(Family::Mysql) => {
                let either =
                    |key: &str| setting(&[&format!("MYSQL_{key}"), &format!("MARIADB_{key}")]);
                let user = either("USER");
                let password = either(if user.is_some() { "PASSWORD" } else { "ROOT_PASSWORD" });
                let database = either("DATABASE").unwrap_or_default();
                ("DATABASE_URL", url("mysql", user.or(Some("root")), password, database))
            }
            Some(Family::Redis) => ("REDIS_URL", url("redis", None, None, "0")),
            Some(Family::Mongo) => {
                let root = |key: &str| setting(&[&format!("MONGO_INITDB_ROOT_{key}")]);
                ("MONGODB_URI", url("mongodb", root("USERNAME"), root("PASSWORD"), ""))
            }
            _ => ("", String::new()),
        };
        let ports =
            self.ports.iter().map(|port| (port.name.to_uppercase() + "_PORT", port.template()));
        (!name.is_empty()).then(|| (name.to_owned(), value)).into_iter().chain(ports).collect()
    }

    /// The places in `text` where `host` is a whole host name, with the port that follows it.
    fn addresses<'t>(host: &str, text: &'t str) -> Vec<(usize, Option<&'t str>)> {
        let is_name = |c: char| c.is_alphanumeric() || "._-".contains(c);
        let address = |(at, _): (usize, &str)| {
            let (before, after) = (&text[..at], &text[at + host.len()..]);
            let digits = after.strip_prefix(':').map(|rest| {
                &rest[..rest.find(|c: char| !c.is_ascii_digit()).unwrap_or(rest.len())]
            });
            let port = digits.filter(|digits| !digits.is_empty());
            // In `postgres://postgres:1234@db`, neither of the first two is a host.
            let is_login =
                after.split(['/', ' ', ',']).next().is_some_and(|rest| rest.contains('@'));
            let is_in_url = before.ends_with("://") || before.ends_with('@');
            let is_whole = !before.ends_with(is_name) && !after.starts_with(is_name);
            (is_whole && !is_login && (port.is_some() || is_in_url)).then_some((at, port))
        };
        text.match_indices(host).filter_map(address).collect()
    }

    /// Whether another container's variable or argument points here.
    pub fn is_named_by(&self, key: &str, value: &str) -> bool {
        value == self.host && is_host_key(key) || !Self::addresses(&self.host, value).is_empty()
    }

    /// `text` with this service's old addresses, from a container or the host, made the new ones.
    pub fn redirect(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for host in ["localhost", "127.0.0.1", self.host.as_str()] {
            let is_inside = host == self.host;
            for (at, digits) in Self::addresses(host, &text.clone()).into_iter().rev() {
                let usual = self.known().map(|(_, port)| port);
                // A URL without a port means the usual one of its scheme, which `http` never is.
                let implied = usual.filter(|_| !text[..at].contains("http"));
                let number = digits.map_or(implied, |digits| digits.parse().ok());
                let old = |port: &Port| if is_inside { Some(port.inner) } else { port.outer };
                if let Some(port) =
                    self.ports.iter().find(|port| number.is_some() && old(port) == number)
                {
                    let end = at + host.len() + digits.map_or(0, |digits| digits.len() + 1);
                    text.replace_range(at..end, &format!("127.0.0.1:{}", port.template()));
                }
            }
        }
        text
    }

    /// Also knows a host and a port that stand in variables of their own.
    pub fn redirect_variable(&self, key: &str, value: &str) -> String {
        let is_old =
            |port: &&Port| [Some(port.inner), port.outer].contains(&value.parse().ok().or(Some(0)));
        match self.ports.iter().find(is_old) {
            Some(port) if key.ends_with("PORT") && key != "PORT" => port.template(),
            _ if value == self.host && is_host_key(key) => "127.0.0.1".to_owned(),
            _ => self.redirect(value),
        }
    }
}

fn is_host_key(key: &str) -> bool {
    ["HOST", "HOSTNAME", "SERVER", "ADDR", "ADDRESS"].iter().any(|end| key.ends_with(end))
}

fn url_part(text: &str) -> String {
    const RESERVED: &percent_encoding::AsciiSet =
        &percent_encoding::NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
    match text.contains("${{") {
        true => text.to_owned(),
        false => percent_encoding::utf8_percent_encode(text, RESERVED).to_string(),
    }
}
