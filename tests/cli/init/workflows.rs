use serde_json::json;

use super::{assert_notes, commands, init, project};

#[cfg(unix)]
#[test]
fn jobs_become_tests_that_run() {
    let workflow = "
        on: [pull_request]
        env: {GREETING: hello, TOKEN: '${{ secrets.TOKEN }}'}
        jobs:
          unit:
            strategy: {matrix: {os: [ubuntu, macos], py-version: [3.9, 3.10]}}
            steps:
              - uses: actions/checkout@v5
              - run: echo ${{ env.GREETING }} ${{ matrix.py-version }}
          e2e:
            defaults: {run: {working-directory: web}}
            steps:
              - {name: system, run: sudo apt-get install a}
              - {name: write, run: 'echo $WORD > made', env: {WORD: yes}}
              - name: read
                run: |
                  [[ -f made ]]
                  cat made
              - {name: dump, if: failure(), run: exit 1}
        ";
    let project = project(&[(".github/workflows/ci.yml", workflow), ("web/a", "")]);
    let testfile = init(&project, &[]);

    project.start(&[]).success();

    let run = project.last_run();
    assert_eq!(run.log("all/checks/unit/unit (py_version=3.10)"), "hello 3.10\n");
    assert_eq!(run.log("all/checks/e2e/read"), "yes\n");
    assert_eq!(testfile["test"]["sequence"][0]["parallel"][1]["shard"], "together");
    assert_notes(&project, &["`system`", "`dump`", "the variable TOKEN"]);
}

#[test]
fn nothing_that_ships_or_needs_github_is_taken() {
    let workflow = "
        on: push
        jobs:
          test: {steps: [run: ./test]}
          deploy: {steps: [run: ./go]}
          ship: {steps: [run: npm publish]}
          live: {environment: production, steps: [run: ./go]}
          main: {if: github.ref == 'refs/heads/main', steps: [run: ./go]}
          sha: {steps: [run: 'echo ${{ github.sha }}']}
          output: {steps: [run: echo a >> $GITHUB_ENV]}
          sometimes: {steps: [run: ./prepare, {run: ./test, if: matrix.a}]}
        ";
    let other = "jobs: {other: {steps: [run: ./go]}}";
    let project = project(&[
        (".github/workflows/a.yml", &format!("on: {{push: {{tags: [v*]}}}}\n{other}")),
        (".github/workflows/b-release.yml", &format!("on: push\n{other}")),
        (".github/workflows/main.yml", workflow),
    ]);

    assert_eq!(commands(&init(&project, &[])), ["test: ./test"]);
    assert_notes(
        &project,
        &[
            "deploy",
            "ship",
            "live",
            "main",
            "github.sha",
            "GITHUB_ENV",
            "sometimes",
            "a.yml, b-release.yml",
        ],
    );
}

#[test]
fn beside_a_toolchain_a_workflow_adds_its_services_and_its_other_jobs() {
    let workflow = r#"
        on: push
        jobs:
          test:
            services:
              postgres:
                image: postgres:16
                ports: ["5433:5432"]
                options: --health-cmd "pg_isready -U me" --health-interval 10s
            steps:
              - run: npm ci
              - run: npm test
                env: {URL: "postgres://me@localhost:5433/a", PGPORT: "${{ job.services.postgres.ports[5432] }}"}
          again: {steps: [run: npm test -- --coverage]}
          e2e: {steps: [run: npm ci, run: npm run e2e]}
          miri: {steps: [uses: some/toolchain@v1, run: miri test]}
        "#;
    let manifest = r#"{"scripts": {"test": "x"}}"#;
    let project = project(&[("package.json", manifest), (".github/workflows/ci.yml", workflow)]);

    let testfile = init(&project, &[]);

    assert_eq!(commands(&testfile), ["test: npm test", "e2e: npm run e2e"]);
    assert_eq!(testfile["env"]["URL"], "postgres://me@127.0.0.1:${{ ports.postgres }}/a");
    assert_eq!(testfile["env"]["PGPORT"], "${{ ports.postgres }}");
    assert_eq!(
        testfile["services"]["postgres"]["ready"],
        json!({"exec": "pg_isready -U me", "timeout": "60s"})
    );
    assert_notes(&project, &["again: its `npm test` is covered", "miri: it relies on the action"]);
}
