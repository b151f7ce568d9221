//! An HTTP server on loopback that answers as a test tells it to, and keeps what it was asked.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use serde_json::Value;

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// As it was sent, without the query.
    pub path: String,
    /// Decoded.
    pub query: HashMap<String, String>,
    /// By lower-case name.
    pub headers: HashMap<String, String>,
    pub body: Vec<u8>,
}

impl Request {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(String::as_str)
    }
}

pub struct Reply {
    status: u16,
    headers: Vec<(String, String)>,
    body: Vec<u8>,
}

impl Reply {
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self { status, headers: Vec::new(), body: body.into() }
    }

    pub fn json(status: u16, body: &Value) -> Self {
        Self::new(status, body.to_string()).header("content-type", "application/json")
    }

    /// A `content-length` beyond the body makes a connection that breaks off.
    pub fn header(mut self, name: &str, value: impl ToString) -> Self {
        self.headers.push((name.to_owned(), value.to_string()));
        self
    }

    /// The page of `items` that `page` and `per_page` ask for, with a `Link` if more follow.
    pub fn page(request: &Request, items: &[Value], wrap: impl Fn(Value) -> Value) -> Self {
        let number =
            |name, default| request.query.get(name).map_or(default, |n| n.parse().unwrap());
        let (page, size): (usize, usize) = (number("page", 1), number("per_page", 20).min(100));
        let shown = items.iter().skip((page - 1) * size).take(size).cloned().collect();
        let reply = Self::json(200, &wrap(shown));
        let (rel, other) =
            if page * size < items.len() { ("next", page + 1) } else { ("first", 1) };
        let (host, path) = (&request.headers["host"], &request.path);
        reply.header(
            "link",
            format!("<http://{host}{path}?page={other}&per_page={size}>; rel=\"{rel}\""),
        )
    }
}

/// A failed assertion in the handler fails the test when the server is dropped.
pub struct FakeServer {
    /// `http://127.0.0.1:<port>`.
    pub url: String,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    requests: Mutex<Vec<Request>>,
    has_panicked: AtomicBool,
    is_closed: AtomicBool,
}

impl FakeServer {
    /// Each request is handled on a thread of its own, so a handler may wait.
    pub fn start(handler: impl Fn(&Request) -> Reply + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (handler, state) = (Arc::new(handler), Arc::<State>::default());
        let shared = state.clone();
        std::thread::spawn(move || {
            let is_open = |_: &TcpStream| !shared.is_closed.load(Ordering::SeqCst);
            for connection in listener.incoming().flatten().take_while(is_open) {
                let (handler, state) = (handler.clone(), shared.clone());
                std::thread::spawn(move || serve(&connection, &*handler, &state));
            }
        });
        Self { url, state }
    }

    /// The requests since the last call, in the order of their arrival.
    pub fn take_requests(&self) -> Vec<Request> {
        std::mem::take(&mut self.state.requests.lock().unwrap())
    }
}

impl Drop for FakeServer {
    fn drop(&mut self) {
        self.state.is_closed.store(true, Ordering::SeqCst);
        let _ = TcpStream::connect(self.url.trim_start_matches("http://"));
        let has_panicked = self.state.has_panicked.load(Ordering::SeqCst);
        assert!(!has_panicked || std::thread::panicking(), "the fake server refused a request");
    }
}

fn serve(
    mut connection: &TcpStream,
    handler: &dyn Fn(&Request) -> Reply,
    state: &State,
) -> io::Result<()> {
    let request = read_request(&mut BufReader::new(connection))?;
    state.requests.lock().unwrap().push(request.clone());
    let mut reply = catch_unwind(AssertUnwindSafe(|| handler(&request))).unwrap_or_else(|_| {
        state.has_panicked.store(true, Ordering::SeqCst);
        Reply::new(400, "")
    });
    if !reply.headers.iter().any(|(name, _)| name == "content-length") {
        reply.headers.push(("content-length".to_owned(), reply.body.len().to_string()));
    }
    let headers: String =
        reply.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    let head = format!("HTTP/1.1 {} \r\nconnection: close\r\n{headers}\r\n", reply.status);
    connection.write_all(&[head.as_bytes(), &reply.body].concat())
}

fn read_request(reader: &mut impl BufRead) -> io::Result<Request> {
    let start = read_line(reader)?;
    let (method, target) = start.trim_end_matches(" HTTP/1.1").split_once(' ').unwrap();
    let mut headers = HashMap::new();
    while let Some((name, value)) = read_line(reader)?.split_once(':') {
        headers.insert(name.to_lowercase(), value.trim().to_owned());
    }
    let mut body =
        vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
    reader.read_exact(&mut body)?;
    let mut has_chunks = headers.contains_key("transfer-encoding");
    while has_chunks {
        let length = u64::from_str_radix(&read_line(reader)?, 16).unwrap();
        has_chunks = reader.take(length).read_to_end(&mut body)? > 0;
        read_line(reader)?;
    }
    let url = reqwest::Url::parse(&format!("http://fake{target}")).unwrap();
    let (path, query) = (url.path().to_owned(), url.query_pairs().into_owned().collect());
    Ok(Request { method: method.to_owned(), path, query, headers, body })
}

fn read_line(reader: &mut impl BufRead) -> io::Result<String> {
    reader.lines().next().unwrap_or_else(|| Err(io::ErrorKind::UnexpectedEof.into()))
}
