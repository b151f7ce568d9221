//! Sigstore bundles with a DSSE envelope, signed by a P-256 key. No error quotes a key's file.

use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{
    ECDSA_P256_SHA256_ASN1, ECDSA_P256_SHA256_ASN1_SIGNING, EcdsaKeyPair, KeyPair, ParsedPublicKey,
};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rustls_pki_types::pem::PemObject;
use rustls_pki_types::{PrivateKeyDer, SubjectPublicKeyInfoDer};
use serde::Deserialize;
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::text;

pub const MAX_BUNDLE_MIB: u64 = 256;
const MEDIA_TYPE: &str = "application/vnd.dev.sigstore.bundle.v0.3+json";
const PAYLOAD_TYPE: &str = "application/vnd.in-toto+json";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Bundle {
    dsse_envelope: Option<Envelope>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope {
    payload_type: String,
    payload: String,
    #[serde(default)]
    signatures: Vec<Signature>,
}

#[derive(Deserialize)]
struct Signature {
    sig: String,
}

/// The bundle of `statement`, as JSON.
pub fn sign(statement: &[u8], key_file: &Path) -> Result<String> {
    let pem = read_key(key_file)?;
    ensure!(
        !pem.contains("ENCRYPTED"),
        "{} is encrypted; with a key of cosign's, leave out --key and let cosign sign the predicate",
        key_file.display()
    );
    let key = (PrivateKeyDer::from_pem_slice(pem.as_bytes()).ok())
        .and_then(|der| {
            EcdsaKeyPair::from_private_key_der(&ECDSA_P256_SHA256_ASN1_SIGNING, der.secret_der())
                .ok()
        })
        .with_context(|| format!("{} is not a private P-256 key in PEM", key_file.display()))?;
    let failed = |_| anyhow!("signing failed");
    let signature = key.sign(&SystemRandom::new(), &signed_bytes(statement)).map_err(failed)?;
    let hint = Sha256::digest(key.public_key().as_der().map_err(failed)?.as_ref());
    let bundle = json!({
        "mediaType": MEDIA_TYPE,
        "verificationMaterial": {"publicKey": {"hint": STANDARD.encode(hint)}},
        "dsseEnvelope": {
            "payloadType": PAYLOAD_TYPE,
            "payload": STANDARD.encode(statement),
            "signatures": [{"sig": STANDARD.encode(signature)}],
        },
    });
    Ok(format!("{bundle}\n"))
}

/// The statement in a bundle, if this key has signed it.
pub fn open(bundle: &str, key_file: &Path) -> Result<Vec<u8>> {
    let key = (SubjectPublicKeyInfoDer::from_pem_slice(read_key(key_file)?.as_bytes()).ok())
        .and_then(|der| ParsedPublicKey::new(&ECDSA_P256_SHA256_ASN1, der).ok())
        .with_context(|| format!("{} is not a public P-256 key in PEM", key_file.display()))?;
    let bundle: Bundle = serde_json::from_str(bundle).map_err(|error| {
        anyhow!(
            "it is cut short or no Sigstore bundle (line {}, column {})",
            error.line(),
            error.column()
        )
    })?;
    let envelope = bundle.dsse_envelope.filter(|envelope| !envelope.signatures.is_empty());
    let envelope = envelope.context("it is not a signed attestation")?;
    ensure!(envelope.payload_type == PAYLOAD_TYPE, "it holds no in-toto statement");
    let statement = STANDARD.decode(&envelope.payload).context("its payload is damaged")?;
    let signed = signed_bytes(&statement);
    let mut signatures =
        envelope.signatures.iter().filter_map(|one| STANDARD.decode(&one.sig).ok());
    ensure!(
        signatures.any(|signature| key.verify_sig(&signed, &signature).is_ok()),
        "its signature does not hold: it was changed, or signed with another key"
    );
    Ok(statement)
}

/// The statement in a bundle, without checking the signature.
pub fn read_unverified_statement(bundle: &str) -> Option<Vec<u8>> {
    STANDARD.decode(serde_json::from_str::<Bundle>(bundle).ok()?.dsse_envelope?.payload).ok()
}

fn signed_bytes(statement: &[u8]) -> Vec<u8> {
    let head = format!("DSSEv1 {} {PAYLOAD_TYPE} {} ", PAYLOAD_TYPE.len(), statement.len());
    [head.as_bytes(), statement].concat()
}

fn read_key(file: &Path) -> Result<String> {
    let name = file.to_string_lossy();
    ensure!(
        !name.contains("-----") && !name.contains('\n'),
        "--key takes a file's name, not the key"
    );
    text::read_file(file, 1).with_context(|| format!("cannot read the key {name}"))
}
