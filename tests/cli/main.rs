//! Tests of the real binary, a file per feature.

mod fake_server;
mod harness;

mod architecture;
mod archive;
mod cache;
mod cases;
mod cdevents;
mod ci;
mod compatibility;
mod completion;
mod console;
mod containers;
mod contract;
#[cfg(target_os = "linux")]
mod daemons;
#[cfg(unix)]
mod dependencies;
mod docs;
mod doctor;
#[cfg(unix)]
mod endings;
mod environment;
mod evidence;
#[cfg(unix)]
mod full_disk;
mod generating;
mod github_action;
mod github_sync;
mod gitlab_sync;
mod identity;
mod init;
mod kubernetes_opt_in;
mod lab_action;
#[cfg(target_os = "linux")]
mod lab_containers;
mod lab_evidence;
mod lab_examples;
mod lab_s3;
#[cfg(target_os = "linux")]
mod lab_shells;
mod lab_split;
mod limits;
mod loading;
mod masking;
mod merge;
mod merge_properties;
mod output_files;
mod packed;
mod parser_properties;
mod properties;
mod prune;
mod recording;
mod results;
mod revision;
mod running;
mod s3;
mod schema;
mod selecting;
mod services;
mod shards;
mod shell;
mod split;
mod tekton_manifests;
#[cfg(target_os = "linux")]
mod tmux;
mod watch;
mod web;
#[cfg(windows)]
mod windows;
