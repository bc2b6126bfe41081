//! An agent that is a program.

use futures_util::future::BoxFuture;
use rook_core::observe::evidence::failure::Failure;
use rook_core::observe::reply::{Framing, Reply, ResponseReader, Step};
use rook_core::spec::profile::{CommandTemplate, Steps};

use super::{Exchange, Transport, attachments, stream};
use crate::http::body;
use crate::sys::process::{self, OrphanPolicy, Process};

/// Starts a process for each exchange.
pub(super) struct Command(pub(super) Box<Steps<CommandTemplate>>);

impl Transport for Command {
    fn exchange<'a>(&'a self, exchange: &'a Exchange) -> BoxFuture<'a, Result<Reply, Failure>> {
        Box::pin(async move {
            let mut reader = exchange.reader();
            let outcome = self.run(exchange, &mut reader).await;
            reader.finish(outcome)
        })
    }
}

impl Command {
    async fn run(&self, exchange: &Exchange<'_>, reader: &mut ResponseReader<'_>) -> Result<(), Failure> {
        let target = exchange.target;
        let deadline = &exchange.deadline;
        let template = self.0.get(exchange.step, &exchange.bindings);
        let mut line = template.render(&exchange.bindings);
        let traceparent = exchange.traceparent().map(|own| ("TRACEPARENT".to_owned(), own.to_owned()));
        line.env = target.environment(traceparent.into_iter().chain(line.env).collect(), &exchange.bindings.model_url);
        line.argv.extend(attachments::as_arguments(exchange));
        // An async command leaves its job running, and `open` may leave a session.
        let starts_work =
            exchange.step == Step::Open || (exchange.step == Step::Invoke && target.profile.polling.is_some());
        let orphans = if starts_work { OrphanPolicy::Kept } else { OrphanPolicy::Killed };
        if matches!(reader.framing(), Framing::Sse | Framing::Ndjson) {
            let (process, mut stdout) = Process::start(line, target.root(), exchange.limit(), orphans)?;
            let reading = stream::decode(&mut stdout, reader, deadline.started, None);
            return process.finish(deadline, reading).await?.0.ensure(&template.ok_exit_codes, &[]);
        }
        let (exit, stdout) = process::output(line, target.root(), deadline, exchange.limit(), orphans).await?;
        exit.ensure(&template.ok_exit_codes, &stdout)?;
        reader.body(if target.profile.response.from_stderr { exit.stderr } else { body::text(stdout)? })
    }
}
