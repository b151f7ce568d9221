//! The runner's end of the one connection to an agent.

use std::future::ready;
use std::io::{self, ErrorKind, Read, Write};
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use futures_util::stream::LocalBoxStream;
use futures_util::{Sink, SinkExt, StreamExt};
use serde_json::Value;
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use super::api::KubeApiError;
use super::binary::Source;
use super::{PodHandle, RETRY_DELAY, RETRYABLE_ERROR_TIMEOUT};
use crate::agent::protocol::{
    self, Decoder, Frame, FrameSender, IDLE_TIMEOUT, Message, RunRequest, Tunnel,
};
use crate::agent::tunnel::Tunnels;
use crate::process::{Exit, Stream};
use crate::{net, text};

/// The first byte of each message of an `exec`.
const STDIN: u8 = 0;
const STDOUT: u8 = 1;
const STDERR: u8 = 2;
const STATUS: u8 = 3;
/// The size in which a cluster relays them; larger and smaller ones cost it more.
const MESSAGE_BYTES: usize = 32 << 10;
/// Until the binary has arrived, nobody is there to say that the pod lives.
const INSTALL_TIMEOUT: Duration = Duration::from_mins(10);
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(5);
const COMPLAINT_BYTES: usize = 2000;

/// Dropping it ends the agent, and the pod as a failure.
pub struct Session {
    pub outbox: FrameSender,
    incoming: Incoming,
    _tasks: JoinSet<()>,
}

struct Incoming {
    messages: LocalBoxStream<'static, Vec<u8>>,
    decoder: Decoder,
    patience: Duration,
    /// From the shell and the cluster, should the agent not get to speak.
    complaint: String,
}

pub enum AgentOutput {
    Output(Stream, Vec<u8>),
    Note(String),
}

impl Session {
    /// None if our own binary does not fit the node.
    pub async fn open(pod: &PodHandle, source: &Source) -> Result<Option<Self>, String> {
        // A new node may run pods before the API server can reach it.
        let (deadline, mut first_cause) = (Instant::now() + RETRYABLE_ERROR_TIMEOUT, None);
        let (mut sink, mut incoming, greeting) = loop {
            let refusal = match greet(pod, source).await {
                Ok(greeted) => break greeted,
                Err(refusal) => refusal,
            };
            let is_refused = matches!(refusal.code, Some(400..500));
            let cause = first_cause.take().unwrap_or_else(|| refusal.into_advice());
            if is_refused || pod.state.borrow().is_over() || Instant::now() > deadline {
                return Err(cause);
            }
            first_cause = Some(cause);
            sleep(RETRY_DELAY).await;
        };
        let unreadable = |error| format!("cannot read this program to send it: {error}");
        let Some(installation) = source.installation(&greeting).await.map_err(unreadable)? else {
            return Ok(None);
        };
        incoming.patience = INSTALL_TIMEOUT;
        let ((outbox, mut outgoing), mut tasks) = (FrameSender::new(), JoinSet::new());
        tasks.spawn_local(outbox.clone().keep_alive());
        tasks.spawn_local(async move {
            let mut write = async |bytes: Vec<u8>| {
                for piece in bytes.chunks(MESSAGE_BYTES) {
                    sink.feed([&[STDIN], piece].concat()).await?;
                }
                sink.flush().await
            };
            for block in installation {
                let Ok(block) = block else { return sink.close().await.unwrap_or_default() };
                if write(block).await.is_err() {
                    return;
                }
            }
            while let Some(frame) = outgoing.next().await
                && write(frame).await.is_ok()
            {}
        });
        Ok(Some(Self { outbox, incoming, _tasks: tasks }))
    }

