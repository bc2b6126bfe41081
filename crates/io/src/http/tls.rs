//! Whom a profile's `tls` settings trust, and who rook says that it is.

use std::path::Path;
use std::sync::Arc;

use rook_core::spec::profile::Tls;
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, CryptoProvider};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

/// Verifies as usual, and also accepts a server whose own certificate is in `ca_file`.
#[derive(Debug)]
struct Verifier {
    /// `None` for an `insecure` profile.
    usual: Option<Arc<dyn ServerCertVerifier>>,
    listed: Vec<CertificateDer<'static>>,
    provider: Arc<CryptoProvider>,
}

#[allow(deprecated, reason = "ring needs no build tool beyond a C compiler, and object_store and async-nats share it")]
pub(crate) fn provider() -> CryptoProvider {
    crypto::ring::default_provider()
}

/// Paths are from `root`.
pub(crate) fn config(tls: &Tls, root: &Path, http1_only: bool) -> Result<ClientConfig, String> {
    let read = |path: &String| std::fs::read(root.join(path)).map_err(|error| format!("cannot read {path}: {error}"));
    let certificates = |path: &String| {
        let found: Vec<_> = CertificateDer::pem_slice_iter(&read(path)?).flatten().collect();
        if found.is_empty() { Err(format!("{path} holds no PEM certificate")) } else { Ok(found) }
    };
    let cannot = |error: Error| format!("cannot set up TLS: {error}");
    let provider = Arc::new(provider());
    let listed = tls.ca_file.as_ref().map(certificates).transpose()?.unwrap_or_default();
    let usual = (!tls.insecure).then(|| usual_verifier(tls, &listed, &provider)).transpose().map_err(cannot)?;
    let verifier = Arc::new(Verifier { usual, listed, provider: provider.clone() });
    let builder =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions().map_err(cannot)?;
    let builder = builder.dangerous().with_custom_certificate_verifier(verifier);
    let mut config = match &tls.cert_file {
        None => builder.with_no_client_auth(),
        Some(path) => {
            let unfit = |why: String| format!("{path} and its key: {why}");
            let key = PrivateKeyDer::from_pem_slice(&read(tls.key_file.as_ref().unwrap_or(path))?);
            let key = key.map_err(|error| unfit(error.to_string()))?;
            builder.with_client_auth_cert(certificates(path)?, key).map_err(|error| unfit(error.to_string()))?
        }
    };
    config.alpn_protocols.extend((!http1_only).then(|| b"h2".to_vec()));
    config.alpn_protocols.push(b"http/1.1".to_vec());
    Ok(config)
}

fn usual_verifier(
    tls: &Tls,
    listed: &[CertificateDer<'static>],
    provider: &Arc<CryptoProvider>,
) -> Result<Arc<dyn ServerCertVerifier>, Error> {
    if listed.is_empty() || tls.trust.as_deref() == Some("system") {
        return Ok(Arc::new(rustls_platform_verifier::Verifier::new_with_extra_roots(
            listed.to_vec(),
            provider.clone(),
        )?));
    }
    let mut roots = RootCertStore::empty();
    for certificate in listed {
        roots.add(certificate.clone())?;
    }
    let verifier = WebPkiServerVerifier::builder_with_provider(roots.into(), provider.clone()).build();
    Ok(verifier.map_err(|error| Error::General(error.to_string()))?)
}

/// A certificate with no alternative names is for its common name, as curl has it.
fn verify_name(certificate: &CertificateDer, name: &ServerName) -> Result<(), Error> {
    const COMMON_NAME: [u8; 5] = [6, 3, 0x55, 4, 3];
    let verified = rustls::client::verify_server_name(&ParsedCertificate::try_from(certificate)?, name);
    let Err(Error::InvalidCertificate(CertificateError::NotValidForNameContext { presented, .. })) = &verified else {
        return verified;
    };
    let host = name.to_str();
    // After the attribute's id come a tag, a length and the text.
    let is_host = |attribute: &[u8]| {
        attribute.starts_with(&COMMON_NAME)
            && usize::from(attribute[6]) == host.len()
            && attribute[7..].eq_ignore_ascii_case(host.as_bytes())
    };
    if presented.is_empty() && certificate.windows(7 + host.len()).any(is_host) { Ok(()) } else { verified }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer,
        chain: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(usual) = &self.usual else { return Ok(ServerCertVerified::assertion()) };
        match usual.verify_server_cert(own, chain, name, ocsp, now) {
            // `openssl req -x509` marks its certificate as an authority's. That is refused after its dates are checked.
            Err(error) if self.listed.contains(own) && error.to_string().contains("CaUsedAsEndEntity") => {
                verify_name(own, name).map(|()| ServerCertVerified::assertion())
            }
            verified => verified,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match self.usual {
            Some(_) => {
                crypto::verify_tls12_signature(message, own, signed, &self.provider.signature_verification_algorithms)
            }
            None => Ok(HandshakeSignatureValid::assertion()),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match self.usual {
            Some(_) => {
                crypto::verify_tls13_signature(message, own, signed, &self.provider.signature_verification_algorithms)
            }
            None => Ok(HandshakeSignatureValid::assertion()),
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}
