//! Retries, rates, TLS, proxies, redirects and compression.

use std::io::Write;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};

use crate::support::*;

#[test]
fn retry_after_holds_every_slot_back_and_is_not_latency() {
    let waits: [fn() -> String; 2] =
        [|| "2".into(), || httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(3))];
    for wait in waits {
        let arrivals = Arc::new(Mutex::new(Vec::new()));
        let noted = arrivals.clone();
        let agent = Server::start(move |request| {
            noted.lock().unwrap().push(Instant::now());
            match request.number {
                0 => return Reply::text("").status(429).header("retry-after", &wait()),
                // The other slot comes free while the wait is on.
                1 => std::thread::sleep(Duration::from_millis(500)),
                _ => {}
            }
            Reply::says(&request.message())
        });
        let run = Space::calling(&agent, "").echoes(6).run("--concurrency 2").passes(6);
        let arrivals = arrivals.lock().unwrap();
        assert!(arrivals[2..].iter().all(|moment| *moment - arrivals[0] > Duration::from_millis(1900)));
        assert!(run.json["report"]["metrics"]["latency_p99_ms"].as_u64().unwrap() < 1900);
    }
}

#[test]
fn only_an_idempotent_profile_sends_again_what_may_have_arrived() {
    for (more, sent, status) in [("", 1, UNVERIFIED), ("retry: {idempotent: true}", 3, PASS)] {
        let agent = Server::start(|request| {
            [Reply::hang_up(), Reply::text("").status(503), Reply::says("goal 1.")]
                .into_iter()
                .nth(request.number)
                .unwrap()
        });
        Space::calling(&agent, more).echoes(1).run("").gives(&[status]);
        assert_eq!(agent.count(), sent);
    }
}

#[test]
fn a_rate_spaces_the_requests() {
    let agent = Server::echo();
    let started = Instant::now();
    Space::calling(&agent, "rate_limit: {per_second: 1000}").echoes(11).run("--concurrency 11 --rate 10").passes(11);
    assert!(started.elapsed() >= Duration::from_secs(1));
}

#[test]
fn proxy_variables_are_honoured() {
    let proxy = Server::agent(|_| "from the proxy".into());
    let agent = Server::echo();
    let space = Space::calling(&agent, "");
    space.echoes(1).set("http_proxy", &proxy.url).set("https_proxy", &proxy.url).run("").gives(&[FAIL]);
    space.set("no_proxy", "127.0.0.1").run("").passes(1);
    assert_eq!((proxy.count(), agent.count()), (1, 1));
}

#[test]
fn a_redirect_is_followed_within_the_origin_only() {
    let stranger = Server::echo();
    let away = stranger.url.clone();
    let agent = Server::start(move |request| match (request.path.as_str(), request.field("id").as_str()) {
        ("/chat", "S1") => Reply::text("").status(307).header("location", "/moved"),
        ("/chat", "S2") => Reply::text("").status(307).header("location", &away),
        ("/chat", _) => Reply::text("").status(307).header("location", "/chat"),
        _ => Reply::says(&request.message()),
    });
    Space::calling(&agent, "").echoes(3).run("").gives(&[PASS]).errs("S2", &["redirect"]).errs("S3", &["redirect"]);
    assert_eq!((stranger.count(), agent.count()), (0, 4));
}

pub(crate) fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).and_then(|()| encoder.finish()).unwrap()
}

