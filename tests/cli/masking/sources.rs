//! Which values are secret, wherever they come from.

use serde_json::json;
use testfile::secrets::registry::SecretRegistry;

use super::{TOKEN, holds};
use crate::harness::Project;

#[test]
fn secrets_of_included_files_are_masked() {
    for include in ["a", "'*/Testfile'"] {
        let project = Project::new(&format!(
            "forwardEnv: [FIRST]\ntest: {{name: t, include: {include}, secrets: [OUTER]}}"
        ));
        let included = "
            secrets: [FIRST, SECOND, OWN]
            env: {OWN: own-value}
            test: {command: 'echo got $FIRST $SECOND $OWN $OUTER'}
            ";
        project.write_testfile("a/Testfile", included);
        project.write_testfile("b/Testfile", "test: {command: 'true'}");
        let call = project.start(&["-v"]).envs("FIRST=value-1;SECOND=value-2;OUTER=value-3");
        call.success().says("got *** *** *** ***");
        let names = &project.last_run().record["fromEnvironment"]["secrets"];
        assert_eq!(*names, json!(["FIRST", "OUTER", "SECOND"]));
    }
}

#[test]
fn a_forwarded_token_is_in_no_log_report_or_record() {
    let project = Project::new(
        r#"
        forwardEnv: [DEPLOY_TOKEN]
        env: {HEADER: 'Bearer ${{ env.DEPLOY_TOKEN }}'}
        test:
          name: t
          script: |
            echo $DEPLOY_TOKEN
            echo "<testsuite><testcase name='c'><failure>$DEPLOY_TOKEN</failure></testcase></testsuite>" > "$TESTFILE_JUNIT"
            false
        "#,
    );
    let label = format!("l={TOKEN}");
    for flags in
        [&["-v"][..], &["--reporter", "junit"], &["--reporter", "json"], &["--json-stream"]]
    {
        let call = project.start(flags).args(&["-l", &label, "--variant", &label]);
        call.env("DEPLOY_TOKEN", TOKEN).failure().says("***").never_says(TOKEN);
    }
    assert!(!holds(&project.path(".testfile"), TOKEN));
    assert_eq!(project.last_run().record["env"]["HEADER"], "Bearer ***");
}

#[test]
fn a_credential_name_counts_in_every_source_before_its_test_starts() {
    let project = Project::new(
        "
        env: {A_TOKEN: value-01}
        envFile: .env
        services:
          root: {command: exec sleep 600, env: {B_TOKEN: value-02}}
        test:
          name: t
          sequence:
            - {name: first, command: 'for n in $(seq -w 14); do echo value-$n; done'}
            - {name: a, if: 'false', command: x, env: {DB_PASSWORD: value-03}}
            - {name: b, if: 'false', command: x, forwardEnv: ['NPM_*']}
            - {name: c, if: 'false', command: x, setup: {command: x, env: {API_KEY: value-05}}}
            - {name: d, if: 'false', command: x, teardown: {command: x, env: {PGPASS: value-06}}}
            - {name: e, if: 'false', command: x, container: {image: x, env: {SECRET: value-07}}}
            - name: f
              if: 'false'
              command: x
              services: {db: {container: {image: x, env: {MYSQL_PWD: value-08}}}}
        ",
    );
    project.write(".env", "C_TOKEN=value-09\n");
    project
        .start(&["--forward-env", "D_TOKEN", "-c", "env.E_TOKEN=value-13", "-c", "env.E_TOKEN=x"])
        .envs("NPM_TOKEN=value-04;D_TOKEN=value-10;TESTFILE_ENV_F_TOKEN=value-11")
        .env("TESTFILE_CONFIG_env__G_TOKEN", "value-12")
        .success();
    assert_eq!(project.last_run().log("t/first"), "***\n".repeat(13) + "value-14\n");
    assert!(!holds(&project.path(".testfile"), "value-12"));
}

#[test]
fn a_hook_credential_that_only_resolves_during_the_run_is_masked() {
    let project = Project::new(
        "
        test:
          name: t
          sequence:
            - {name: a, command: echo PART=abc > late.env}
            - name: b
              envFile: late.env
              setup: {command: echo $API_TOKEN, env: {API_TOKEN: 'late-${{ env.PART }}'}}
              command: 'true'
        ",
    );
    project.start(&[]).success();
    assert_eq!(project.last_run().log("t/b"), "# setup\n***\n");
}

#[test]
fn the_password_of_a_declared_url_is_masked_alone() {
    let project = Project::new(
        "secrets: [DATABASE_URL]\ntest: {name: t, command: 'echo s3cr@t s3cr%40t postgres://app: db.example.com:5432/app'}",
    );
    let url = "postgres://app:s3cr%40t@db.example.com:5432/app";
    project.start(&[]).env("DATABASE_URL", url).success();
    assert_eq!(project.last_run().log("t"), "*** *** postgres://app: db.example.com:5432/app\n");
}

