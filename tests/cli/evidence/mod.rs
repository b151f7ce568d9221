//! `--subject`, `attest` and `verify`.

mod defaults;
mod integrity;

use std::fs;

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{self, EcdsaKeyPair, EcdsaSigningAlgorithm, KeyPair};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use crate::harness::{Call, Finished, Project};

pub const IMAGE: &str = "registry.test:5000/shop@sha256:1111111111111111111111111111111111111111111111111111111111111111";
const ALLOW_UNRECORDED: &str = "--allow-unrecorded-subject";
pub const SUITE: &str = "
    test:
      name: all
      parallel:
        - {name: unit, command: exit 0}
        - name: e2e
          parallel:
            - {name: cart, command: exit 0}
            - {name: pay, command: exit 0}
    ";

pub fn write_keys(
    project: &Project,
    name: &str,
    curve: &'static EcdsaSigningAlgorithm,
) -> EcdsaKeyPair {
    let key = EcdsaKeyPair::generate(curve).unwrap();
    let pem = |kind, der: &[u8]| {
        format!("-----BEGIN {kind} KEY-----\n{}\n-----END {kind} KEY-----\n", STANDARD.encode(der))
    };
    project.write(&format!("{name}.pem"), pem("PRIVATE", key.to_pkcs8v1().unwrap().as_ref()));
    project
        .write(&format!("{name}.pub"), pem("PUBLIC", key.public_key().as_der().unwrap().as_ref()));
    key
}

struct Release {
    project: Project,
    key: EcdsaKeyPair,
}

impl Release {
    fn new(yaml: &str) -> Self {
        let project = Project::new(yaml);
        Self {
            key: write_keys(&project, "key", &signature::ECDSA_P256_SHA256_ASN1_SIGNING),
            project,
        }
    }

    /// With the latest run, a pass with these flags, attested in `bundle.json`.
    fn passed(yaml: &str, flags: &[&str]) -> Self {
        let release = Self::new(yaml);
        release.project.start(flags).success();
        release.attest(&[]).success();
        release
    }

    /// Accepts a run without a subject, which unlike one with a subject can use the cache.
    fn attest(&self, flags: &[&str]) -> Call {
        self.attest_with_defaults(flags).args(&[ALLOW_UNRECORDED])
    }

    fn verify(&self, flags: &[&str]) -> Call {
        self.verify_with_defaults(flags).args(&[ALLOW_UNRECORDED])
    }

    /// Later flags replace earlier ones.
    fn attest_with_defaults(&self, flags: &[&str]) -> Call {
        self.project
            .testfile(&["attest", "--subject", IMAGE, "--key", "key.pem", "-o", "bundle.json"])
            .args(flags)
    }

    fn verify_with_defaults(&self, flags: &[&str]) -> Call {
        self.project
            .testfile(&["verify", "bundle.json", "--subject", IMAGE, "--key", "key.pub"])
            .args(flags)
    }

    #[track_caller]
    fn refuses(&self, flags: &[&str], reason: &str) -> Finished {
        self.verify(flags).failure().says(reason).never_says("verified")
    }

    fn bundle(&self) -> Value {
        serde_json::from_str(&self.project.read("bundle.json")).unwrap()
    }

    fn statement(&self) -> Value {
        let payload = STANDARD.decode(self.bundle()["dsseEnvelope"]["payload"].as_str().unwrap());
        serde_json::from_slice(&payload.unwrap()).unwrap()
    }

    /// As the key's holder could.
    fn sign(&self, statement: &Value) {
        let (mut bundle, payload) = (self.bundle(), statement.to_string());
        let signed = format!("DSSEv1 28 application/vnd.in-toto+json {} {payload}", payload.len());
        let signature = self.key.sign(&SystemRandom::new(), signed.as_bytes()).unwrap();
        bundle["dsseEnvelope"]["payload"] = STANDARD.encode(payload).into();
        bundle["dsseEnvelope"]["signatures"] = json!([{"sig": STANDARD.encode(signature)}]);
        self.project.write("bundle.json", bundle.to_string());
    }

