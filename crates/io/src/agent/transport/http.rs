//! An agent behind HTTP.

use futures_util::future::BoxFuture;
use rook_core::observe::evidence::failure::Failure;
use rook_core::observe::reply::{Framing, Reply, Step};
use rook_core::spec::profile::{Field, HttpTemplate, Request, Steps};

use super::{Exchange, Transport, attachments, stream};

/// Makes a request for each exchange.
pub(super) struct Http(pub(super) Box<Steps<HttpTemplate>>);

impl Http {
    pub(super) async fn request(&self, exchange: &Exchange<'_>) -> Result<Request, Failure> {
        let mut request =
            self.0.get(exchange.step, &exchange.bindings).render(&exchange.bindings, Some(&self.0.invoke))?;
        if exchange.step == Step::Invoke {
            exchange.target.profile.conversation.apply_to_request(&exchange.conversation, &mut request)?;
            if exchange.at_goal && !exchange.attempt.scenario.file.attachments.is_empty() {
                Box::pin(attachments::attach(&mut request, exchange)).await?;
            }
        }
        Ok(request)
    }
}

impl Transport for Http {
    fn exchange<'a>(&'a self, exchange: &'a Exchange) -> BoxFuture<'a, Result<Reply, Failure>> {
        Box::pin(async move {
            let mut reader = exchange.reader();
            let reading = async {
                let mut request = self.request(exchange).await?;
                if let Some(traceparent) = exchange.traceparent() {
                    request.set(&Field::Header("traceparent".into()), traceparent.into())?;
                }
                let received = exchange.http().send(exchange.purpose(), &request, exchange.limit()).await?;
                reader.headers(|name| received.header(name));
                let mut body = match reader.framing() {
                    Framing::Sse | Framing::Ndjson => received.chunks,
                    _ => received.in_utf8().await?,
                };
                let idle =
                    stream::decode(&mut body, &mut reader, exchange.deadline.started, Some(stream::AFTER_THE_END))
                        .await?;
                exchange.attempt.add_idle_time(idle);
                Ok(())
            };
            let outcome =
                exchange.deadline.run_excusing(std::pin::pin!(reading), || exchange.attempt.idle_time_so_far()).await;
            reader.finish(outcome)
        })
    }
}
