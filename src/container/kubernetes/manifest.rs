//! The objects that stand for a service, a body or a worker, as JSON.

use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Map, Value, json};

use super::api::KubeApiError;
use super::binary::INSTALLER;
use crate::container::{Mapping, ServiceSpec, names};
use crate::document::model::Pull;
use crate::env::Env;
use crate::text;

pub const PATCH_VARIABLE: &str = "TESTFILE_POD_PATCH";
pub const POD_LABEL: &str = "testfile/pod";
/// Leads from a pod to its Secret without the right to list those.
pub const SECRET_LABEL: &str = "testfile/secret";
/// What a Service selects. It outlives a pod, as when a shared service starts afresh.
pub const ADDRESS_LABEL: &str = "testfile/address";

/// Ends a pod whose runner was lost with its machine.
const DEADLINE_SECONDS: u32 = 24 * 60 * 60;
/// The user of the official images of PostgreSQL, MySQL, MongoDB and Redis, who owns their data.
const FALLBACK_USER: u32 = 999;

/// How far a pod gives way to Pod Security. Each step is taken only if the one before is refused.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PodSecurityLevel {
    ImageDefault,
    Restricted,
    RestrictedWithUser,
}

impl PodSecurityLevel {
    /// Takes the next step if that answers the refusal.
    pub fn tighten_for(&mut self, refusal: &KubeApiError) -> bool {
        let helps = *self == Self::ImageDefault && refusal.message.contains("violates PodSecurity");
        if helps {
            *self = Self::Restricted;
        }
        helps
    }
}

pub struct PodTemplate {
    pod: Value,
    patch: Value,
    /// The data of its Secret, if it needs one.
    pub secret: Map<String, Value>,
}

impl PodTemplate {
    pub fn new(spec: &ServiceSpec, secret_name: &str, secrets: &[String], patch: Value) -> Self {
        let (common, dns_name) = (&spec.common, names::dns_name(&spec.name));
        let is_secret = |text: &str| {
            secrets.iter().any(|secret| !secret.trim().is_empty() && text.contains(secret.trim()))
        };
        // Kubernetes would expand `$(NAME)`, and make one `$` of two.
        let literal = |text: &str| text.replace('$', "$$");
        let mut secret = Map::new();
        let mut hide = |name: &str, value: &str| {
            secret.insert(name.to_owned(), BASE64_STANDARD.encode(value).into());
            json!({"name": name, "valueFrom": {"secretKeyRef": {"name": secret_name, "key": name}}})
        };
        let mut env = Vec::new();
        for (name, value) in &common.env {
            env.push(match is_secret(value) {
                true => hide(name, value),
                false => json!({"name": name, "value": literal(value)}),
            });
        }
        let mut word = |text: &String| {
            if !is_secret(text) {
                return literal(text);
            }
            let name = format!("TESTFILE_ARGUMENT_{}", env.len());
            env.push(hide(&name, text));
            format!("$({name})")
        };
        let command: Vec<_> = common.entrypoint.iter().map(&mut word).collect();
        let args: Vec<_> = common.command.iter().map(&mut word).collect();
        let ports = inner_ports(&spec.published()).into_iter();
        let mut pod = bare_pod(&dns_name, &common.image, common.pull);
        let own = json!({
            "command": command,
            "args": args,
            "env": env,
            "ports": ports.map(|port| json!({"containerPort": port})).collect::<Vec<_>>(),
        });
        merge(&mut pod["spec"]["containers"][0], &own);
        pod["spec"]["hostname"] = dns_name.into();
        if !secret.is_empty() {
            pod["metadata"]["labels"][SECRET_LABEL] = secret_name.into();
        }
        Self { pod, patch, secret }
    }

    /// `part` makes it wait for an agent, who is told the rest.
    pub fn for_agent(
        name: &str,
        image: &str,
        pull: Option<Pull>,
        part: &Value,
        patch: Value,
    ) -> Self {
        let mut pod = bare_pod(name, image, pull);
        merge(&mut pod, part);
        Self { pod, patch, secret: Map::new() }
    }

