//! One try of a readiness probe.

use std::cell::OnceCell;
use std::error::Error;
use std::io;
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use futures_util::future::select_ok;
use reqwest::{Client, Method, Url};
use tokio::net::{TcpStream, lookup_host};
use tokio::time::timeout;

use super::instance::Instance;
use super::log_probe::LogProbe;
use crate::document::model;
use crate::document::template::Template;
use crate::engine::command::sh;
use crate::plan::scope::Scope;
use crate::{net, text};

const HTTP_LIMIT: Duration = Duration::from_secs(5);
const TCP_LIMIT: Duration = Duration::from_secs(2);
const EXEC_LIMIT: Duration = Duration::from_secs(10);
/// A listener on loopback answers at once, while Windows takes two seconds to refuse.
const LOOPBACK_LIMIT: Duration = Duration::from_millis(if cfg!(windows) { 100 } else { 2000 });

pub enum Probe {
    /// The URL is also kept as written: parsing may re-spell a secret in it, which would then escape masking.
    Http {
        written: String,
        url: Url,
        method: Method,
        status: Option<u16>,
        client: OnceCell<Result<Client, String>>,
    },
    Tcp {
        host: String,
        port: u16,
    },
    Log(Rc<LogProbe>),
    Exec {
        command: String,
        on_host: bool,
    },
}

impl Probe {
    pub fn new(probe: &model::Probe, scope: &Scope) -> Result<Self, String> {
        let or = |given: &Option<Template>, default: &str| {
            given.as_ref().map_or(Ok(default.to_owned()), |given| given.resolve(scope))
        };
        Ok(match probe {
            model::Probe::Http { url, method, status } => {
                let (written, method) = (url.resolve(scope)?, or(method, "GET")?);
                Self::Http {
                    url: net::http_url(&written).ok_or_else(|| {
                        format!("`{written}` is not a URL that starts with http:// or https://")
                    })?,
                    method: method
                        .to_uppercase()
                        .parse()
                        .map_err(|_| format!("`{method}` is not an HTTP method"))?,
                    status: *status,
                    client: OnceCell::new(),
                    written,
                }
            }
            model::Probe::Tcp { port, host } => {
                let port = port.resolve(scope)?;
                Self::Tcp {
                    port: port.trim().parse().map_err(|_| format!("`{port}` is not a port"))?,
                    host: or(host, "localhost")?,
                }
            }
            model::Probe::Log { pattern, stream } => {
                Self::Log(Rc::new(LogProbe::new(pattern.resolve(scope)?, *stream)?))
            }
            model::Probe::Exec { command, on_host } => {
                Self::Exec { command: command.resolve(scope)?, on_host: *on_host }
            }
        })
    }

    fn loopback(&self) -> Option<(&str, u16)> {
        let (host, port) = match self {
            Self::Http { url, .. } => (url.host_str()?, url.port_or_known_default()?),
            Self::Tcp { host, port } => (host.as_str(), *port),
            _ => return None,
        };
        (!net::loopback_addresses(host).is_empty()).then_some((host, port))
    }

    pub fn loopback_port(&self) -> Option<u16> {
        self.loopback().map(|(_, port)| port)
    }

    /// Its loopback port, if something listens there.
    pub async fn answering_port(&self) -> Option<u16> {
        let (host, port) = self.loopback()?;
        timeout(LOOPBACK_LIMIT, connect(host, port)).await.ok()?.ok().map(|_| port)
    }

    /// An error names the probe and what it met.
    pub async fn attempt(&self, instance: &Instance) -> Result<(), String> {
        match self {
            Self::Http { written, url, method, status, client } => {
                let client =
                    client.get_or_init(|| http_client(self.loopback().is_some())).as_ref()?;
                let request = async {
                    let reply = client
                        .request(method.clone(), url.clone())
                        .send()
                        .await
                        .map_err(|error| root_cause(&error.without_url()))?;
                    let is_wanted = status
                        .map_or(reply.status().is_success(), |wanted| reply.status() == wanted);
                    if is_wanted { Ok(()) } else { Err(format!("status {}", reply.status())) }
                };
                within(HTTP_LIMIT, request)
                    .await
                    .map_err(|cause| format!("http {written}: {cause}"))
            }
            Self::Tcp { host, port } => {
                let limit = if self.loopback().is_some() { LOOPBACK_LIMIT } else { TCP_LIMIT };
                let connected = async {
                    connect(host, *port).await.map(drop).map_err(|error| error.to_string())
                };
                let named = |cause| format!("tcp {host}:{port}: {cause}");
                let is_ours = self.loopback().is_some()
                    || instance.container().is_some_and(|container| container.is_behind(host));
                if is_ours && !instance.is_really_open(*port).await {
                    return Err(named("the container does not listen there".to_owned()));
                }
                within(limit, connected).await.map_err(named)
            }
            Self::Log(probe) if probe.matches() => Ok(()),
            Self::Log(probe) => Err(format!("log `{}`: no match", probe.pattern)),
            Self::Exec { command, on_host } => {
                let run = async {
                    let words = sh(command.clone(), false);
                    let exit = match instance.container().filter(|_| !on_host) {
                        Some(container) => Box::pin(container.exec(words)).await?,
                        None => instance.spawn(words, None, false).await?.wait().await,
                    };
                    if exit.is_success() { Ok(()) } else { Err(exit.to_string()) }
                };
                within(EXEC_LIMIT, run).await.map_err(|cause| format!("exec `{command}`: {cause}"))
            }
        }
    }
}

async fn within(
    limit: Duration,
    attempt: impl Future<Output = Result<(), String>>,
) -> Result<(), String> {
    timeout(limit, attempt)
        .await
        .unwrap_or_else(|_| Err(format!("no answer within {}", text::duration(limit))))
}

fn http_client(is_loopback: bool) -> Result<Client, String> {
    // An idle connection would keep a server from stopping gracefully.
    let builder = net::client_builder().pool_max_idle_per_host(0);
    if is_loopback { builder.no_proxy() } else { builder }
        .build()
        .map_err(|error| root_cause(&error))
}

fn root_cause(error: &dyn Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

/// Tries every address of the host at once.
async fn connect(host: &str, port: u16) -> io::Result<TcpStream> {
    let mut addresses: Vec<_> =
        net::loopback_addresses(host).into_iter().map(|ip| SocketAddr::new(ip, port)).collect();
    if addresses.is_empty() {
        addresses.extend(lookup_host((host, port)).await?);
    }
    if addresses.is_empty() {
        return Err(io::ErrorKind::NotFound.into());
    }
    let attempt = async |address| {
        let stream = TcpStream::connect(address).await?;
        // With no listener, a socket can end up connected to itself.
        if stream.local_addr()? == address {
            Err(io::ErrorKind::ConnectionRefused.into())
        } else {
            Ok(stream)
        }
    };
    select_ok(addresses.into_iter().map(|address| Box::pin(attempt(address))))
        .await
        .map(|(stream, _)| stream)
}
