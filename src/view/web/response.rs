//! Answers that are not pages: errors, and the files of a run.

use std::fmt::Display;
use std::fs::File;
use std::path::Path;

use axum::Json;
use axum::body::Body;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::json;
use tokio::io::AsyncRead;
use tokio_util::io::ReaderStream;

pub const TEXT: &str = "text/plain; charset=utf-8";
pub const JSON: &str = "application/json";
const BINARY: &str = "application/octet-stream";
const PDF: &str = "application/pdf";
/// Even XML can hold a script. The browser's own view of it needs the styles.
const FILE_POLICY: &str = "sandbox; default-src 'none'; style-src 'unsafe-inline'";

pub type Reply<T = Response> = Result<T, HttpError>;

pub struct HttpError {
    pub status: StatusCode,
    pub message: String,
}

impl HttpError {
    pub fn new(status: StatusCode, message: impl Display) -> Self {
        Self { status, message: format!("{message:#}") }
    }

    pub fn malformed(message: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn missing(message: impl Display) -> Self {
        Self::new(StatusCode::NOT_FOUND, message)
    }
}

impl<E: Into<anyhow::Error>> From<E> for HttpError {
    fn from(error: E) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, error.into())
    }
}

impl IntoResponse for HttpError {
    fn into_response(self) -> Response {
        (self.status, Json(json!({"error": self.message}))).into_response()
    }
}

/// Only types that cannot run anything; so neither HTML nor SVG.
pub fn content_type(name: &str) -> &'static str {
    match &*name.rsplit_once('.').unwrap_or_default().1.to_lowercase() {
        "txt" | "log" | "md" | "out" | "diff" | "patch" | "tap" | "jsonl" | "ndjson" => TEXT,
        "json" => JSON,
        "xml" => "application/xml",
        "yaml" | "yml" => "text/yaml; charset=utf-8",
        "csv" => "text/csv; charset=utf-8",
        "png" => "image/png",
        "jpg" | "jpeg" => "image/jpeg",
        "gif" => "image/gif",
        "webp" => "image/webp",
        "avif" => "image/avif",
        "pdf" => PDF,
        _ => BINARY,
    }
}

pub fn file(path: &Path, kind: &'static str) -> Reply {
    Ok(stream(tokio::fs::File::from_std(File::open(path)?), kind))
}

pub fn stream(content: impl AsyncRead + Send + 'static, kind: &'static str) -> Response {
    let headers = [(header::CONTENT_TYPE, kind), (header::CONTENT_SECURITY_POLICY, FILE_POLICY)];
    let body = Body::from_stream(ReaderStream::with_capacity(content, 256 << 10));
    let mut response = (headers, body).into_response();
    if [PDF, BINARY].contains(&kind) {
        let attachment = HeaderValue::from_static("attachment");
        response.headers_mut().insert(header::CONTENT_DISPOSITION, attachment);
    }
    response
}