    /// Returns when the command has started, with what `pack` gave.
    pub async fn deliver<T: Send + 'static>(
        &mut self,
        order: RunRequest,
        pack: impl FnOnce(&mut dyn Write) -> io::Result<T> + Send + 'static,
    ) -> Result<T, String> {
        self.outbox.post(&Message::Run(Box::new(order)), &[]);
        let send = async {
            match self.outbox.send_files(pack).await {
                // The reason is on its way to us.
                Err(error) if error.kind() == ErrorKind::BrokenPipe => std::future::pending().await,
                sent => sent.map_err(|error| error.to_string()),
            }
        };
        let start = async {
            while !matches!(self.incoming.next().await?.0, Message::Started) {}
            Ok(())
        };
        Ok(tokio::try_join!(send, start)?.0)
    }

    /// Until the command ends, passes on what it says, and its connections to these `ports`.
    pub async fn follow(
        &mut self,
        ports: Rc<[u16]>,
        mut hear: impl AsyncFnMut(AgentOutput),
    ) -> Result<Exit, String> {
        let tunnels = Tunnels::new(self.outbox.clone());
        loop {
            let Frame(message, bytes) = self.incoming.next().await?;
            match message {
                Message::Ended(exit) => return Ok(exit),
                Message::Stdout => hear(AgentOutput::Output(Stream::Stdout, bytes)).await,
                Message::Stderr => hear(AgentOutput::Output(Stream::Stderr, bytes)).await,
                Message::Note(note) => hear(AgentOutput::Note(note)).await,
                Message::Tunnel(id, Tunnel::Open(port)) if ports.contains(&port) => {
                    tunnels.join(id, connect_loopback(port));
                }
                Message::Tunnel(id, news) => tunnels.on(id, &news, bytes),
                _ => {}
            }
        }
    }

    pub async fn collect<T: Send + 'static>(
        &mut self,
        read: impl FnOnce(&mut dyn Read) -> io::Result<T> + Send + 'static,
    ) -> Result<T, String> {
        protocol::receive_files(async || self.incoming.next().await, read).await
    }

    /// Lets the pod end as a success.
    pub async fn dismiss(mut self) {
        self.outbox.post(&Message::Bye, &[]);
        let _ = timeout(SHUTDOWN_TIMEOUT, async { while self.incoming.stdout().await.is_ok() {} })
            .await;
    }
}

/// Gives both ways of a new connection, and the first line that came.
async fn greet(
    pod: &PodHandle,
    source: &Source,
) -> Result<(impl Sink<Vec<u8>, Error = ()> + Unpin + use<>, Incoming, String), KubeApiError> {
    let connection = pod.namespace.exec(&pod.name, &pod.container, source.command()).await?;
    let (sink, stream) = connection.into_stream().split();
    let messages =
        stream.take_while(|message| ready(message.is_ok())).filter_map(async |message| {
            Some(message.ok().filter(|message| message.is_binary())?.into_data().to_vec())
        });
    let mut incoming = Incoming {
        messages: messages.boxed_local(),
        decoder: Decoder::default(),
        patience: IDLE_TIMEOUT,
        complaint: String::new(),
    };
    let mut greeting = Vec::new();
    while !greeting.contains(&b'\n') {
        greeting.extend(incoming.stdout().await.map_err(KubeApiError::unanswered)?);
    }
    let sink = sink.sink_map_err(drop).with(|bytes: Vec<u8>| ready(Ok::<_, ()>(bytes.into())));
    Ok((sink, incoming, String::from_utf8_lossy_owned(greeting)))
}

pub async fn connect_loopback(port: u16) -> io::Result<TcpStream> {
    TcpStream::connect(&net::LOOPBACK.map(|ip| SocketAddr::new(ip, port))[..]).await
}

impl Incoming {
    async fn next(&mut self) -> Result<Frame, String> {
        loop {
            match self.decoder.next_frame().map_err(|error| error.to_string())? {
                Some(Frame(Message::Failed(cause), _)) => {
                    return Err(format!("in its pod: {cause}"));
                }
                Some(frame) => return Ok(frame),
                None => {
                    let bytes = self.stdout().await?;
                    self.patience = IDLE_TIMEOUT;
                    self.decoder.feed(&bytes);
                }
            }
        }
    }

    async fn stdout(&mut self) -> Result<Vec<u8>, String> {
        let silent = format!("its pod has been silent for {}", text::duration(self.patience));
        while let Some(message) =
            timeout(self.patience, self.messages.next()).await.map_err(|_| silent.clone())?
        {
            match message.split_first() {
                Some((&STDOUT, bytes @ [_, ..])) => return Ok(bytes.to_vec()),
                Some((&STDERR, bytes)) if self.complaint.len() < COMPLAINT_BYTES => {
                    self.complaint += &String::from_utf8_lossy(bytes);
                }
                Some((&STATUS, bytes @ [_, ..])) => {
                    let status: Value = serde_json::from_slice(bytes).unwrap_or_default();
                    if self.complaint.is_empty() {
                        self.complaint += status["message"].as_str().unwrap_or_default();
                    }
                    break;
                }
                _ => {}
            }
        }
        Err(match text::cut(self.complaint.trim(), COMPLAINT_BYTES) {
            complaint if complaint.is_empty() => "the connection to its pod broke".to_owned(),
            complaint => format!("the connection to its pod ended: {complaint}"),
        })
    }
}
