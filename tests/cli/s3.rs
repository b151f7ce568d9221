//! Where `s3` takes its settings from. `lab_s3` moves runs through a real server.

use crate::fake_server::{FakeServer, Reply};
use crate::harness::{Call, Project};

/// An empty bucket in `eu-west-3`, and a token service that knows one identity.
fn server() -> FakeServer {
    FakeServer::start(|request| {
        let asked = format!("{:?}{}", request.query, String::from_utf8_lossy(&request.body));
        if request.method == "HEAD" {
            Reply::new(403, "").header("x-amz-bucket-region", "eu-west-3")
        } else if request.path == "/bucket" {
            assert_eq!([&request.query["prefix"], &request.query["delimiter"]], ["ci/", "/"]);
            Reply::new(200, "<ListBucketResult><KeyCount>0</KeyCount></ListBucketResult>")
        } else if asked.contains("AssumeRoleWithWebIdentity") && asked.contains("known-identity") {
            let credentials = "<AccessKeyId>ROLE</AccessKeyId><SecretAccessKey>s</SecretAccessKey>\
                <SessionToken>session</SessionToken><Expiration>2999-01-01T00:00:00Z</Expiration>";
            let wrappers = [
                "Credentials",
                "AssumeRoleWithWebIdentityResult",
                "AssumeRoleWithWebIdentityResponse",
            ];
            let wrap = |inner, name: &&str| format!("<{name}>{inner}</{name}>");
            Reply::new(200, wrappers.iter().fold(credentials.to_owned(), wrap))
        } else {
            let error =
                "<Error><Code>InvalidIdentityToken</Code><Message>Unknown</Message></Error>";
            Reply::new(400, format!("<ErrorResponse>{error}</ErrorResponse>"))
        }
    })
}

/// With no way to the settings of this machine or its user.
pub fn s3(project: &Project, endpoint: &str, arguments: &[&str]) -> Call {
    (project.testfile(&["s3"]).args(arguments))
        .env("AWS_ENDPOINT_URL", endpoint)
        .env("AWS_EC2_METADATA_DISABLED", "true")
        .env("HOME", &project.root)
        .env("USERPROFILE", &project.root)
}

/// The key and the region that the listing was signed with.
#[track_caller]
fn signer(server: &FakeServer, call: Call) -> String {
    call.success().says("there are no runs in s3://bucket/ci");
    let listing = server.take_requests().pop().unwrap();
    let scope: Vec<_> = listing.headers["authorization"].split(['=', '/']).collect();
    format!("{} {}", scope[1], scope[3])
}

#[test]
fn credentials_come_from_variables_profiles_or_a_web_identity() {
    let (server, project) = (server(), Project::empty());
    let list = || s3(&project, &server.url, &["list", "s3://bucket/ci//"]);
    let identity = |token: &str| {
        project.write("token", token);
        let call = list().env("AWS_ROLE_ARN", "arn:aws:iam::123456789012:role/ci");
        call.env("AWS_WEB_IDENTITY_TOKEN_FILE", project.path("token"))
    };

    list().failure().says("no AWS credentials");
    identity("other").failure().says("InvalidIdentityToken");
    assert_eq!(signer(&server, identity("known-identity")), "ROLE eu-west-3");

    let keys = |id| format!("aws_access_key_id = {id}\r\naws_secret_access_key = s\r\n");
    project.write(
        ".aws/credentials",
        format!("[default]\r\n{}[work]\r\n{}", keys("HOME"), keys("WORK")),
    );
    project.write(".aws/config", "[profile work]\nregion = ap-south-1\n");
    let variables =
        || list().env("AWS_ACCESS_KEY_ID", "VARIABLE\n").env("AWS_SECRET_ACCESS_KEY", "s");
    assert_eq!(
        signer(&server, list().env("AWS_PROFILE", "").env("AWS_REGION", "")),
        "HOME eu-west-3"
    );
    assert_eq!(signer(&server, list().env("AWS_PROFILE", "work")), "WORK ap-south-1");
    assert_eq!(signer(&server, variables().env("AWS_DEFAULT_REGION", "auto")), "VARIABLE auto");
}

#[test]
fn the_endpoint_for_s3_beats_the_general_one() {
    let (general, own, project) = (server(), server(), Project::empty());
    project
        .write(".aws/credentials", "[default]\naws_access_key_id = K\naws_secret_access_key = s\n");

    let call = s3(&project, &general.url, &["list", "s3://bucket/ci"]);

    assert_eq!(signer(&own, call.env("AWS_ENDPOINT_URL_S3", &own.url)), "K eu-west-3");
    assert!(general.take_requests().is_empty());
}

#[test]
fn mistakes_are_refused_before_any_request() {
    let (server, project) = (server(), Project::empty());

    for place in ["bucket/ci", "s3://", "s3://../ci", "s3://a@b/ci", "gs://bucket"] {
        s3(&project, &server.url, &["list", place])
            .failure()
            .says("write it as s3://BUCKET/PREFIX");
    }
    s3(&project, &server.url, &["list", "s3://bucket/a/../b"]).failure().says("bad prefix");
    s3(&project, "127.0.0.1", &["list", "s3://bucket"]).failure().says("bad S3 endpoint");
    (s3(project.write("ca.pem", "none"), &server.url, &["list", "s3://bucket"]))
        .env("AWS_CA_BUNDLE", "ca.pem")
        .failure()
        .says("cannot use ca.pem as AWS_CA_BUNDLE");
    s3(&project, &server.url, &["push", "s3://bucket"]).failure().says("no runs are recorded");
    s3(&project, &server.url, &["pull", "s3://bucket", "--all", "--run", "x"])
        .failure()
        .says("--all");
    s3(&project, &server.url, &["pull", "s3://bucket", "--latest", "0"]).failure().says("--latest");

    assert!(server.take_requests().is_empty());
}
