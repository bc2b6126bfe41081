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
