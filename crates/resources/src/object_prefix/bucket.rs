//! Reaching a bucket, and what its errors mean.

use std::time::Duration;

use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Key, AwsAuthorizer};
use object_store::client::{HttpConnector, HttpRequest, HttpRequestBody, ReqwestConnector};
use object_store::path::Path;
use object_store::signer::Signer;
use object_store::{ClientOptions, Error, RetryConfig};
use serde::Deserialize;
use winddown_core::ResourceError;

/// Where credentials can come from without asking the machine's metadata service.
const CREDENTIAL_SOURCES: [Key; 4] = [
    Key::AccessKeyId,
    Key::WebIdentityTokenFile,
    Key::ContainerCredentialsRelativeUri,
    Key::ContainerCredentialsFullUri,
];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Connection {
    endpoint: Option<String>,
    region: Option<String>,
    access_key_id: Option<String>,
    secret_access_key: Option<String>,
    #[serde(default)]
    instance_credentials: bool,
}

pub(super) struct Bucket {
    pub(super) store: AmazonS3,
    region: String,
}

/// A named connection stands alone, so the environment's credentials never go to its endpoint.
fn builder(connection: Option<&Connection>) -> AmazonS3Builder {
    let Some(Connection { endpoint, region, access_key_id, secret_access_key, .. }) = connection else {
        return AmazonS3Builder::from_env();
    };
    let fields = [Key::Endpoint, Key::Region, Key::AccessKeyId, Key::SecretAccessKey];
    let given = fields.into_iter().zip([endpoint, region, access_key_id, secret_access_key]);
    given
        .filter_map(|(key, value)| Some((key, value.as_ref()?)))
        .fold(AmazonS3Builder::new(), |builder, (key, value)| builder.with_config(key, value))
}

/// The origin of the server that a connection, or else the environment, leads to.
pub(super) fn endpoint(connection: Option<&Connection>) -> String {
    let builder = builder(connection);
    let endpoint = builder.get_config_value(&Key::S3Endpoint).or_else(|| builder.get_config_value(&Key::Endpoint));
    let url = endpoint.and_then(|endpoint| url::Url::parse(&endpoint).ok());
    url.map_or_else(|| "AWS S3".to_owned(), |url| url.origin().ascii_serialization())
}

impl Bucket {
    pub(super) fn open(name: &str, connection: Option<&Connection>) -> Result<Self, ResourceError> {
        let builder = builder(connection);
        let has_credentials = CREDENTIAL_SOURCES.iter().any(|key| builder.get_config_value(key).is_some());
        if !has_credentials && !connection.is_some_and(|connection| connection.instance_credentials) {
            return Err(ResourceError::give_up(
                "there are no S3 credentials: name a connection with keys or `instance_credentials = true`, or set \
                 AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
            ));
        }
        let region = builder.get_config_value(&Key::Region).unwrap_or_else(|| "us-east-1".to_owned());
        let builder = builder.with_bucket_name(name).with_allow_http(endpoint(connection).starts_with("http://"));
        let store = builder.with_retry(RetryConfig { max_retries: 0, ..RetryConfig::default() }).build();
        Ok(Self { store: store.map_err(|cause| ResourceError::give_up(cause.to_string()))?, region })
    }

    /// Deletes the key `directory/`. Consoles and Hadoop make such keys, and the client has no name
    /// for them, so this request is put together from its parts.
    pub(super) async fn delete_marker(&self, directory: &Path) -> Result<(), ResourceError> {
        let failed =
            |cause: &dyn std::fmt::Display| ResourceError::retry(format!("cannot delete {directory}/: {cause}"));
        let mut request = HttpRequest::new(HttpRequestBody::empty());
        *request.method_mut() = "DELETE".parse().map_err(|cause| failed(&cause))?;
        let signed = self
            .store
            .signed_url(request.method().clone(), directory, Duration::from_secs(1))
            .await
            .map_err(classify)?;
        *request.uri_mut() =
            format!("{}/", &signed[..url::Position::AfterPath]).parse().map_err(|cause| failed(&cause))?;
        let credential = self.store.credentials().get_credential().await.map_err(classify)?;
        AwsAuthorizer::new(&credential, "s3", &self.region).try_authorize(&mut request, None).map_err(classify)?;
        let client =
            ReqwestConnector::default().connect(&ClientOptions::new().with_allow_http(true)).map_err(classify)?;
        let status = client.execute(request).await.map_err(|cause| failed(&cause))?.status();
        if status.is_success() || status == 404 { Ok(()) } else { Err(failed(&status)) }
    }
}

/// The client gives a listing's or a bulk delete's status only as text.
pub(super) fn classify(error: Error) -> ResourceError {
    let message = error.to_string();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| message.contains(phrase));
    if says(&["503 Service Unavailable", "429 Too Many Requests", "SlowDown"]) {
        ResourceError::overloaded(message)
    } else if says(&["401 Unauthorized", "403 Forbidden", "AccessDenied", "NoSuchBucket"]) {
        ResourceError::give_up(message)
    } else {
        ResourceError::retry(message)
    }
}
