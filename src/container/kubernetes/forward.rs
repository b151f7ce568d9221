//! Ports on loopback that lead into a pod. Each connection gets a tunnel of its own,
//! so whatever happens to it happens to no other.

use std::cell::Cell;
use std::io;
use std::rc::Rc;
use std::time::Duration;

use kube::api::Portforwarder;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, DuplexStream};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::PodHandle;
use super::api::call;

/// A tunnel cannot be half closed. So a client that closes its side after a request
/// keeps the tunnel until the server has been silent for this long.
const LINGER: Duration = Duration::from_secs(2);
/// For the last bytes and the close to reach the pod.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(10);
const ACCEPT_DELAY: Duration = Duration::from_millis(50);
const BUFFER_BYTES: usize = 32 << 10;

pub struct Tunnel {
    pub stream: DuplexStream,
    forwarder: Forwarder,
}

/// The library's task would outlive its handle, and keep the socket.
struct Forwarder(Portforwarder);

impl Drop for Forwarder {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl Tunnel {
    pub(super) async fn open(link: &PodHandle, port: u16) -> Option<Self> {
        match call(link.namespace.pods().portforward(&link.name, &[port])).await {
            Ok(mut opened) => {
                Some(Self { stream: opened.take_stream(port)?, forwarder: Forwarder(opened) })
            }
            Err(refusal) => {
                link.fail_if_denied(refusal);
                None
            }
        }
    }
}

pub async fn serve(link: Rc<PodHandle>, listener: TcpListener, port: u16) {
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            accepted = listener.accept() => match accepted {
                Ok((client, _)) => drop(connections.spawn_local(relay(link.clone(), client, port))),
                // As when descriptors run out; the client waits in the queue.
                Err(_) => sleep(ACCEPT_DELAY).await,
            },
            Some(_) = connections.join_next() => {}
        }
    }
}

async fn relay(link: Rc<PodHandle>, mut client: TcpStream, port: u16) {
    let Some(Tunnel { stream, mut forwarder }) = Tunnel::open(&link, port).await else { return };
    let _ = client.set_nodelay(true);
    let (mut from_pod, mut to_pod) = tokio::io::split(stream);
    let (mut from_client, mut to_client) = client.split();
    let (awaits_reply, replies) = (Cell::new(false), Cell::new(0u64));
    let requests = async {
        let is_closed =
            copy(&mut from_client, &mut to_pod, || awaits_reply.set(true)).await.is_ok();
        let mut seen = None;
        while is_closed && (awaits_reply.get() || seen.is_some()) && seen != Some(replies.get()) {
            seen = Some(replies.get());
            sleep(LINGER).await;
        }
    };
    let on_reply = || {
        awaits_reply.set(false);
        replies.update(|count| count + 1);
    };
    tokio::select! {
        () = requests => {}
        _ = copy(&mut from_pod, &mut to_client, on_reply) => {}
    }
    drop(client);
    let _ = to_pod.shutdown().await;
    // This resolves when the tunnel has closed, with or without an error.
    if let Some(closed) = forwarder.0.take_error(port) {
        let _ = timeout(CLOSE_TIMEOUT, closed).await;
    }
}

async fn copy(
    from: &mut (impl AsyncRead + Unpin),
    to: &mut (impl AsyncWrite + Unpin),
    on_data: impl Fn(),
) -> io::Result<()> {
    let mut buffer = vec![0; BUFFER_BYTES];
    loop {
        let length = from.read(&mut buffer).await?;
        if length == 0 {
            return Ok(());
        }
        on_data();
        to.write_all(&buffer[..length]).await?;
    }
}