    /// `identity` has the last word: a patch cannot take the pod out of the run.
    pub fn pod(&self, identity: &Value, confinement: PodSecurityLevel) -> Value {
        let mut pod = self.pod.clone();
        if confinement != PodSecurityLevel::ImageDefault {
            let spec = &mut pod["spec"];
            spec["securityContext"] = json!({
                "runAsNonRoot": true,
                "seccompProfile": {"type": "RuntimeDefault"},
                // As on Docker, so that a server can still listen on port 80.
                "sysctls": [{"name": "net.ipv4.ip_unprivileged_port_start", "value": "0"}],
            });
            spec["containers"][0]["securityContext"] =
                json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}});
            if confinement == PodSecurityLevel::RestrictedWithUser {
                spec["securityContext"]["runAsUser"] = FALLBACK_USER.into();
                spec["securityContext"]["runAsGroup"] = FALLBACK_USER.into();
            }
        }
        merge(&mut pod, &self.patch);
        merge(&mut pod, identity);
        // A quota or a security standard asks the same of every container.
        let ours = pod["spec"]["containers"][0].clone();
        if let Some(installer) =
            pod.pointer_mut("/spec/initContainers/0").filter(|first| first["name"] == INSTALLER)
        {
            for key in ["resources", "securityContext"] {
                if installer[key].is_null() {
                    installer[key] = ours[key].clone();
                }
            }
        }
        pod
    }
}

fn bare_pod(name: &str, image: &str, pull: Option<Pull>) -> Value {
    let policy = match pull {
        Some(Pull::Always) => "Always",
        Some(Pull::Never) => "Never",
        Some(Pull::Missing) | None => "IfNotPresent",
    };
    json!({"spec": {
        "restartPolicy": "Never",
        "activeDeadlineSeconds": DEADLINE_SECONDS,
        // For a pod that goes with its killed owner. An orderly stop names its own period.
        "terminationGracePeriodSeconds": 1,
        "automountServiceAccountToken": false,
        // Or every Service of the namespace would add variables such as `DB_PORT`.
        "enableServiceLinks": false,
        "containers": [{"name": name, "image": image, "imagePullPolicy": policy}],
    }})
}

pub fn inner_ports(mappings: &[Mapping]) -> std::collections::BTreeSet<u16> {
    mappings.iter().map(|mapping| mapping.inner).collect()
}

/// Maps are merged, and null removes a key. A list grows, except that an entry with a known
/// `name` is merged into its namesake, and a container without a name into ours.
pub fn merge(target: &mut Value, patch: &Value) {
    let (Some(target), Some(patch)) = (target.as_object_mut(), patch.as_object()) else {
        return target.clone_from(patch);
    };
    for (key, value) in patch {
        match (target.get_mut(key), value) {
            (_, Value::Null) => drop(target.shift_remove(key)),
            (Some(Value::Array(known)), Value::Array(entries)) => {
                for entry in entries {
                    let position = match entry.get("name") {
                        Some(name) => known.iter().position(|known| known["name"] == *name),
                        None => (key == "containers").then_some(0),
                    };
                    match position {
                        Some(position) => merge(&mut known[position], entry),
                        None => known.push(entry.clone()),
                    }
                }
            }
            (Some(known), _) => merge(known, value),
            (None, _) => drop(target.insert(key.clone(), value.clone())),
        }
    }
}

/// The file that `TESTFILE_POD_PATCH` names; an empty map without one.
pub fn read_patch(host: &Env) -> Result<Value, String> {
    let Some(file) = host.non_empty(PATCH_VARIABLE) else { return Ok(json!({})) };
    let read = || {
        let text = text::read_file(Path::new(file), 1).map_err(|error| error.to_string())?;
        let options = serde_saphyr::options! { strict_booleans: true, with_snippet: false };
        let patch: Value = serde_saphyr::from_str_with_options(&text, options)
            .map_err(|error| error.to_string())?;
        let keys = ["metadata", "spec", "apiVersion", "kind"];
        let Value::Object(map) = &patch else {
            let is_empty = patch.is_null();
            return is_empty.then(|| json!({})).ok_or("expected a part of a Pod".to_owned());
        };
        match map.keys().find(|key| !keys.contains(&key.as_str())) {
            Some(key) => Err(format!("expected `metadata` or `spec` at the top, not `{key}`")),
            None => Ok(patch),
        }
    };
    read().map_err(|cause: String| format!("{PATCH_VARIABLE}: {file}: {cause}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_patch_adds_to_our_container_and_beside_it() {
        let mut pod = json!({"spec": {"deadline": 1, "containers": [
            {"name": "db", "env": [{"name": "A", "value": "1"}]},
        ]}});
        let patch = json!({"spec": {"deadline": null, "tolerations": [{"key": "k"}], "containers": [
            {"env": [{"name": "A", "value": "2"}, {"name": "B", "value": "3"}]},
            {"name": "sidecar"},
        ]}});

        merge(&mut pod, &patch);

        let expected = json!({"spec": {"tolerations": [{"key": "k"}], "containers": [
            {"name": "db", "env": [{"name": "A", "value": "2"}, {"name": "B", "value": "3"}]},
            {"name": "sidecar"},
        ]}});
        assert_eq!(pod, expected);
    }
}
