//! An attempt's HTTP exchanges, for `rook show --raw`.

use rook_authoring::onboard::saved_curl_line;
use rook_core::run::record::wire::{HIDDEN, SOCKET_MESSAGE, WireExchange, WirePart};
use rook_core::text;
use serde_json::{Value, json};

use super::{BOLD, Console, DIM, UNSURE};

/// Prints them, and gives each as JSON with its cURL command. `secrets` are the variables that the run masked.
pub(crate) fn show(ui: &Console, exchanges: Vec<WireExchange>, secrets: &[String]) -> Vec<Value> {
    if exchanges.is_empty() {
        ui.styled(UNSURE, "\nNo HTTP exchange is saved for this attempt.");
    }
    let show_one = |exchange: WireExchange| {
        let curl = (!exchange.body_cut && exchange.url.get(..2) != Some("ws") && exchange.method != SOCKET_MESSAGE)
            .then(|| saved_curl_line(&exchange, secrets));
        print(ui, &exchange, curl.as_deref());
        let mut document = json!(exchange);
        document["curl"] = curl.into();
        document
    };
    exchanges.into_iter().map(show_one).collect()
}

fn print(ui: &Console, exchange: &WireExchange, curl: Option<&str>) {
    // Each line is marked, so that none of the agent's can pass for one of rook's.
    let marked = |mark: &str, text: &str| text.lines().for_each(|line| ui.tagged(DIM, mark, line));
    let message = |mark: &str, head: &[String], body: &str| {
        marked(mark, &head.join("\n"));
        if !body.is_empty() {
            marked(mark, &format!("\n{body}"));
        }
    };
    if exchange.omitted_before > 0 {
        ui.styled(DIM, &format!("\n{} not kept", text::count(exchange.omitted_before, "exchange")));
    }
    ui.styled(BOLD, &format!("\n{}", exchange.purpose));
    marked("> ", &format!("{} {}", exchange.method, exchange.url));
    let parts = exchange.parts.iter().map(|(WirePart::Text(part) | WirePart::File(part))| format!("{part}\n"));
    message("> ", &exchange.headers, &(parts.collect::<String>() + &exchange.body));
    match exchange.status {
        Some(status) => marked("< ", &format!("HTTP {status}")),
        None if exchange.response_body.is_empty() => marked("< ", "no response"),
        None => {}
    }
    message("< ", &exchange.response_headers, &exchange.response_body);
    if exchange.body_cut {
        ui.styled(DIM, "\nThe request's body is too long to be kept whole, so there is no cURL command.");
    }
    if let Some(curl) = curl {
        ui.say(&format!("\n{curl}"));
        if curl.contains("\"${") || curl.contains(HIDDEN) {
            ui.styled(DIM, &format!("Set the variables that it names first, and fill in any {HIDDEN}."));
        }
    }
}
