//! This program as it runs in a pod: it takes a folder and a command on stdin, runs that, and
//! sends back the output and files. Secrets come the same way, so no spec or argument holds one.

pub mod file_sync;
pub mod protocol;
pub mod tunnel;

use std::cell::Cell;
use std::fs;
use std::io::{self, Read, Write};
use std::path::Path;
use std::pin::pin;
use std::rc::Rc;
use std::thread;
use std::time::Duration;

use futures_util::future::{OptionFuture, join_all};
use protocol::{
    CHUNK_BYTES, Decoder, Frame, FrameSender, IDLE_TIMEOUT, Message, RunRequest, Tunnel,
};
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio::task::{LocalSet, spawn_local};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_util::sync::CancellationToken;
use tunnel::Tunnels;

use crate::env::Env;
use crate::net;
use crate::process::{self, Exit, Launch, Sink, Stream, Supervisor};
use crate::secrets::masker::Masker;

pub const AGENT_COMMAND: &str = "__agent";
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
/// In place of a version: be the process that cleans up after a killed agent.
const GUARD: &str = "guard";
const ACCEPT_DELAY: Duration = Duration::from_millis(50);

/// `version` is the runner's. An error means that the runner did not get all it came for.
pub fn serve(version: &str) -> Result<(), String> {
    if version == GUARD {
        process::guard();
        return Ok(());
    }
    if version != VERSION {
        return Err(format!("TESTFILE_RUNNER_IMAGE holds testfile {VERSION}, not {version}"));
    }
    process::descriptor_budget();
    net::block_on_infallible(LocalSet::new().run_until(async {
        let (outbox, mut outgoing) = FrameSender::new();
        let runtime = tokio::runtime::Handle::current();
        thread::spawn(move || {
            let mut stdout = io::stdout().lock();
            while let Some(frame) = runtime.block_on(outgoing.next())
                && stdout.write_all(&frame).and_then(|()| stdout.flush()).is_ok()
            {}
        });
        spawn_local(outbox.clone().keep_alive());
        let mut inbox = FrameReceiver::open();
        if let Err(cause) = handle_run_request(&mut inbox, &outbox).await {
            outbox.post(&Message::Failed(cause), &[]);
        }
        while !matches!(inbox.next().await?.0, Message::Bye) {}
        Ok(())
    }))?
}

struct FrameReceiver(mpsc::Receiver<Frame>);

impl FrameReceiver {
    fn open() -> Self {
        let (frames, queue) = mpsc::channel(4);
        thread::spawn(move || {
            let (mut decoder, mut buffer) = (Decoder::default(), vec![0; CHUNK_BYTES]);
            while let Ok(length @ 1..) = io::stdin().read(&mut buffer) {
                decoder.feed(&buffer[..length]);
                while let Some(frame) = decoder.next_frame().ok()? {
                    frames.blocking_send(frame).ok()?;
                }
            }
            Some(())
        });
        Self(queue)
    }

    async fn next(&mut self) -> Result<Frame, String> {
        let frame = timeout(IDLE_TIMEOUT, self.0.recv()).await;
        frame.ok().flatten().ok_or_else(|| "the runner is gone".to_owned())
    }
}

async fn handle_run_request(inbox: &mut FrameReceiver, outbox: &FrameSender) -> Result<(), String> {
    let order = loop {
        if let Message::Run(order) = inbox.next().await?.0 {
            break order;
        }
    };
    for (path, text) in &order.papers {
        fs::write(path, text).map_err(|error| format!("cannot write {path}: {error}"))?;
    }
    let (roots, result) = (order.trees.clone(), order.result.clone());
    let is_watched = result.is_none();
    let unpack = move |files: &mut dyn Read| {
        let unpack = |files: &mut dyn Read| -> io::Result<Vec<_>> {
            roots
                .iter()
                .map(|root| file_sync::Unpacked::from(files, root.as_ref(), is_watched))
                .collect()
        };
        // A project that many pods get is packed once, and compressed.
        match is_watched {
            true => unpack(files),
            false => unpack(&mut io::BufReader::new(flate2::read::GzDecoder::new(files))),
        }
    };
    let trees = protocol::receive_files(async || inbox.next().await, unpack).await?;
    outbox.post(&Message::Ended(run(&order, inbox, outbox).await?), &[]);
    let pack = move |out: &mut dyn Write| match result {
        Some(file) if Path::new(&file).exists() => {
            io::copy(&mut fs::File::open(file)?, out).map(drop)
        }
        Some(_) => Ok(()),
        None => trees.into_iter().try_for_each(|tree| tree.write_changes(out)),
    };
    outbox.send_files(pack).await.map_err(|error| error.to_string())
}

async fn run(
    order: &RunRequest,
    inbox: &mut FrameReceiver,
    outbox: &FrameSender,
) -> Result<Exit, String> {
    let guard = [AGENT_COMMAND.into(), GUARD.into()];
    let supervisor = Supervisor::new(&guard, outbox.backlog.clone())
        .map_err(|error| format!("cannot start the process that guards the command: {error}"))?;
    let (tunnels, last_id) = (Tunnels::new(outbox.clone()), Cell::new(0));
    let mut listeners = Vec::new();
    for &port in &order.ports {
        match net::listen_on_loopback(port).await {
            Ok(bound) => listeners.extend(bound.into_iter().map(|listener| (listener, port))),
            Err(cause) => outbox.post(&Message::Note(format!("its pod {cause}")), &[]),
        }
    }
    let accept = async |(listener, port): &(TcpListener, u16)| {
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                sleep(ACCEPT_DELAY).await;
                continue;
            };
            last_id.update(|id: u32| id.wrapping_add(1));
            outbox.post(&Message::Tunnel(last_id.get(), Tunnel::Open(*port)), &[]);
            tunnels.join(last_id.get(), async { Ok(stream) });
        }
    };
    let mut accepting = pin!(join_all(listeners.iter().map(accept)));
    let mut env = Env::of_host();
    order.env.iter().for_each(|(name, value)| env.set(name, value));
    let (words, directory) = (order.words.clone(), Path::new(&order.directory));
    let launch = Launch { words, directory, env: &env, owner: "the command", is_cleanup: false };
    let sink = Rc::new(Unmasked(outbox.clone()));
    outbox.post(&Message::Started, &[]);
    let mut process = supervisor.spawn(&launch, Some(sink)).await?;
    let mut kill_time = None;
    let exit = loop {
        tokio::select! {
            exit = process.wait() => break exit,
            _ = &mut accepting, if !listeners.is_empty() => {}
            Some(()) = OptionFuture::from(kill_time.map(sleep_until)) => {
                process.end_within(Duration::ZERO, &CancellationToken::new()).await;
                break process.wait().await;
            }
            frame = inbox.next() => match frame? {
                Frame(Message::Tunnel(id, news), bytes) => tunnels.on(id, &news, bytes),
                Frame(Message::Stop(grace), _) => {
                    process.signal("SIGTERM");
                    kill_time = grace.map(|grace| Instant::now() + grace);
                }
                _ => {}
            },
        }
    };
    // As in a container, nothing outlives the command; nor may it write while files are sent.
    drop(process);
    supervisor.close().await;
    Ok(exit)
}

/// Only the runner knows all secrets, so it does the masking.
struct Unmasked(FrameSender);

impl Sink for Unmasked {
    fn masker(&self) -> Masker {
        Masker::default()
    }

    fn text(&self, _: Stream, _: String) {}

    fn raw(&self, stream: Stream, bytes: &[u8]) {
        let message = if stream == Stream::Stderr { Message::Stderr } else { Message::Stdout };
        self.0.post(&message, bytes);
    }
}
