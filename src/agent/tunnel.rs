//! TCP connections carried as frames, alike on both sides.
//!
//! Each has a window of its own, so one whose reader sleeps holds up neither the others nor
//! the command's output.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::rc::Rc;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::sync::{Semaphore, mpsc};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::protocol::{FrameSender, Message, Tunnel};

const WINDOW_BYTES: usize = 512 << 10;
const READ_BYTES: usize = 32 << 10;

/// Dropping it closes every connection.
pub struct Tunnels {
    outbox: FrameSender,
    routes: Rc<RefCell<HashMap<u32, Route>>>,
    closing: CancellationToken,
}

struct Route {
    incoming: mpsc::UnboundedSender<Vec<u8>>,
    credit: Rc<Semaphore>,
    _reset: DropGuard,
}

impl Tunnels {
    pub fn new(outbox: FrameSender) -> Self {
        Self { outbox, routes: Rc::default(), closing: CancellationToken::new() }
    }

    /// Joins a connection on this side to the one that has the same id on the other.
    pub fn join(&self, id: u32, connect: impl Future<Output = io::Result<TcpStream>> + 'static) {
        let (incoming, mut queue) = mpsc::unbounded_channel::<Vec<u8>>();
        let (credit, reset) = (Rc::new(Semaphore::new(WINDOW_BYTES)), CancellationToken::new());
        let route = Route { incoming, credit: credit.clone(), _reset: reset.clone().drop_guard() };
        self.routes.borrow_mut().insert(id, route);
        let (outbox, routes) = (self.outbox.clone(), self.routes.clone());
        let relay = async move {
            let is_delivered = CancellationToken::new();
            let both_ways = async {
                let mut stream = connect.await?;
                stream.set_nodelay(true)?;
                let (mut reader, mut writer) = stream.split();
                let send = async {
                    let mut buffer = vec![0; READ_BYTES];
                    loop {
                        let length = reader.read(&mut buffer).await?;
                        let room = credit.acquire_many(length as u32).await;
                        room.map_err(io::Error::other)?.forget();
                        outbox.send(&Message::Tunnel(id, Tunnel::Data), &buffer[..length]).await?;
                        if length == 0 {
                            return io::Result::Ok(());
                        }
                    }
                };
                let deliver = async {
                    loop {
                        let bytes = queue.recv().await.ok_or(ErrorKind::ConnectionReset)?;
                        if bytes.is_empty() {
                            is_delivered.cancel();
                            return writer.shutdown().await;
                        }
                        writer.write_all(&bytes).await?;
                        outbox.post(&Message::Tunnel(id, Tunnel::Credit(bytes.len() as u32)), &[]);
                    }
                };
                tokio::try_join!(send, deliver)
            };
            // What came before a reset is still delivered.
            let is_reset = async { tokio::join!(is_delivered.cancelled(), reset.cancelled()) };
            tokio::select! {
                relayed = both_ways => if relayed.is_err() {
                    outbox.post(&Message::Tunnel(id, Tunnel::Reset), &[]);
                },
                _ = is_reset => {}
            }
            routes.borrow_mut().remove(&id);
        };
        tokio::task::spawn_local(self.closing.clone().run_until_cancelled_owned(relay));
    }

    pub fn on(&self, id: u32, news: &Tunnel, bytes: Vec<u8>) {
        let mut routes = self.routes.borrow_mut();
        match (news, routes.get(&id)) {
            (Tunnel::Data, Some(route)) => drop(route.incoming.send(bytes)),
            (Tunnel::Credit(bytes), Some(route)) => route.credit.add_permits(*bytes as usize),
            (Tunnel::Reset, _) => drop(routes.remove(&id)),
            _ => {}
        }
    }
}

impl Drop for Tunnels {
    fn drop(&mut self) {
        self.closing.cancel();
    }
}
