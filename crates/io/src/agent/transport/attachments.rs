//! Gets a scenario's attachments to the agent: in a field, as arguments, or by upload.

use base64::Engine;
use rook_core::observe::evidence::failure::{Failure, FailureKind};
use rook_core::observe::reply::Step;
use rook_core::run::record::wire::Purpose;
use rook_core::spec::profile::{AttachmentDelivery, Encoding, Field, Request};
use serde_json::Value;

use super::Exchange;
use crate::agent::requests::AgentHttp;
use crate::{Attempt, Target, lock};

/// Uploads each attachment, if the profile says to, and returns their links.
pub(crate) async fn upload(target: &Target, attempt: &Attempt) -> Result<Vec<String>, Failure> {
    let Some(delivery @ AttachmentDelivery { upload: Some(upload), .. }) = &target.profile.attachments else {
        return Ok(Vec::new());
    };
    let mut links = Vec::new();
    for path in &attempt.scenario.file.attachments {
        let mut request = upload.render(&attempt.bindings, target.profile.main_request())?;
        encode(&mut request, &Field::Body(vec!["file".into()]), delivery.encoding, std::slice::from_ref(path), target)
            .await?;
        let received =
            AgentHttp { target, attempt }.send(Purpose::Upload, &request, target.limits().reply_bytes).await?;
        links.push(delivery.link(&received.text().await?)?);
    }
    Ok(links)
}

fn delivery<'a>(exchange: &'a Exchange) -> Option<&'a AttachmentDelivery> {
    exchange.target.profile.attachments.as_ref().filter(|_| exchange.at_goal && exchange.step == Step::Invoke)
}

/// Where the profile names no field for them, links follow the goal.
pub(super) fn links_after_the_goal(exchange: &Exchange) -> String {
    if delivery(exchange).is_none_or(|delivery| delivery.field.is_some()) {
        return String::new();
    }
    lock(&exchange.attempt.resources).links.iter().map(|link| format!("\n{link}")).collect()
}

pub(super) fn as_arguments(exchange: &Exchange) -> Vec<String> {
    let paths = delivery(exchange)
        .filter(|delivery| delivery.upload.is_none())
        .map(|_| &exchange.attempt.scenario.file.attachments);
    paths
        .into_iter()
        .flatten()
        .map(|path| exchange.target.agent.workspace.root.join(path).to_string_lossy().into_owned())
        .collect()
}

pub(super) async fn attach(request: &mut Request, exchange: &Exchange<'_>) -> Result<(), Failure> {
    let Some(delivery @ AttachmentDelivery { field: Some(field), .. }) = delivery(exchange) else { return Ok(()) };
    if delivery.upload.is_some() {
        return request.set(field, one_or_list(lock(&exchange.attempt.resources).links.clone()));
    }
    encode(request, field, delivery.encoding, &exchange.attempt.scenario.file.attachments, exchange.target).await
}

async fn encode(
    request: &mut Request,
    field: &Field,
    encoding: Encoding,
    paths: &[String],
    target: &Target,
) -> Result<(), Failure> {
    let mut values = Vec::new();
    for path in paths {
        let file = target.agent.workspace.root.join(path);
        match encoding {
            Encoding::Multipart => request.attach(&field.name(), &file.to_string_lossy())?,
            Encoding::Path => values.push(file.to_string_lossy().into_owned()),
            Encoding::Base64 => {
                let bytes = tokio::fs::read(file)
                    .await
                    .map_err(|error| FailureKind::Setup.because(format!("cannot read {path}: {error}")))?;
                values.push(base64::engine::general_purpose::STANDARD.encode(bytes));
            }
        }
    }
    if values.is_empty() { Ok(()) } else { request.set(field, one_or_list(values)) }
}

fn one_or_list(mut values: Vec<String>) -> Value {
    if values.len() == 1 { values.remove(0).into() } else { values.into() }
}