#[test]
fn a_compressed_reply_is_read() {
    let agent = Server::start(|_| Reply::text(gzip(br#"{"reply": "goal 1."}"#)).header("content-encoding", "gzip"));
    Space::calling(&agent, "").echoes(1).run("").passes(1);
}

/// A private authority's certificate, and one that it signed for 127.0.0.1, with its key.
pub(crate) fn certificates() -> (rcgen::Certificate, rcgen::Certificate, KeyPair) {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(rcgen::DnType::CommonName, "test authority");
    let authority = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    (
        authority.as_ref().clone(),
        CertificateParams::new(["127.0.0.1".to_owned()]).unwrap().signed_by(&key, &authority).unwrap(),
        key,
    )
}

#[test]
fn a_private_authority_and_a_client_certificate_work_for_polls_too() {
    let (authority, certificate, key) = certificates();
    let serve = |wants_a_certificate: bool| {
        let mut roots = rustls::RootCertStore::empty();
        #[allow(deprecated, reason = "it is the provider that rook itself is built with")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        roots.add(authority.der().clone()).unwrap();
        let verifier = rustls::server::WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone());
        let verifier = if wants_a_certificate { verifier } else { verifier.allow_unauthenticated() }.build().unwrap();
        let tls = rustls::ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_client_cert_verifier(verifier)
            .with_single_cert(vec![certificate.der().clone()], key.serialize_der().try_into().unwrap());
        Server::with_tls(Some(tls.unwrap()), |request| {
            if request.path == "/chat" { Reply::json(json!({"job": 1})) } else { Reply::says("goal 1.") }
        })
    };
    let run = |agent: &Server, tls: &str| {
        let poll =
            "{invoke: {url: URL/job}, handle_path: $.job, interval_seconds: 0.01, ready_when: {json_path: $.reply}}";
        let space = Space::calling(agent, &format!("{{mode: async, poll: {poll}, invoke: {{tls: {tls}}}}}"));
        space
            .write("ca.pem", authority.pem())
            .write("cert.pem", certificate.pem())
            .write("key.pem", key.serialize_pem())
            .echoes(1)
            .run("")
    };
    let open = serve(false);
    let strict = serve(true);
    run(&open, "{}").says(&["ca_file"]);
    assert_eq!((open.connections(), open.count()), (1, 0));
    run(&open, "{trust: file, ca_file: ca.pem}").passes(1);
    run(&open, "{insecure: true}").passes(1).says(&["not checked"]);
    assert_eq!(run(&strict, "{ca_file: ca.pem}").total("errored"), 1);
    run(&strict, "{ca_file: ca.pem, cert_file: cert.pem, key_file: key.pem}").passes(1);
}

#[test]
fn a_redirect_never_repeats_a_request_and_a_value_never_moves_the_path() {
    let looping = Server::start(|request| Reply::text("").status(302).header("location", &request.path));
    Space::calling(&looping, "invoke: {url: 'URL/ask?q={{goal}}&s={{session}}', body: null}")
        .echoes(1)
        .run("")
        .errs("S1", &["302"]);
    assert_eq!(looping.count(), 1);

    let counting =
        Server::start(|request| Reply::text("").status(307).header("location", &format!("/chat?n={}", request.number)));
    Space::calling(&counting, "").echoes(1).run("").errs("S1", &["307"]);
    assert_eq!(counting.count(), 2);

    let showing = Server::start(|request| match request.method.as_str() {
        "POST" => Reply::text("").status(303).header("location", "/chat"),
        _ => Reply::says("goal 1."),
    });
    Space::calling(&showing, "").echoes(1).run("").passes(1);

    let jobs = Server::start(|_| Reply::json(json!({"job": ".."})));
    let poll = "{mode: async, poll: {invoke: {url: 'URL/jobs/{{handle}}/state'}, handle_path: $.job, interval_seconds: 0.01, ready_when: {json_path: $.done}}}";
    Space::calling(&jobs, poll).echoes(1).run("").errs("S1", &["`..`"]);
    assert_eq!(jobs.count(), 1);
}

#[test]
fn a_connection_is_not_used_again_after_a_server_error() {
    for (status, is_used_again) in [(500, false), (400, true)] {
        let agent =
            Server::start(move |request| Reply::says(&request.message()).status([status, 200][request.number % 2]));
        Space::calling(&agent, "").echoes(20).run("--concurrency 1").gives(&[UNVERIFIED, PASS].repeat(10));
        // The pool may open a spare connection at any time, so their count says nothing.
        let connections: Vec<_> = agent.requests().iter().map(|request| request.connection).collect();
        let carried_more = |error: usize| connections[error + 1..].contains(&connections[error]);
        assert_eq!((0..20).step_by(2).any(carried_more), is_used_again, "{status}: {connections:?}");
    }
}

#[test]
fn proxy_variables_are_read_as_curl_reads_them() {
    let proxy = Server::agent(|_| "from the proxy".into());
    let agent = Server::echo();
    for (name, value, status) in [("no_proxy", "*", PASS), ("NO_PROXY", "127.0.0.0/8", PASS), ("HTTP_PROXY", "", FAIL)]
    {
        Space::calling(&agent, "").set("http_proxy", &proxy.url).set(name, value).echoes(1).run("").gives(&[status]);
    }
}

#[test]
fn a_self_signed_certificate_is_trusted_when_it_is_the_ca_file_and_is_in_order() {
    let self_signed = |names: &[&str], common_name: &str, last_year: i32| {
        let mut params = CertificateParams::new(names.iter().map(ToString::to_string).collect::<Vec<_>>()).unwrap();
        params.distinguished_name.push(rcgen::DnType::CommonName, common_name);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.not_after = rcgen::date_time_ymd(last_year, 1, 1);
        let key = KeyPair::generate().unwrap();
        (params.self_signed(&key).unwrap(), key)
    };
    let cases: [(&[&str], _, _, _, _); 6] = [
        (&["127.0.0.1"], "agent", 2999, true, PASS),
        (&[], "127.0.0.1", 2999, true, PASS),
        (&[], "127.0.0.10", 2999, true, UNVERIFIED),
        (&["other.test"], "127.0.0.1", 2999, true, UNVERIFIED),
        (&["127.0.0.1"], "agent", 2001, true, UNVERIFIED),
        (&["127.0.0.1"], "agent", 2999, false, UNVERIFIED),
    ];
    for (names, common_name, last_year, is_listed, status) in cases {
        let (certificate, key) = self_signed(names, common_name, last_year);
        let listed = if is_listed { certificate.pem() } else { self_signed(names, common_name, last_year).0.pem() };
        #[allow(deprecated, reason = "it is the provider that rook itself is built with")]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let tls = rustls::ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap();
        let tls = tls
            .with_no_client_auth()
            .with_single_cert(vec![certificate.der().clone()], key.serialize_der().try_into().unwrap());
        let agent = Server::with_tls(Some(tls.unwrap()), |request| Reply::says(&request.message()));
        Space::calling(&agent, "invoke: {tls: {ca_file: ca.pem}}")
            .write("ca.pem", listed)
            .echoes(1)
            .run("")
            .gives(&[status]);
    }
}

#[test]
fn a_declared_charset_a_byte_order_mark_and_half_an_emoji_are_read() {
    let agent = Server::start(|request| match request.field("id").as_str() {
        "S1" => Reply::text(b"{\"reply\": \"caf\xe9\"}").header("content-type", "application/json; charset=ISO-8859-1"),
        "S4" => Reply::text("{\"reply\": \"café\"}").header("content-type", "application/json; charset=us-ascii"),
        "S2" => Reply::text("\u{feff}{\"reply\": \"café\"}"),
        _ => Reply::text(r#"{"reply": "café", "preview": "\ud83d"}"#),
    });
    let scenario = checking("go", "{check: json_path, params: {path: $.reply, equals: café, in: response}}");
    Space::calling(&agent, "").scenarios(4, |_| scenario.clone()).run("").passes(4);
}

#[test]
#[allow(clippy::result_large_err, reason = "the handshake's callback has tungstenite's own error type")]
fn a_websocket_agrees_on_a_subprotocol() {
    use tungstenite::handshake::server;
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("ws://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        let choose = |request: &server::Request, mut response: server::Response| {
            assert_eq!(request.headers()["sec-websocket-protocol"], "one, two");
            response.headers_mut().insert("sec-websocket-protocol", "two".parse().unwrap());
            Ok(response)
        };
        let mut socket = tungstenite::accept_hdr(listener.accept().unwrap().0, choose).unwrap();
        while let Ok(message) = socket.read() {
            socket.send(message).unwrap();
        }
    });
    let invoke =
        format!("invoke: {{url: '{url}', headers: {{Sec-WebSocket-Protocol: 'one, two'}}, body: '{{{{goal}}}}'}}");
    Space::with_profile(&format!("{invoke}\nresponse: {{kind: websocket}}")).echoes(1).run("").passes(1);
}

#[test]
fn a_turn_with_no_text_is_not_replayed() {
    let agent = Server::start(|request| {
        Reply::json(json!({"reply": if request.number == 0 { "" } else { "ok" }, "calls": [{"name": "look"}]}))
    });
    let space = Space::calling(
        &agent,
        "{invoke: {body: {all: '{{messages}}'}}, conversation: {kind: history}, observe: {calls: {path: '$.calls[*]'}}}",
    );
    space.scenario("S1", &format!("setup_messages: [hi]\n{}", expecting("go", "ok"))).run("").passes(1);
    assert_eq!(
        agent.requests()[1].json()["all"],
        json!([{"role": "user", "content": "hi"}, {"role": "user", "content": "go"}])
    );
}
