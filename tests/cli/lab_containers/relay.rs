//! A line between the runner and the API server that can be overheard, and can fail.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use serde_json::Value;

use super::Lab;
use crate::harness::Running;

pub struct Relay {
    state: Arc<Mutex<State>>,
    /// It adds the TLS.
    _proxy: Running,
}

#[derive(Default)]
struct State {
    clients: Vec<TcpStream>,
    /// So many of the first clients hear nothing more.
    silenced: usize,
    requests: String,
    doomed: Option<&'static str>,
}

impl Relay {
    /// Rewrites the lab's kubeconfig.
    pub fn before(lab: &Lab) -> Self {
        let mut config: Value = serde_json::from_str(&lab.home.read("kubeconfig")).unwrap();
        lab.home.write("direct", config.to_string());
        let arguments = ["proxy", "--kubeconfig=direct", "--port=0", "--reject-paths=^$"];
        let mut proxy = lab.home.program("kubectl").args(&arguments).spawn();
        let mut said = String::new();
        BufReader::new(proxy.child().stdout.as_mut().unwrap()).read_line(&mut said).unwrap();
        let address = said.split_whitespace().last().unwrap().to_owned();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        config["clusters"][0]["cluster"]["server"] =
            format!("http://{}", listener.local_addr().unwrap()).into();
        lab.home.write("kubeconfig", config.to_string());
        let state = Arc::<Mutex<State>>::default();
        let relay = Self { state: state.clone(), _proxy: proxy };
        thread::spawn(move || {
            for (number, client) in listener.incoming().flatten().enumerate() {
                let Ok(server) = TcpStream::connect(&address) else { return };
                state.lock().unwrap().clients.push(client.try_clone().unwrap());
                let (hearing, answering) = (state.clone(), state.clone());
                pass(&client, &server, move |bytes| {
                    let (mut state, text) =
                        (hearing.lock().unwrap(), String::from_utf8_lossy(bytes));
                    state.requests += &text;
                    state.doomed.take_if(|doomed| text.contains(*doomed)).is_none()
                });
                pass(&server, &client, move |_| {
                    while number < answering.lock().unwrap().silenced {
                        thread::park();
                    }
                    true
                });
            }
        });
        relay
    }

    pub fn cut(&self) {
        let state = self.state.lock().unwrap();
        state.clients.iter().for_each(|client| drop(client.shutdown(Shutdown::Both)));
    }

    /// As a gateway does that forgets its connections.
    pub fn silence(&self) {
        let mut state = self.state.lock().unwrap();
        state.silenced = state.clients.len();
    }

    pub fn drop_next_request_for(&self, text: &'static str) {
        self.state.lock().unwrap().doomed = Some(text);
    }

    pub fn requests(&self) -> String {
        self.state.lock().unwrap().requests.clone()
    }
}

/// Copies for as long as `admits` says, and then closes.
fn pass(from: &TcpStream, to: &TcpStream, admits: impl Fn(&[u8]) -> bool + Send + 'static) {
    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
    thread::spawn(move || {
        let mut buffer = vec![0; 64 << 10];
        while let Ok(length @ 1..) = from.read(&mut buffer)
            && admits(&buffer[..length])
            && to.write_all(&buffer[..length]).is_ok()
        {}
        to.shutdown(Shutdown::Both)
    });
}