    fn merge(&self, ids: &[String], code: i32) -> String {
        let before = self.project.run_ids();
        self.project.testfile(&["merge"]).args(ids).exits(code);
        self.project.run_ids().into_iter().find(|id| !before.contains(id)).unwrap()
    }
}

fn with(value: &Value, pointer: &str, replacement: Value) -> Value {
    let mut value = value.clone();
    *value.pointer_mut(pointer).unwrap() = replacement;
    value
}

fn digest(project: &Project) -> String {
    project.testfile(&["validate", "--digest"]).success().stdout.trim().to_owned()
}

#[test]
fn a_passed_run_opens_the_gate() {
    let release = Release::passed(SUITE, &[]);
    let (config, run) = (digest(&release.project), release.project.last_run());

    let flags =
        ["--require", "all/e2e", "--require", "all/unit", "--config", &config, "--max-age", "24h"];
    release.verify(&flags).success().says(run.id()).says("PASSED, 3 tests passed");
    release
        .verify(&["--subject", &IMAGE.replace("registry.test:5000", "production.test")])
        .success();

    let statement = release.statement();
    assert_eq!(statement["_type"], "https://in-toto.io/Statement/v1");
    assert_eq!(statement["predicateType"], "https://in-toto.io/attestation/test-result/v0.1");
    assert_eq!(
        statement["subject"],
        json!([{"name": "registry.test:5000/shop", "digest": {"sha256": "1".repeat(64)}}])
    );
    let predicate = &statement["predicate"];
    assert_eq!(
        predicate["configuration"],
        json!([{"name": "Testfile", "digest": {"sha256": config}}])
    );
    assert_eq!(predicate["passedTests"], json!(["all/unit", "all/e2e/cart", "all/e2e/pay"]));
    release
        .project
        .testfile(&["attest", "--subject", IMAGE, ALLOW_UNRECORDED, "-o", "bare.json"])
        .success();
    assert_eq!(
        &serde_json::from_str::<Value>(&release.project.read("bare.json")).unwrap(),
        predicate
    );
}

#[test]
fn a_changed_unsigned_cut_or_foreign_file_is_refused() {
    let release = Release::passed(SUITE, &[]);
    let (bundle, statement) = (release.bundle(), release.statement());
    let changed = with(&statement, "/predicate/passedTests/0", json!("all/more")).to_string();
    let whole = bundle.to_string();
    let edited = |pointer, value| with(&bundle, pointer, value).to_string();

    for (content, reason) in [
        (
            edited("/dsseEnvelope/payload", STANDARD.encode(changed).into()),
            "signature does not hold",
        ),
        (edited("/dsseEnvelope/signatures/0/sig", json!("")), "signature does not hold"),
        (edited("/dsseEnvelope/signatures", json!([])), "not a signed attestation"),
        (edited("/dsseEnvelope/payloadType", json!("text/plain")), "no in-toto statement"),
        (edited("/dsseEnvelope/payload", json!("%")), "payload is damaged"),
        (statement.to_string(), "not a signed attestation"),
        (statement["predicate"].to_string(), "not a signed attestation"),
        (whole[..whole.len() - 1].to_owned(), "cut short"),
        (String::new(), "cut short"),
        (release.project.read("key.pem"), "no Sigstore bundle"),
    ] {
        release.project.write("bundle.json", content);
        release.refuses(&[], reason);
    }
    release.project.write("bundle.json", format!("\u{feff}{bundle:#}\n").replace('\n', "\r\n"));
    release.verify(&[]).success();
}

