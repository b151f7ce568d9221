use serde_json::json;

use super::{assert_notes, commands, init, leaves, project};

#[test]
fn package_scripts_become_install_build_and_checks() {
    let scripts = json!({
        "test": "npm run test:unit && vitest run", "test:unit": "x", "test:e2e": "x",
        "test:watch": "x", "test:coverage": "x", "lint": "eslint .", "typecheck": "tsc",
        "build": "x", "start": "x",
    });
    let manifest = json!({"name": "shop", "scripts": scripts, "devDependencies": {"vitest": "3"}});
    let project = project(&[("package.json", &manifest.to_string()), ("package-lock.json", "{}")]);

    let testfile = init(&project, &[]);

    assert_eq!(
        commands(&testfile),
        [
            "install: npm ci",
            "build: npm run build",
            "lint: npm run lint",
            "typecheck: npm run typecheck",
            "test: npm test -- --reporter=default --reporter=junit --outputFile.junit=\"$TESTFILE_JUNIT\"",
            "e2e: npm run test:e2e",
        ]
    );
    let tests = leaves(&testfile["test"]);
    assert_eq!(
        [&testfile["name"], &tests[0]["shard"], &tests[1]["shard"]],
        ["shop", "each", "each"]
    );
    assert_eq!(tests[0]["inputs"], json!(["package.json", "package-lock.json"]));
    assert_eq!(tests[2]["tags"], json!(["fast"]));
    assert_notes(&project, &["test:unit", "test:watch", "test:coverage"]);
}

#[test]
fn the_lock_file_picks_the_package_manager() {
    for (lock, install, test) in [
        ("pnpm-lock.yaml", "pnpm install --frozen-lockfile", "pnpm test"),
        ("yarn.lock", "yarn install --frozen-lockfile", "yarn test"),
        ("bun.lock", "bun install --frozen-lockfile", "bun run test"),
        ("none", "npm install --no-package-lock", "npm test"),
    ] {
        let manifest = r#"{"scripts": {"test": "x"}, "dependencies": {"a": "1"}}"#;

        let testfile = init(&project(&[("package.json", manifest), (lock, "")]), &[]);

        assert_eq!(commands(&testfile), [format!("install: {install}"), format!("test: {test}")]);
    }
}

#[test]
fn each_workspace_gets_the_tests_that_the_root_lacks() {
    let member = r#"{"scripts": {"test": "x", "lint": "x", "build": "x"}}"#;
    let project = project(&[
        ("package.json", r#"{"workspaces": ["packages/*"], "scripts": {"lint": "x"}}"#),
        ("packages/api/package.json", member),
        ("packages/broken/package.json", "{"),
        (
            "packages/new/package.json",
            r#"{"scripts": {"test": "echo \"Error: no test specified\""}}"#,
        ),
    ]);

    let testfile = init(&project, &[]);

    assert_eq!(
        commands(&testfile)[1..],
        [
            "build: npm run build --workspaces --if-present",
            "lint: npm run lint",
            "packages/api test: npm test"
        ]
    );
    assert_eq!(leaves(&testfile["test"])[3]["workdir"], "packages/api");
    assert_notes(&project, &["skipped packages/broken/package.json"]);
}

#[test]
fn an_install_that_builds_the_sources_is_never_cached() {
    let node = r#"{"scripts": {"test": "x", "prepare": "tsc"}, "dependencies": {"a": "1"}}"#;
    for manifest in [("package.json", node), ("setup.py", "setup(ext_modules=[Extension('a')])")] {
        let testfile = init(&project(&[manifest, ("tests/test_a.py", "")]), &[]);

        let install = leaves(&testfile["test"])[0];
        assert_eq!((&install["name"], install.get("inputs")), (&json!("install"), None));
    }
}

#[test]
fn python_installs_what_the_project_lists_for_its_tests() {
    let package = "[build-system]\n[project]\nname = 'shop'\n";
    for (file, content, arguments) in [
        (
            "pyproject.toml",
            format!("{package}optional-dependencies.tests = []"),
            "-e '.[tests]' pytest",
        ),
        (
            "pyproject.toml",
            format!("{package}[dependency-groups]\ndev = []\ntest = []"),
            "-e . --group test pytest",
        ),
        ("pyproject.toml", "[project]\ndependencies = ['a>=1']".into(), "'a>=1' pytest"),
        ("setup.py", "setup(extras_require={'test': []})".into(), "-e '.[test]' pytest"),
        ("requirements-dev.txt", String::new(), "-r requirements-dev.txt pytest"),
        ("tox.ini", "[testenv]".into(), "tox"),
    ] {
        let testfile = init(&project(&[(file, &content), ("tests/test_a.py", "")]), &[]);

        let [install, test] = commands(&testfile).try_into().unwrap();
        assert!(install.ends_with(&format!("pip install {arguments}\n")), "{install}");
        let runner =
            if file == "tox.ini" { "tox -e py" } else { "pytest --junitxml \"$TESTFILE_JUNIT\"" };
        assert!(test.ends_with(runner), "{test}");
    }
}

#[test]
fn a_python_manifest_without_python_tests_adds_none() {
    let files =
        [("Cargo.toml", "[workspace]"), ("pyproject.toml", "[tool.ruff]"), ("tests/a.rs", "")];

    assert_eq!(commands(&init(&project(&files), &[])), ["test: cargo test --workspace"]);
}

#[test]
fn cargo_runs_the_linters_that_the_project_already_uses() {
    let workflow =
        "on: push\njobs: {lint: {steps: [run: cargo clippy --all-targets -- -D warnings]}}";
    let project = project(&[
        ("Cargo.toml", "[package]\nname = 'shop'"),
        ("rustfmt.toml", ""),
        (".github/workflows/ci.yml", workflow),
    ]);

    assert_eq!(
        commands(&init(&project, &[])),
        [
            "fmt: cargo fmt --all --check",
            "clippy: cargo clippy --all-targets -- -D warnings",
            "test: cargo test"
        ]
    );
}

#[test]
fn without_tests_at_the_top_the_directories_below_count() {
    let project = project(&[
        ("package.json", r#"{"devDependencies": {"prettier": "3"}}"#),
        ("api/pom.xml", "<project/>"),
        ("app/build.gradle.kts", ""),
        ("app/gradlew", ""),
        ("examples/go.mod", "module example"),
    ]);

    let testfile = init(&project, &[]);

    assert_eq!(
        commands(&testfile),
        [
            "api test: mvn --batch-mode verify",
            "app test: ./gradlew --no-daemon --no-build-cache cleanTest test"
        ]
    );
}

#[cfg(unix)]
#[test]
fn a_toolchain_gets_its_settings_and_no_credentials() {
    let project = project(&[("Cargo.toml", "[package]"), ("go.mod", "module a")]);
    project.write_program("bin/go", "#!/bin/sh\nenv");
    init(&project, &[]);

    project.sh(
        "export RUSTUP_HOME=r GOPROXY=g CARGO_REGISTRY_TOKEN=t GOOGLE_API_KEY=k PATH=$PWD/bin:$PATH
        \"$TESTFILE\" start -n vet",
    );

    let seen = project.last_run().log("all/checks/vet");
    assert!(seen.contains("RUSTUP_HOME=r") && seen.contains("GOPROXY=g"), "{seen}");
    assert!(!seen.contains("REGISTRY_TOKEN") && !seen.contains("GOOGLE"), "{seen}");
}
