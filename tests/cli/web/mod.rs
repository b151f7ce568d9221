//! `serve` and `report`, over HTTP. `tests/viewer` has what takes a browser.

mod api;
mod pages;
mod report;

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use serde_json::Value;

use crate::harness::{Project, Running};

pub struct Server {
    #[cfg_attr(not(unix), expect(dead_code, reason = "it is only kept alive"))]
    process: Running,
    address: String,
}

pub struct Answer {
    status: u16,
    /// In lower case.
    head: String,
    body: String,
}

impl Server {
    pub fn of(project: &Project) -> Self {
        let mut process = project.testfile(&["serve", "--port", "0", "--name", "bakery"]).spawn();
        let mut line = String::new();
        BufReader::new(process.child().stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        let port = line.trim().strip_prefix("http://127.0.0.1:").expect(&line);
        Self { address: format!("127.0.0.1:{port}"), process }
    }

    /// By hand, since a client library would tidy the path and the host.
    fn send(&self, method: &str, path: &str, host: &str) -> TcpStream {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        let request = format!("{method} {path} HTTP/1.0\r\nHost: {host}\r\n\r\n");
        stream.write_all(request.as_bytes()).unwrap();
        stream
    }

    fn ask(&self, method: &str, path: &str, host: &str) -> Answer {
        let mut text = String::new();
        self.send(method, path, host).read_to_string(&mut text).unwrap();
        let (head, body) = text.split_once("\r\n\r\n").unwrap();
        Answer {
            status: head[9..12].parse().unwrap(),
            head: head.to_lowercase(),
            body: body.into(),
        }
    }

    fn get(&self, path: &str) -> Answer {
        self.ask("GET", path, &self.address)
    }

    #[track_caller]
    pub fn body(&self, path: &str) -> String {
        let answer = self.get(path);
        assert_eq!(answer.status, 200, "{path}: {}", answer.body);
        answer.body
    }

    #[track_caller]
    fn json(&self, path: &str) -> Value {
        serde_json::from_str(&self.body(path)).unwrap()
    }

    #[track_caller]
    pub fn page(&self, path: &str) -> Words {
        Words::of(&self.body(path))
    }
}

/// What a page's `main` reads, with one blank between words.
pub struct Words(String);

impl Words {
    fn of(html: &str) -> Self {
        let main = html.split_once("<main").unwrap().1.split_once("</main>").unwrap().0;
        let text: String = main.split('<').map(|part| part.split_once('>').unwrap().1).collect();
        Self(text.split_whitespace().collect::<Vec<_>>().join(" "))
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.0.contains(text), "no {text:?} in {:.3000}", self.0);
        self
    }

    #[track_caller]
    fn never_says(self, text: &str) -> Self {
        assert!(!self.0.contains(text), "{text:?} in {:.3000}", self.0);
        self
    }
}