#[test]
fn another_key_subject_or_kind_of_statement_is_refused() {
    let release = Release::passed(SUITE, &[]);
    let (statement, other) = (release.statement(), IMAGE.replace("11", "22"));
    write_keys(&release.project, "other", &signature::ECDSA_P256_SHA256_ASN1_SIGNING);

    release.refuses(&["--key", "other.pub"], "signed with another key");
    release.refuses(&["--subject", &other], "about another subject");
    release.refuses(&["--subject", &IMAGE.replace("sha256", "gitCommit")], "about another subject");
    release.refuses(&["--subject", "shop:latest"], "an image needs its digest");
    release.refuses(&["--subject", "shop@sha256:1111"], "64 hex digits");
    for (pointer, value, reason) in [
        ("/predicateType", json!("https://slsa.dev/provenance/v1"), "no test result"),
        ("/_type", json!("https://in-toto.io/Statement/v9"), "unknown type"),
        ("/subject", json!([]), "no subject"),
        ("/subject/0/digest", json!({}), "another subject"),
        (
            "/predicate",
            json!({"result": "PASSED", "configuration": []}),
            "no test result of testfile's",
        ),
        ("/predicate/result", json!("passed"), "no test result of testfile's"),
    ] {
        release.sign(&with(&statement, pointer, value));
        release.refuses(&[], reason);
    }
    // A signer that attaches our predicate to something that the run did not test.
    release.sign(&with(&statement, "/subject/0/digest/sha256", json!("2".repeat(64))));
    release.refuses(&["--subject", &other], "about another subject");
}

#[test]
fn a_run_that_failed_or_executed_nothing_is_attested_as_failed() {
    let failing = Release::new(&SUITE.replace("pay, command: exit 0", "pay, command: exit 1"));
    failing.project.start(&[]).failure();
    failing.attest(&[]).success().says("as FAILED");
    failing.refuses(&["--require", "all/unit"], "the result is FAILED: the run's status is failed");
    assert_eq!(failing.statement()["predicate"]["failedTests"], json!(["all/e2e/pay"]));

    Release::passed("test: {name: a, command: exit 0, if: 'false'}", &[])
        .refuses(&[], "no test was executed");

    let cached = Release::passed("test: {name: a, command: exit 0, inputs: [key.pub]}", &[]);
    cached.project.start(&[]).success();
    cached.attest(&[]).success();
    cached.refuses(&[], "no test was executed");
}

#[test]
fn shards_count_only_when_all_are_merged() {
    let release = Release::new(SUITE);
    let shard = |position| {
        release.project.start(&["--shard", position, "--subject", IMAGE]).success();
        release.project.last_run().id().to_owned()
    };
    let shards = ["1/2", "2/2"].map(shard);

    release.attest(&[&shards[0]]).success();
    release.refuses(&[], "only shard 1/2");
    release.attest(&[&release.merge(&shards[..1], 1)]).success();
    release.refuses(&[], "the merge is incomplete: it lacks shard 2/2");
    release.attest(&[&release.merge(&shards, 0)]).success();
    release.verify(&["--require", "all", "--config", &digest(&release.project)]).success();
}

#[test]
fn a_merge_is_as_good_as_its_worst_leg_and_has_one_subject() {
    let yaml = SUITE.replace("name: pay,", "name: pay, if: '${{ env.OS }} == a',");
    let release = Release::new(&yaml);
    let leg = |os: &str, flags: &[&str]| {
        let call = release.project.start(&["--variant", &format!("os={os}")]).args(flags);
        call.env("TESTFILE_ENV_OS", os).success();
        release.project.last_run().id().to_owned()
    };

    release.attest(&[&release.merge(&[leg("a", &[]), leg("b", &[])], 0)]).success();
    release.verify(&["--require", "all/e2e/cart"]).success();
    release.refuses(&["--require", "all/e2e"], "`all/e2e/pay` did not run: it was skipped");

    for flags in [["--subject", IMAGE], ["-c", "env.FAST=1"]] {
        let merged = release.merge(&[leg("a", &[]), leg("b", &flags)], 0);
        release.attest(&[&merged]).failure().says("do not agree on one Testfile and one subject");
    }
}

