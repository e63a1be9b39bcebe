use std::sync::Arc;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::PrivateKeyDer;
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};
use serde_json::json;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use winddown_integration::{Api, Sandbox};

use crate::stack::{assert_says, count, delete};

fn authority(name: &str) -> CertifiedIssuer<'static, KeyPair> {
    let mut parameters = CertificateParams::default();
    parameters.distinguished_name.push(DnType::CommonName, name);
    parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    CertifiedIssuer::self_signed(parameters, KeyPair::generate().unwrap()).unwrap()
}

/// Puts TLS that demands a client certificate in front of `api`, and gives its port. The sandbox
/// gets `ca.pem`, `cert.pem` and `key.pem`.
pub(crate) async fn serve(api: &Api, sandbox: &Sandbox) -> u16 {
    let authority = authority("own");
    let [(server, server_key), (client, client_key)] = ["127.0.0.1", "client"].map(|name| {
        let key = KeyPair::generate().unwrap();
        (CertificateParams::new([name.to_owned()]).unwrap().signed_by(&key, &authority).unwrap(), key)
    });
    sandbox.write("ca.pem", format!("\u{feff}{}", authority.pem().replace('\n', "\r\n")));
    sandbox.write("cert.pem", client.pem().trim_end());
    sandbox.write("key.pem", client_key.serialize_pem());

    let mut roots = RootCertStore::empty();
    roots.add(authority.der().clone()).unwrap();
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let verifier = WebPkiClientVerifier::builder_with_provider(Arc::new(roots), provider.clone()).build().unwrap();
    let config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_client_cert_verifier(verifier)
        .with_single_cert(vec![server.der().clone()], PrivateKeyDer::Pkcs8(server_key.serialize_der().into()));
    let acceptor = TlsAcceptor::from(Arc::new(config.unwrap()));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (port, plain) = (listener.local_addr().unwrap().port(), api.url("").replace("http://", ""));
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let (handshake, plain) = (acceptor.accept(stream), plain.clone());
            tokio::spawn(async move {
                tokio::io::copy_bidirectional(&mut handshake.await?, &mut TcpStream::connect(plain).await?).await
            });
        }
    });
    port
}

#[tokio::test]
async fn tls_needs_the_right_authority_the_right_name_and_the_clients_certificate() {
    let (api, sandbox) = (Api::start(), Sandbox::new());
    let port = serve(&api, &sandbox).await;
    sandbox.write("other.pem", authority("other").pem());
    let [ca, other, cert, key] = ["ca.pem", "other.pem", "cert.pem", "key.pem"].map(|file| sandbox.path(file));
    let identity = format!("cert_file = {cert:?}\nkey_file = {key:?}");
    sandbox.configure(&format!(
        "[connections.right]\nurl = 'https://127.0.0.1:{port}'\nca_file = {ca:?}\n{identity}\n\
         [connections.other-authority]\nurl = 'https://127.0.0.1:{port}'\nca_file = {other:?}\n{identity}\n\
         [connections.system-authorities]\nurl = 'https://127.0.0.1:{port}'\n{identity}\n\
         [connections.other-name]\nurl = 'https://localhost:{port}'\nca_file = {ca:?}\n{identity}\n\
         [connections.anonymous]\nurl = 'https://127.0.0.1:{port}'\nca_file = {ca:?}\n"
    ));
    let mut resources = json!({});
    for name in ["right", "other-authority", "system-authorities", "other-name", "anonymous"] {
        api.add([format!("/{name}")]);
        resources[name] = json!({ "type": "http", "connection": name, "url": format!("/{name}") });
    }
    let finished = delete(&sandbox, resources).await.exits(1);
    assert_eq!([count(&finished, "gone"), count(&finished, "failed")], [1, 4]);
    assert_eq!(api.remaining(), ["/anonymous", "/other-authority", "/other-name", "/system-authorities"]);
    assert_says(&finished, "invalid peer certificate");
}
