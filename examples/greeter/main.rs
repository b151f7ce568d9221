//! A tiny HTTP service and its client, so that the example needs only the Rust toolchain.
//!
//! `greeter serve PORT` answers `GET /LANGUAGE/NAME`; `greeter get PORT PATH` prints a reply's body.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};

fn main() -> io::Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["serve", port] => serve(port),
        ["get", port, path] => get(port, path),
        _ => Err(io::Error::other("usage: greeter serve PORT | greeter get PORT PATH")),
    }
}

fn serve(port: &str) -> io::Result<()> {
    let listener = TcpListener::bind(format!("127.0.0.1:{port}"))?;
    println!("listening on port {port}");
    for connection in listener.incoming() {
        // A probe may hang up without asking anything.
        let _ = answer(connection?);
    }
    Ok(())
}

fn answer(mut connection: TcpStream) -> io::Result<()> {
    let lines = BufReader::new(&connection).lines().map_while(Result::ok);
    let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
    let path = head.first().and_then(|line| line.split(' ').nth(1)).unwrap_or_default();
    let (status, body) = match path.split('/').collect::<Vec<_>>()[..] {
        ["", "health"] => ("200 OK", "ok".to_owned()),
        ["", "en", name] => ("200 OK", format!("Hello, {name}!")),
        ["", "de", name] => ("200 OK", format!("Hallo, {name}!")),
        ["", "fr", name] => ("200 OK", format!("Bonjour, {name}!")),
        _ => ("404 Not Found", "not found".to_owned()),
    };
    write!(connection, "HTTP/1.0 {status}\r\nContent-Length: {}\r\n\r\n{body}", body.len())
}

fn get(port: &str, path: &str) -> io::Result<()> {
    let mut connection = TcpStream::connect(format!("127.0.0.1:{port}"))?;
    write!(connection, "GET {path} HTTP/1.0\r\n\r\n")?;
    let reply = io::read_to_string(connection)?;
    println!("{}", reply.split_once("\r\n\r\n").unwrap_or_default().1);
    Ok(())
}
