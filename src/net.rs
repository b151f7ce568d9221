//! Async runtimes, loopback listeners, and HTTP clients that work from a static binary.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use reqwest::{ClientBuilder, Url};

pub const LOOPBACK: [IpAddr; 2] =
    [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];

/// Knows `localhost` without `/etc/hosts`.
pub fn client_builder() -> ClientBuilder {
    let builder = reqwest::Client::builder();
    // Only there can a system lack root certificates, as many images do.
    #[cfg(target_os = "linux")]
    let builder = builder.tls_certs_merge(
        webpki_root_certs::TLS_SERVER_ROOT_CERTS
            .iter()
            .filter_map(|root| reqwest::Certificate::from_der(root).ok()),
    );
    builder
        .user_agent(concat!("testfile/", env!("CARGO_PKG_VERSION")))
        .resolve_to_addrs("localhost", &LOOPBACK.map(|ip| SocketAddr::new(ip, 0)))
}

pub fn http_url(text: &str) -> Option<Url> {
    Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
}

/// For requests made outside a run, and so outside its runtime.
pub fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let done = runtime.block_on(work);
    // A name lookup that hangs must not hold the command up.
    runtime.shutdown_background();
    done
}

/// The addresses of a host that is this machine's loopback; none for any other.
pub fn loopback_addresses(host: &str) -> Vec<IpAddr> {
    match host.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(ip) if ip.is_loopback() || ip.is_unspecified() => vec![ip],
        _ if host.eq_ignore_ascii_case("localhost") => LOOPBACK.to_vec(),
        _ => Vec::new(),
    }
}

/// Keeps a statically linked glibc from loading the host's name-service plugins.
pub fn prepare_resolver() {
    #[cfg(all(target_os = "linux", target_env = "gnu", target_feature = "crt-static"))]
    {
        unsafe extern "C" {
            fn __nss_configure_lookup(
                database: *const libc::c_char,
                services: *const libc::c_char,
            ) -> libc::c_int;
        }
        // SAFETY: both arguments are static C strings, and no other thread runs yet.
        unsafe { __nss_configure_lookup(c"hosts".as_ptr(), c"files dns".as_ptr()) };
    }
}

/// Binds both address families, since `localhost` may mean either; a machine may lack IPv6.
pub async fn listen_on_loopback(port: u16) -> Result<Vec<tokio::net::TcpListener>, String> {
    let mut listeners = Vec::new();
    for ip in LOOPBACK {
        match tokio::net::TcpListener::bind((ip, port)).await {
            Ok(listener) => listeners.push(listener),
            Err(error) if ip.is_ipv6() && error.kind() != std::io::ErrorKind::AddrInUse => {}
            Err(error) => return Err(format!("cannot listen on port {port}: {error}")),
        }
    }
    Ok(listeners)
}

/// `block_on` for work that cannot fail; the error is from creating the runtime.
pub fn block_on_infallible<T>(work: impl Future<Output = T>) -> Result<T, String> {
    block_on(async { Ok(work.await) }).map_err(|error| error.to_string())
}
