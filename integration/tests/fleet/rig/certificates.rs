//! An authority, what it has issued, and another authority that has issued nothing.

use std::sync::LazyLock;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use winddown_integration::Sandbox;

pub(crate) static CERTIFICATES: LazyLock<Certificates> = LazyLock::new(Certificates::generate);

/// All in PEM form.
pub(crate) struct Certificates {
    pub(crate) authority: String,
    other_authority: String,
    /// A key and a certificate for 127.0.0.1, and not for `localhost`.
    pub(crate) server: String,
    /// A key and a certificate for the user `certified`.
    client: String,
}

impl Certificates {
    fn generate() -> Self {
        let named = |name: &str| {
            let mut parameters = CertificateParams::new([name.to_owned()]).unwrap();
            parameters.distinguished_name.push(DnType::CommonName, name);
            parameters
        };
        let [authority, other] = ["authority", "other"].map(|name| {
            let mut parameters = named(name);
            parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
            CertifiedIssuer::self_signed(parameters, KeyPair::generate().unwrap()).unwrap()
        });
        let [server, client] = ["127.0.0.1", "certified"].map(|name| {
            let key = KeyPair::generate().unwrap();
            key.serialize_pem() + &named(name).signed_by(&key, &authority).unwrap().pem()
        });
        Self { authority: authority.pem(), other_authority: other.pem(), server, client }
    }
}

/// What a client needs, as files.
pub(crate) struct ClientFiles {
    pub(crate) sandbox: Sandbox,
    pub(crate) authority: String,
    pub(crate) other_authority: String,
    pub(crate) identity: String,
}

impl ClientFiles {
    pub(crate) fn write() -> Self {
        let sandbox = Sandbox::new();
        let write = |name, pem| sandbox.write(name, pem).display().to_string();
        let authority = write("authority.pem", &CERTIFICATES.authority);
        let other_authority = write("other.pem", &CERTIFICATES.other_authority);
        let identity = write("client.pem", &CERTIFICATES.client);
        Self { sandbox, authority, other_authority, identity }
    }
}