#[test]
fn a_required_test_must_have_run_and_passed() {
    let pay = |keys: &str| SUITE.replace("pay, command: exit 0", &format!("pay, {keys}"));
    let cached = Release::passed(&pay("command: exit 0, inputs: [key.pub]"), &[]);
    cached.project.start(&[]).success();
    cached.attest(&[]).success();
    let tolerated = Release::passed(&pay("command: exit 1, continueOnError: true"), &[]);
    assert_eq!(tolerated.statement()["predicate"]["result"], "WARNED");
    assert_eq!(tolerated.statement()["predicate"]["warnedTests"], json!(["all/e2e/pay"]));

    for (release, reason) in [
        (Release::passed(&pay("command: exit 0, if: 'false'"), &[]), "did not run: it was skipped"),
        (cached, "did not run: it was cached"),
        (tolerated, "failed, though the Testfile tolerates that"),
        (Release::passed(SUITE, &["-n", "cart", "-n", "unit"]), "did not run: it was filtered out"),
    ] {
        release.verify(&["--require", "all/unit", "--require", "all/e2e/cart"]).success();
        for required in ["all/e2e/pay", "all/e2e", "all"] {
            release.refuses(&["--require", required], &format!("test `all/e2e/pay` {reason}"));
        }
        release.refuses(&["--require", "all/e2e/refund"], "`all/e2e/refund` is not in the suite");
        for loose in ["", "all/e2", "unit"] {
            release.refuses(&["--require", loose], "is not in the suite");
        }
    }
}

#[test]
fn a_required_split_needs_all_its_files_but_not_all_its_parts() {
    let report = r#"for f in "$@"; do
        if test -s "$f"; then fault='<failure/>' code=1; else fault=; fi
        echo "<testsuite><testcase name='x' file='$f'>$fault</testcase></testsuite>" >"$TESTFILE_JUNIT/$f.xml"
    done; exit ${code:-0}"#;
    for split in ["'*.x'", "{files: '*.x', parts: 3}"] {
        let command = r#"mkdir -p "$TESTFILE_JUNIT"; sh report ${{ split.files }}"#;
        let release =
            Release::new(&format!("test: {{name: unit, split: {split}, command: '{command}'}}"));
        let project = release.project.write("report", report).write("a.x", "");
        project.write("b.x", "broken").start(&[]).failure();

        project.write("b.x", "").start(&["--failed"]).success();
        release.attest(&[]).success();
        release.refuses(&["--require", "unit"], "it was filtered out");

        project.start(&[]).success();
        release.attest(&[]).success();
        release.verify(&["--require", "unit"]).success();
    }
}

#[test]
fn a_required_group_whose_own_teardown_failed_is_refused() {
    let keys = "name: e2e\n          continueOnError: true\n          teardown: {command: exit 1}";

    let release = Release::passed(&SUITE.replace("name: e2e", keys), &[]);

    release.verify(&[]).success().says("WARNED");
    release.refuses(&["--require", "all/e2e"], "`all/e2e` failed");
}

#[test]
fn config_pins_the_testfile_its_includes_and_overrides_but_not_their_looks() {
    let including = |inner: &str| {
        let release = Release::new("test: {name: all, include: pkg}");
        release.project.write("pkg/Testfile", inner);
        release
    };
    let original = including("version: 0\ntest: {name: unit, command: exit 0}");
    let pinned = digest(&original.project);
    let check = |release: Release, flags: &[&str], code| {
        release.project.start(flags).success();
        release.attest(&[]).success();
        release.verify(&["--config", &pinned]).exits(code)
    };

    // Gates hold this value, so it must never change.
    assert_eq!(pinned, "8c6e15db1909f88b2f40a72cd7f91aeec13a722dedb3265d55f01de122f8c96c");
    let reworded =
        "\u{feff}# Ours\r\nversion: 0\r\ntest:\r\n  name: unit\r\n  command: 'exit 0'\r\n";
    check(including(reworded), &[], 0);
    check(including("version: 0\ntest: {name: unit, command: 'true'}"), &[], 1)
        .says("another Testfile");
    check(Release::new("test: {name: all, command: exit 0}"), &[], 1).says("another Testfile");
    check(original, &["-c", "test.continueOnError=true"], 1).says("another Testfile");
    Release::passed(SUITE, &[]).refuses(&["--config", ""], "64 hex digits");
}

