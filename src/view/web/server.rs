//! Takes requests, turns away those of other sites, and finds who answers.

use std::io;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderValue, StatusCode, Uri, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{Router, get};
use tokio::net::TcpListener;

use super::response::{HttpError, Reply};
use super::site::Site;
use super::url::Address;
use super::{STYLES, api, events, pages};

/// Style attributes carry only numbers and colours that we computed.
const PAGE_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    style-src-attr 'unsafe-inline'; img-src 'self' data:; connect-src 'self'; \
    form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

pub async fn serve(listener: TcpListener, site: Site) -> io::Result<()> {
    let asset =
        |kind, content: &'static str| get(async move || ([(header::CONTENT_TYPE, kind)], content));
    let router = Router::new()
        .route("/assets/viewer.css", asset("text/css; charset=utf-8", STYLES))
        .route("/assets/page.js", asset("text/javascript", include_str!("assets/page.js")))
        .route("/assets/log.js", asset("text/javascript", include_str!("assets/log.js")))
        .route("/assets/icon.svg", asset("image/svg+xml", include_str!("assets/icon.svg")))
        .route("/api/events", get(events::stream))
        .fallback(get(answer))
        .layer(middleware::from_fn(guard))
        .with_state(Arc::new(site));
    let listener = axum::serve::ListenerExt::tap_io(listener, |connection| {
        let _ = connection.set_nodelay(true);
    });
    axum::serve(listener, router).await
}

async fn answer(State(site): State<Arc<Site>>, uri: Uri) -> Reply {
    let address = Address::of(&uri);
    let work = move || match address.segments().as_slice() {
        ["api", route @ ..] => api::answer(&site, route, &address),
        route => pages::answer(&site, route, &address),
    };
    tokio::task::spawn_blocking(work).await?
}

async fn guard(request: Request, next: Next) -> Response {
    let mut response = if names_loopback(&request) {
        next.run(request).await
    } else {
        let advice = "this server answers only to localhost and 127.0.0.1";
        HttpError::new(StatusCode::FORBIDDEN, advice).into_response()
    };
    for (name, value) in [
        ("content-security-policy", PAGE_POLICY),
        ("x-content-type-options", "nosniff"),
        ("cross-origin-resource-policy", "same-origin"),
        ("referrer-policy", "no-referrer"),
        ("cache-control", "no-cache"),
    ] {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}

/// Any other name is a site that has pointed its DNS here. Any port will do, for tunnels.
fn names_loopback(request: &Request) -> bool {
    let host = request.headers().get(header::HOST).map(HeaderValue::as_bytes);
    host.and_then(|host| Authority::try_from(host).ok()).is_some_and(|authority| {
        matches!(&*authority.host().to_lowercase(), "localhost" | "127.0.0.1" | "[::1]")
    })
}
