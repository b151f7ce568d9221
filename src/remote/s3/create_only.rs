//! An HTTP client whose writes never replace an object.
//!
//! `object_store` has no `PutMode` for multipart uploads, so the precondition is added here, for
//! both kinds of upload. S3 does not require the header to be signed.

use object_store::client::{HttpError, HttpRequest, HttpResponse, HttpService};
use reqwest::header::{HeaderValue, IF_NONE_MATCH};
use reqwest::{Method, StatusCode};

#[derive(Debug)]
pub struct CreateOnlyClient(pub reqwest::Client);

#[async_trait::async_trait]
impl HttpService for CreateOnlyClient {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        if creates_object(&request) {
            let mut conditional = request.clone();
            conditional.headers_mut().insert(IF_NONE_MATCH, HeaderValue::from_static("*"));
            let response = self.0.call(conditional).await?;
            // Without conditional writes, only the read before the upload protects an object.
            if response.status() != StatusCode::NOT_IMPLEMENTED {
                return Ok(response);
            }
        }
        self.0.call(request).await
    }
}

/// PutObject and CompleteMultipartUpload, but not UploadPart or CreateMultipartUpload.
fn creates_object(request: &HttpRequest) -> bool {
    let mut parameters = request.uri().query().unwrap_or_default().split('&');
    let has_upload_id = parameters.any(|parameter| parameter.starts_with("uploadId="));
    request.method() == if has_upload_id { Method::POST } else { Method::PUT }
}