#[test]
fn max_age_goes_by_the_runs_start_however_late_it_is_attested() {
    let release = Release::passed(SUITE, &[]);
    let run = release.project.last_run();
    let (file, start) = (run.directory.join("run.yaml"), run.record["startedAt"].as_str().unwrap());
    let yaml = fs::read_to_string(&file).unwrap();
    let date = |hours: i64| {
        let start_then =
            jiff::Timestamp::from_second(jiff::Timestamp::now().as_second() + hours * 3600);
        fs::write(&file, yaml.replace(start, &start_then.unwrap().to_string())).unwrap();
        release.attest(&[]).success();
    };

    date(-25);
    release.verify(&["--max-age", "2d"]).success();
    release.refuses(&["--max-age", "24h"], "longer ago than --max-age allows");
    release.refuses(&["--max-age", "90m"], "longer ago than --max-age allows");
    release.refuses(&["--max-age", "soon"], "such as 30m");
    date(2);
    release.refuses(&["--max-age", "24h"], "lies in the future");
}

#[test]
fn a_run_with_a_subject_tells_its_tests_skips_the_cache_and_speaks_of_no_other() {
    let release =
        Release::new(r#"test: {name: a, command: 'echo "$TESTFILE_SUBJECT"', inputs: [key.pub]}"#);
    let project = &release.project;
    let attest_own = || project.testfile(&["attest", "--key", "key.pem", "-o", "bundle.json"]);
    project.start(&[]).success();
    attest_own().args(&[ALLOW_UNRECORDED]).failure().says("name one with --subject");

    for _ in 0..2 {
        project.start(&["--subject", IMAGE]).success();
        assert_eq!(project.last_run().log("a").lines().last(), Some(IMAGE));
    }
    assert_eq!(project.last_run().record["tested"]["subject"], IMAGE);
    release.attest(&["--subject", "key.pub"]).failure().says(&format!("recorded subject {IMAGE}"));

    project.write("dist/app", "one").start(&["--subject", "dist/app"]).success();
    assert_eq!(
        project.last_run().log("a").lines().last(),
        project.path("dist").join("app").to_str()
    );
    attest_own()
        .success()
        .says("app@sha256:7692c3ad3540bb803c020b3aee66cd8887123234ea0c6e7143c0add73ff431ed");
    release.verify(&["--subject", "dist/app"]).success();
    project.write("dist/app", "two");
    release.refuses(&["--subject", "dist/app"], "about another subject");
    project.start(&["--subject", "shop:latest"]).failure().says("an image needs its digest");
}

#[test]
fn a_commit_is_a_subject_only_if_it_was_checked_out_clean() {
    let release = Release::new(SUITE);
    let project = &release.project;
    project.start(&["--subject", "HEAD"]).failure().says("cannot tell which commit");
    let head = project.sh("echo bundle.json > .gitignore; git init -q; git add .; git commit -qm one; git rev-parse HEAD");
    let (commit, other) =
        (format!("shop@gitCommit:{}", head.trim()), format!("shop@gitCommit:{}", "a".repeat(40)));

    project.start(&[]).success();
    release.attest(&["--subject", &commit]).failure().says("start it with `--subject HEAD`");
    project.start(&["--subject", &other]).failure().says("is checked out");
    project.start(&["--subject", "HEAD"]).success();
    release.attest(&["--subject", &other]).failure().says("recorded subject source@gitCommit:");
    release.attest(&["--subject", &commit]).success();
    release.verify(&["--subject", "HEAD"]).success();
    release.refuses(&["--subject", &other], "about another subject");

    project
        .write("conftest.py", "")
        .start(&["--subject", "HEAD"])
        .failure()
        .says("as in conftest.py");
    project.sh("rm conftest.py; echo >> Testfile");
    project.start(&["--subject", &commit]).failure().says("as in Testfile");
}

#[test]
fn an_empty_id_is_not_taken_for_the_only_run() {
    let release = Release::passed(SUITE, &[]);
    release.attest(&[""]).failure().says("id is empty");
}

#[test]
fn a_wrong_key_is_named_and_never_shown() {
    let release = Release::passed(SUITE, &[]);
    let (project, pem) = (&release.project, release.project.read("key.pem"));
    let secret = &pem.lines().nth(1).unwrap()[50..80];
    write_keys(project, "p384", &signature::ECDSA_P384_SHA384_ASN1_SIGNING);
    project.write("locked.pem", pem.replace("PRIVATE", "ENCRYPTED SIGSTORE PRIVATE"));
    project.write("joined.pem", pem.replace('\n', " "));

    for (key, reason) in [
        ("key.pub", "not a private P-256 key"),
        ("p384.pem", "not a private P-256 key"),
        ("joined.pem", "not a private P-256 key"),
        ("locked.pem", "is encrypted"),
        ("absent.pem", "cannot read the key absent.pem"),
        (&pem, "takes a file's name"),
    ] {
        release.attest(&["--key", key]).failure().says(reason).never_says(secret);
    }
    for key in ["key.pem", "p384.pub"] {
        release.refuses(&["--key", key], "not a public P-256 key").never_says(secret);
    }
    project.write("key.pem", format!("\u{feff}\n{pem}").replace('\n', "\r\n"));
    release.attest(&[]).success();
    release.verify(&[]).success();
}

#[test]
fn a_ci_job_takes_a_subject_and_leaves_the_predicate_in_its_run() {
    let project = Project::new(SUITE);
    project.write("outputs", "").write("results/outcome", "");
    let predicate = |path: &str| serde_json::from_str::<Value>(&project.read(path)).unwrap();

    (project.testfile(&["ci", "--upload-run=false"]))
        .envs("GITHUB_ACTIONS=true; GITHUB_OUTPUT=outputs")
        .env("INPUT_SUBJECT", IMAGE)
        .success();
    let file = project.last_run().directory.join("predicate.json");
    assert!(project.read("outputs").contains(&format!("\npredicate={}\n", file.display())));
    project.testfile(&["attest", "-o", "by-hand.json"]).success().says(IMAGE);
    assert_eq!(predicate(file.to_str().unwrap()), predicate("by-hand.json"));

    let tekton = |task_run: &str, arguments: &[&str]| {
        (project.testfile(&["ci"]).args(arguments))
            .envs("TEKTON_RESULTS=results; TEKTON_PIPELINE_RUN=release-1")
            .env("TEKTON_TASK_RUN", task_run)
            .success();
        predicate(&project.read("results/predicate"))
    };
    for shard in ["1/2", "2/2"] {
        assert_eq!(tekton(shard, &["--shard", shard, "--subject", IMAGE])["result"], "FAILED");
    }
    let merged = tekton("merge", &["merge"]);
    assert_eq!(merged["result"], "PASSED");
    assert_eq!(merged["testfile"]["subject"]["digest"]["sha256"], "1".repeat(64));
    assert!(project.read("results/predicate").starts_with(".testfile"));
}

#[test]
fn a_required_split_needs_a_passed_case_in_any_of_its_parts() {
    let release = Release::new(
        r#"test: {name: unit, split: {files: '*.x', parts: 3}, command: 'cp ${{ split.files }} "$TESTFILE_JUNIT"'}"#,
    );
    let project = release.project.write("a.x", "<testsuite/>");
    project.write("b.x", "<testsuite><testcase name='b'><skipped/></testcase></testsuite>");
    project.start(&[]).success();
    release.attest(&[]).success();
    release.refuses(&["--require", "unit"], "no test was executed");

    project.write("c.x", "<testsuite><testcase name='c'/></testsuite>").start(&[]).success();
    release.attest(&[]).success();
    release.verify(&["--require", "unit"]).success();
}
