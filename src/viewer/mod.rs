//! The server of `rook ui`. It reads runs, and writes nothing but labels. No path is ever made from a request.

mod library;
mod listing;
mod marks;
mod overview;
mod pass;
mod query;

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, Uri, header};
use axum::middleware::{self, Next};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use rook_core::{Context, Result};
use rook_io::workspace::Workspace;
use serde_json::{Value, json};

use library::Library;
use query::Query;

pub(crate) use pass::Pass;

const OWN_HOSTS: [&str; 2] = ["127.0.0.1", "localhost"];

pub(crate) fn routes(workspace: Workspace, only_agent: Option<String>, pass: Pass) -> Result<Router> {
    let page = crate::reports::html::viewer_page().context(|| "cannot make the viewer's page")?;
    let reading = |read: fn(&Library, &Query) -> Result<Value>| {
        get(async move |State(library): State<Arc<Library>>, uri: Uri| {
            let query =
                Query(url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()).into_owned().collect());
            answer(move || read(&library, &query)).await
        })
    };
    let mark = async |State(library): State<Arc<Library>>, Json(mark): Json<marks::Mark>| {
        answer(move || mark.save(&library)).await
    };
    let routes = Router::new()
        .route("/", get(async move || Html(page.clone())))
        .route("/api/runs", reading(overview::runs))
        .route("/api/unsteady", reading(overview::unsteady))
        .route("/api/marks", reading(marks::list))
        .route("/api/history", reading(overview::history))
        .route("/api/summary", reading(listing::summary))
        .route("/api/rows", reading(listing::rows))
        .route("/api/attempts", reading(listing::attempts))
        .route("/api/mark", post(mark));
    Ok(routes
        .layer(middleware::from_fn_with_state(pass, guard))
        .with_state(Arc::new(Library::new(workspace, only_agent))))
}

async fn answer(work: impl FnOnce() -> Result<Value> + Send + 'static) -> Response {
    match tokio::task::spawn_blocking(work).await {
        Ok(Ok(found)) => Json(found).into_response(),
        Ok(Err(problem)) => (StatusCode::NOT_FOUND, Json(json!({"error": problem.sentence()}))).into_response(),
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}

async fn guard(State(pass): State<Pass>, request: Request, next: Next) -> Response {
    if !is_from_the_viewer(request.headers(), request.uri()) {
        return (StatusCode::FORBIDDEN, "The viewer answers only its own page, at 127.0.0.1 or localhost.\n")
            .into_response();
    }
    if !pass.is_in(&request) {
        return (StatusCode::FORBIDDEN, "Open the address that `rook ui` printed, with its token.\n").into_response();
    }
    let mut response = next.run(request).await;
    response.headers_mut().extend(pass.cookie().map(|cookie| (header::SET_COOKIE, cookie)));
    let headers = [
        (header::CACHE_CONTROL, "no-store"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::X_FRAME_OPTIONS, "DENY"),
    ];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

/// Another site can reach loopback through a browser: under a name of its own, or from its own page.
/// Any port will do, since a tunnel may have changed it.
fn is_from_the_viewer(headers: &HeaderMap, uri: &Uri) -> bool {
    let text = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    let host = text("host").unwrap_or_default();
    let (name, port) = host.split_once(':').unwrap_or((host, "80"));
    let is_own_host =
        OWN_HOSTS.contains(&name) && port.parse::<u16>().is_ok() && uri.host().is_none_or(|own| own == name);
    let is_own_origin = text("origin").is_none_or(|origin| origin.strip_prefix("http://") == Some(host));
    // A link from elsewhere may open the page, which holds no data.
    let is_own_site =
        uri.path() == "/" || text("sec-fetch-site").is_none_or(|site| ["same-origin", "none"].contains(&site));
    is_own_host && is_own_origin && is_own_site
}