#[test]
fn a_load_error_shows_no_credential_of_the_host() {
    let project = Project::empty();
    let call = project.testfile(&["validate", TOKEN]).env("DEPLOY_TOKEN", TOKEN);
    call.failure().says("***").never_says(TOKEN);
}

fn mask_with_variables(variables: &[(&str, &str)], text: &str) -> String {
    let mut registry = SecretRegistry::default();
    registry.add_variables(variables.iter().copied());
    registry.log_masker().text(text)
}

#[test]
fn ordinary_values_and_placeholders_are_not_secret() {
    for (name, value) in [
        ("SSH_AUTH_SOCK", "/tmp/ssh-XXXXk3Jd9aB2/agent.4711"),
        ("PWD", "/home/me/project"),
        ("OLDPWD", "/home/me"),
        ("TOKEN_FILE", "/run/secrets/a8Fk2Lq9Zx7Cv4Bn"),
        ("GOOGLE_APPLICATION_CREDENTIALS", r"C:\keys\account.json"),
        ("GIT_ASKPASS", "askpass-helper"),
        ("CACHE_KEY", "linux-9f86d081884c7d659a2feaa0c55ad015"),
        ("TOKENIZERS_PARALLELISM", "false"),
        ("TOKENIZER", "bert-base-uncased"),
        ("MAX_TOKENS", "4096"),
        ("TOKEN_TTL", "3600000"),
        ("TOKEN_URL", "https://login.example.com/oauth2/token"),
        ("SECRET_NAME", "database-credentials"),
        ("PROXY_BYPASS", "internal.example.com"),
        ("TESTFILE_MATRIX_KEY", "ed25519"),
        ("POSTGRES_PASSWORD", "postgres"),
        ("POSTGRES_PASSWORD", "test"),
        ("DATABASE_URL", "postgres://postgres:postgres@localhost/test"),
        ("DATABASE_URL", "postgres://storefront:storefront@localhost/test"),
        ("REGISTRY", "http://localhost:4873/@scope/package"),
        ("IMAGE", "node:bookworm@sha256:9f86d081884c7d659a2feaa0c55ad015"),
        ("MAX_TOKEN", "128000"),
        ("EOS_TOKEN", "<|endoftext|>"),
        ("CLS_TOKEN", "[CLS]"),
        ("AUTH_HEADER", "X-Api-Key"),
        ("MODEL", r#"{"pad_token": "<pad>", "key": "customer"}"#),
        ("REMOTE", "ssh://git@example.com/a/b"),
    ] {
        assert_eq!(mask_with_variables(&[(name, value)], value), value, "{name}");
    }
    let account = [("POSTGRES_USER", "storefront"), ("POSTGRES_PASSWORD", "storefront")];
    assert_eq!(mask_with_variables(&account, "storefront"), "storefront");
    let phrase = [("JWT_SECRET", "secret-for-the-integration-tests")];
    assert_eq!(mask_with_variables(&phrase, "integration-tests"), "integration-tests");
    assert_eq!(mask_with_variables(&phrase, phrase[0].1), "***");
}

#[test]
fn credentials_are_recognized_by_name_and_inside_values() {
    for (name, value, secret) in [
        ("npm_config__authToken", "swordfish", "swordfish"),
        ("AWS_SECRET_ACCESS_KEY", "/k3Jd9aB2xQ/7mPz0LwE5rTy8UiO1pAs4DfG6hJk", "/k3Jd9aB2xQ/7m"),
        ("DB_PASSWORD_2", "83749201", "83749201"),
        ("AUTHORIZATION", "Bearer a8Fk2Lq9Zx7Cv4Bn", "a8Fk2Lq9Zx7Cv4Bn"),
        ("SLACK_WEBHOOK_URL", "https://example.com/hook/a8Fk2Lq9Zx7Cv4Bn", "a8Fk2Lq9Zx7Cv4Bn"),
        ("HTTPS_PROXY", "http://me:pa/ss#w0rd@proxy:3128/", "pa/ss#w0rd"),
        ("HTTPS_PROXY", "http://me:p@ssw0rd@proxy:3128/", "p@ssw0rd"),
        ("CACHE", "redis://:swordfish@a:1,b:2/0", "swordfish"),
        ("REMOTE", "https://a8Fk2Lq9Zx7Cv4Bn@example.com/a", "a8Fk2Lq9Zx7Cv4Bn"),
        ("JDBC", "jdbc:postgresql://db/app?user=app&password=swordfish", "swordfish"),
        ("DSN", "app:Lk4pwQ9zz@tcp(db:3306)/x", "Lk4pwQ9zz"),
        ("DATABASE", "app:Lk4p@wQ9zz@db:3306/x", "Lk4p@wQ9zz"),
        ("ACCOUNT", r#"{"user":"a","password":"Lk11pwQ9zz"}"#, "Lk11pwQ9zz"),
        ("BLOB", "https://a.test/b?sv=1&sig=a8Fk2Lq9Zx7Cv4Bn%3D", "a8Fk2Lq9Zx7Cv4Bn="),
        ("REMOTE", "https://glpat-BMVgVMdfnBSAldKiwOTu@a.test/a", "glpat-BMVgVMdfnBSAldKiwOTu"),
        ("REMOTE", "https://BMVGVMdfnbsaldkiwOTu@a.test/a", "BMVGVMdfnbsaldkiwOTu"),
        ("DOCKER_AUTH_CONFIG", r#"{"auths":{"a.test":{"auth":"YTpiY2Rl"}}}"#, "YTpiY2Rl"),
        ("AUTH_HEADER", "Basic YTpiY2Rl", "YTpiY2Rl"),
        ("STRIPE_SK", "swordfish", "swordfish"),
        ("CONNECTION", "Server=db;Password=swordfish;", "swordfish"),
    ] {
        assert_eq!(mask_with_variables(&[(name, value)], secret), "***", "{name}={value}");
    }
}

#[test]
fn init_forwards_no_pattern_that_admits_a_token() {
    #[rustfmt::skip]
    const TOKEN_NAMES: [&str; 15] = [
        "UV_PUBLISH_TOKEN", "UV_PUBLISH_PASSWORD", "UV_INDEX_PRIVATE_PASSWORD", "POETRY_PYPI_TOKEN_PYPI",
        "POETRY_HTTP_BASIC_PYPI_PASSWORD", "PIP_PASSWORD", "npm_config__authToken", "NPM_CONFIG__AUTH",
        "NPM_CONFIG_TOKEN", "YARN_NPM_AUTH_TOKEN", "YARN_NPM_AUTH_IDENT", "COREPACK_NPM_TOKEN",
        "COREPACK_NPM_PASSWORD", "CARGO_REGISTRY_TOKEN", "CARGO_REGISTRIES_PRIVATE_TOKEN",
    ];
    fn collect_patterns(value: &serde_json::Value, patterns: &mut Vec<String>) {
        let own = value["forwardEnv"].as_array().into_iter().flatten();
        patterns.extend(own.map(|pattern| pattern.as_str().unwrap().to_owned()));
        let entries = value.as_object().into_iter().flat_map(|map| map.values());
        for child in entries.chain(value.as_array().into_iter().flatten()) {
            collect_patterns(child, patterns);
        }
    }
    let project = Project::empty();
    project
        .write(
            "package.json",
            r#"{"scripts": {"test": "vitest"}, "dependencies": {"vitest": "1"}}"#,
        )
        .write("pyproject.toml", "[project]\nname = 'a'\ndependencies = ['pytest']\n")
        .write("uv.lock", "")
        .write("tests/test_a.py", "")
        .write("Cargo.toml", "[package]\nname = 'a'\n");
    project.testfile(&["init"]).success();
    let mut patterns = Vec::new();
    collect_patterns(&crate::harness::read_yaml(&project.path("Testfile")), &mut patterns);

    let test = json!({"name": "t", "forwardEnv": patterns, "command": "env | cut -d= -f1"});
    let probe = Project::new(&format!("test: {test}"));
    let settings = ["UV_DEFAULT_INDEX", "npm_config_registry", "CARGO_HOME"];
    let names = TOKEN_NAMES.iter().chain(&settings);
    names.fold(probe.start(&[]), |call, name| call.env(name, "1")).success();
    let log = probe.last_run().log("t");
    let is_forwarded = |name: &&str| log.lines().any(|line| line.eq_ignore_ascii_case(name));
    assert!(settings.iter().all(is_forwarded), "{log}");
    assert!(!TOKEN_NAMES.iter().any(is_forwarded), "{log}");
}

#[test]
fn identifiers_and_model_settings_leave_artifacts_unchanged() {
    let (uuid, hash) = ("3f2b8c1e-7a4d-4e9b-b6c2-91d0e5a7f384", "9f86d081884c7d659a2f".repeat(2));
    let project = Project::new(
        "
        envFile: .env
        env: {MAX_TOKEN: '128000', PAD_TOKEN: <pad>}
        test: {name: t, command: 'true', artifacts: [a.db, b.json, c.txt]}
        ",
    );
    let secret_id = "7c9e6679-7425-40de-944b-e07fc1f90ae7";
    let (database, json) = (format!("\0{uuid} {hash}"), r#"{"max": 128000, "pad": "<pad>"}"#);
    project.write(".env", format!("TENANT_ID={uuid}\nGIT_SHA={hash}\nVAULT_SECRET_ID={secret_id}"));
    project.write("a.db", &database).write("b.json", json).write("c.txt", secret_id);
    project.start(&[]).success();
    let run = project.last_run();
    let stored = [0, 1, 2].map(|index| run.file(&run.test("t")["artifacts"][index]));
    assert_eq!(stored, [database.as_str(), json, "***"]);
}
