//! Random ports that nobody else is given.
//!
//! They lie outside the range that the system uses for outgoing connections. Only even
//! numbers are handed out: a UDP socket on the odd neighbour tells other runs that one is
//! taken, and the system releases it however the runner ends.

use std::cell::{Cell, OnceCell};
use std::collections::HashSet;
use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, Ipv6Addr, TcpListener, UdpSocket};
use std::ops::RangeInclusive;

use indexmap::IndexMap;

use crate::document::model::Port;
use crate::plan::scope::Ports;
use crate::plan::suite::Suite;

/// Above the usual fixed ports, and below Kubernetes' node ports.
const PREFERRED: RangeInclusive<u16> = 16_384..=29_998;

pub struct Allocator {
    fixed: HashSet<u16>,
    candidates: OnceCell<Vec<u16>>,
    next: Cell<usize>,
}

/// The ports of one test or document, held until it is dropped.
#[derive(Default)]
pub struct Lease {
    pub numbers: IndexMap<String, u16>,
    random: Vec<(usize, UdpSocket)>,
}

impl Lease {
    pub fn as_text(&self) -> Ports {
        self.numbers.iter().map(|(name, number)| (name.clone(), number.to_string())).collect()
    }

    pub fn random(&self) -> impl Iterator<Item = (&String, &u16)> {
        self.random.iter().filter_map(|(position, _)| self.numbers.get_index(*position))
    }
}

impl Allocator {
    pub fn new(suite: &Suite) -> Self {
        let fixed = suite.contexts().flat_map(|context| context.ports.values()).filter_map(
            |port| match port {
                Port::Fixed(number) => Some(*number),
                Port::Random => None,
            },
        );
        Self {
            fixed: fixed.collect(),
            candidates: OnceCell::new(),
            next: Cell::new(fastrand::usize(..1 << 16)),
        }
    }

    pub fn allocate(&self, ports: &IndexMap<String, Port>) -> Result<Lease, String> {
        let mut lease = Lease::default();
        for (position, (name, port)) in ports.iter().enumerate() {
            let number = match port {
                Port::Fixed(number) => *number,
                Port::Random => {
                    let (number, claim) = self.pick().map_err(|error| {
                        format!("cannot find a free port for `{name}`: {error}")
                    })?;
                    lease.random.push((position, claim));
                    number
                }
            };
            lease.numbers.insert(name.clone(), number);
        }
        Ok(lease)
    }

    fn pick(&self) -> io::Result<(u16, UdpSocket)> {
        let candidates = self.candidates.get_or_init(candidates);
        for _ in candidates {
            let port = candidates[self.next.replace(self.next.get() + 1) % candidates.len()];
            match claim(port) {
                Ok(claim) if !self.fixed.contains(&port) => return Ok((port, claim)),
                // Windows refuses the ports that it has reserved.
                Err(error)
                    if !matches!(
                        error.kind(),
                        ErrorKind::AddrInUse | ErrorKind::PermissionDenied
                    ) =>
                {
                    return Err(error);
                }
                _ => {}
            }
        }
        Err(io::Error::other(format!("all {} candidates are taken", candidates.len())))
    }
}

fn claim(port: u16) -> io::Result<UdpSocket> {
    let claim = UdpSocket::bind((Ipv4Addr::LOCALHOST, port + 1))?;
    TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
    match TcpListener::bind((Ipv6Addr::LOCALHOST, port)) {
        Err(error) if error.kind() == ErrorKind::AddrInUse => Err(error),
        _ => Ok(claim),
    }
}

fn candidates() -> Vec<u16> {
    let outgoing = outgoing_range();
    let usable = |range: RangeInclusive<u16>| {
        range.step_by(2).filter(|port| !outgoing.contains(port)).collect::<Vec<_>>()
    };
    let mut choices = [PREFERRED, 1024..=65_534].into_iter().map(usable);
    choices.find(|ports| ports.len() >= 1000).unwrap_or_else(|| PREFERRED.step_by(2).collect())
}

/// Linux says which it uses; macOS and Windows keep to the standard range.
fn outgoing_range() -> RangeInclusive<u16> {
    let text =
        std::fs::read_to_string("/proc/sys/net/ipv4/ip_local_port_range").unwrap_or_default();
    match text
        .split_whitespace()
        .filter_map(|number| number.parse::<u16>().ok())
        .collect::<Vec<_>>()[..]
    {
        [first, last] => first..=last,
        _ => 49_152..=u16::MAX,
    }
}
