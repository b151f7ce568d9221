//! What the kernel says about a container, read from the files below its `/proc/1`.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

pub const SOCKETS: [&str; 2] = ["net/tcp", "net/tcp6"];
pub const SIGNALS: [&str; 2] = ["status", "wchan"];

const LISTEN: &str = "0A";

/// The command that prints these files from inside.
pub fn cat(files: &[&str]) -> Vec<String> {
    let paths = files.iter().map(|file| format!("/proc/1/{file}"));
    ["cat".to_owned()].into_iter().chain(paths).collect()
}

/// Each listening port, and whether it is bound to loopback only. None if this is no socket table.
pub fn listeners(table: &str) -> Option<Vec<(u16, bool)>> {
    let listener = |line: &str| {
        let [_, local, _, LISTEN, ..] = line.split_whitespace().collect::<Vec<_>>()[..] else {
            return None;
        };
        let (address, port) = local.split_once(':')?;
        // Each group of four bytes is printed as a little-endian number.
        let mut bytes = hex::decode(address).ok()?;
        bytes.chunks_mut(4).for_each(<[u8]>::reverse);
        let address: IpAddr = match <[u8; 4]>::try_from(bytes) {
            Ok(short) => Ipv4Addr::from(short).into(),
            Err(long) => Ipv6Addr::from(<[u8; 16]>::try_from(long).ok()?).to_canonical(),
        };
        Some((u16::from_str_radix(port, 16).ok()?, address.is_loopback()))
    };
    table.contains("local_address").then(|| table.lines().filter_map(listener).collect())
}

/// Whether a container's first process would never notice this signal: the kernel drops
/// those for which it has no handler. False when in doubt.
pub fn ignores_signal(signal: &str, status: &str) -> bool {
    let field = |name| status.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
    let bit = signal_number(signal).map(|number| 1u64 << (number - 1));
    let lacks = |name| {
        let set = field(name).and_then(|set| u64::from_str_radix(set, 16).ok());
        set.zip(bit).is_some_and(|(set, bit)| set & bit == 0)
    };
    // A signal that is awaited with `sigwait`, as by tini and dumb-init, shows in neither set.
    let may_await_it = status.contains("sigtimedwait")
        || field("Name:").is_none_or(|name| name.contains("init") || name.contains("tini"));
    lacks("SigCgt:") && lacks("SigBlk:") && !may_await_it
}

/// As Linux counts, whatever this machine is.
fn signal_number(signal: &str) -> Option<u32> {
    let number = match signal.trim_start_matches("SIG") {
        "HUP" => 1,
        "INT" => 2,
        "QUIT" => 3,
        "" | "TERM" => 15,
        number => number.parse().ok()?,
    };
    (1..=64).contains(&number).then_some(number)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_listening_sockets_count_and_loopback_is_told_apart() {
        let table = "  sl  local_address rem_address   st tx_queue
            0: 00000000:1538 00000000:0000 0A 00000000:00000000
            1: 0100007F:6989 00000000:0000 0A 00000000:00000000
            2: 0200110A:1F90 0100110A:D431 01 00000000:00000000
            0: 00000000000000000000000001000000:0050 00000000000000000000000000000000:0000 0A 0
            1: 0000000000000000FFFF00000100007F:0051 00000000000000000000000000000000:0000 0A 0
            2: 00000000000000000000000000000000:0052 00000000000000000000000000000000:0000 0A 0";
        assert_eq!(
            listeners(table).unwrap(),
            [(5432, false), (27017, true), (80, true), (81, true), (82, false)]
        );
        assert_eq!(listeners("exec: \"cat\": executable file not found"), None);
    }

    #[test]
    fn a_process_is_deaf_only_if_nothing_suggests_otherwise() {
        let status = |name, blocked, caught| {
            format!("Name:\t{name}\nSigBlk:\t{blocked:016x}\nSigCgt:\t{caught:016x}\n")
        };
        assert!(ignores_signal("", &status("sh", 0, 0x10002)));
        assert!(ignores_signal("15", &status("sleep", 0, 0)));
        assert!(!ignores_signal("SIGINT", &status("sh", 0, 0x10002)));
        assert!(!ignores_signal("SIGTERM", &status("server", 0x4000, 0)));
        assert!(!ignores_signal("SIGTERM", &status("tini", 0, 0)));
        assert!(!ignores_signal("SIGTERM", &(status("server", 0, 0) + "do_sigtimedwait")));
        assert!(!ignores_signal("SIGRTMIN+3", &status("sleep", 0, 0)));
        assert!(!ignores_signal("SIGTERM", ""));
    }
}
