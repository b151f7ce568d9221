use serde_json::{Value, json};

use super::{assert_notes, init, project};

fn imported(compose: &str) -> Value {
    init(&project(&[("compose.yaml", compose)]), &[])
}

#[test]
fn services_get_random_ports_probes_and_needs() {
    let testfile = imported(
        r#"
        services:
          my-db:
            image: postgres:16
            command: postgres -c 'application_name=a b'
            ports: ["127.0.0.1:15432:5432"]
            environment: [POSTGRES_PASSWORD=p@ss, VERSION=3.10]
            healthcheck: {test: [CMD, psql, -c, select 1], interval: 30s, retries: 5}
          seed: {image: seed, depends_on: [my-db]}
          mail:
            image: mailpit
            ports: [{target: 1025, published: 25}, 8025, 53/udp, 9000-9010]
            depends_on: {seed: {condition: service_completed_successfully}}
          cache: {image: "redis:7"}
        "#,
    );

    let services = &testfile["services"];
    assert_eq!(
        services["my-db"],
        json!({
            "container": {
                "image": "postgres:16",
                "command": ["postgres", "-c", "application_name=a b"],
                "ports": ["${{ ports.my_db }}:5432"],
                "env": {"POSTGRES_PASSWORD": "p@ss", "VERSION": "3.10"},
            },
            "ready": {"exec": "psql -c 'select 1'", "timeout": "150s"},
        })
    );
    assert_eq!(
        services["seed"],
        json!({"needs": ["my-db"], "once": true, "container": {"image": "seed"}})
    );
    assert_eq!(services["mail"]["ready"], json!({"tcp": "${{ ports.mail }}", "timeout": "60s"}));
    assert_eq!(services["cache"]["container"]["ports"], json!(["${{ ports.cache }}:6379"]));
    assert_eq!(
        testfile["ports"],
        json!({"my_db": "random", "mail": "random", "mail_8025": "random", "cache": "random"})
    );
    assert_eq!(
        testfile["env"]["DATABASE_URL"],
        "postgresql://postgres:p%40ss@127.0.0.1:${{ ports.my_db }}/postgres"
    );
}

#[test]
fn the_application_is_left_out_and_lends_its_addresses_to_the_tests() {
    let testfile = imported(
        "
        services:
          app:
            build: .
            environment:
              DATABASE_URL: postgres://postgres:1234@postgres/postgres
              CACHE_HOST: redis
              CACHE_DB: 2
              MODE: postgres
          postgres: {image: postgres}
          redis: {image: redis, depends_on: [app]}
          admin: {image: adminer, profiles: [tools]}
        ",
    );

    assert_eq!(
        testfile["env"],
        json!({
            "DATABASE_URL": "postgres://postgres:1234@127.0.0.1:${{ ports.postgres }}/postgres",
            "CACHE_HOST": "127.0.0.1",
            "CACHE_DB": "2",
            "CACHE_PORT": "${{ ports.redis }}",
            "POSTGRES_PORT": "${{ ports.postgres }}",
            "REDIS_URL": "redis://127.0.0.1:${{ ports.redis }}/0",
            "REDIS_PORT": "${{ ports.redis }}",
        })
    );
    assert_eq!(
        Vec::from_iter(testfile["services"].as_object().unwrap().keys()),
        ["postgres", "redis"]
    );
    assert_eq!(testfile["services"]["redis"]["container"].get("network"), None);
}

#[test]
fn tests_cannot_reach_the_data_that_a_developer_keeps() {
    let compose = "
        services:
          db:
            image: postgres
            volumes:
              - pgdata:/var/lib/postgresql/data
              - ./state:/var/lib/postgresql
              - /var/run/docker.sock:/var/run/docker.sock
              - ./init.sql:/docker-entrypoint-initdb.d/init.sql
              - {type: bind, source: conf, target: /etc/conf, read_only: true}
        ";
    let project = project(&[("deploy/compose.test.yml", compose)]);

    let testfile = init(&project, &["--from", "deploy/compose.test.yml"]);

    assert_eq!(
        testfile["services"]["db"]["container"]["volumes"],
        json!([
            "./deploy/init.sql:/docker-entrypoint-initdb.d/init.sql:ro",
            "./deploy/conf:/etc/conf:ro"
        ])
    );
    assert_notes(&project, &["pgdata", "./state", "docker.sock"]);
}

#[test]
fn variables_are_read_at_the_run_and_their_values_never_copied() {
    let compose = "
        services:
          a:
            image: a:${TAG:-1}
            env_file: a.env
            environment: {A: $DB_PASSWORD, B: '$$HOME ${X:-${Y:-a b}}', C: '$${{ a.b }}', D: , a.b: c}
        ";
    let project = project(&[
        ("compose.yaml", compose),
        (".env", "DB_PASSWORD=hunter2"),
        ("a.env", "KEY=hunter2"),
    ]);

    let testfile = init(&project, &[]);

    assert_eq!(
        testfile["services"]["a"]["container"],
        json!({"image": "a:${{ env.TAG || 1 }}", "env": {
            "KEY": "${{ env.KEY }}",
            "A": "${{ env.DB_PASSWORD }}",
            "B": "$HOME ${{ env.X || 'a b' }}",
            "C": "${{ matrix._ || $ }}{{ a.b }}",
            "D": "${{ env.D || '' }}",
        }})
    );
    assert_eq!(testfile["forwardEnv"], json!(["TAG", "X", "D"]));
    assert_eq!(testfile["secrets"], json!(["DB_PASSWORD"]));
    assert_eq!(testfile["envFile"], json!(["a.env", ".env"]));
    assert!(!project.read("Testfile").contains("hunter2"));
    assert_notes(&project, &["the variable a.b of a", "a has no port or health check"]);
}

#[test]
fn names_that_the_format_refuses_are_made_fit_and_stay_apart() {
    let testfile = imported(
        "services: {a.b: {image: redis}, a_b: {image: redis, depends_on: [a.b]}, a-b: {image: redis}, 1st: {image: redis}}",
    );

    assert_eq!(testfile["ports"].as_object().unwrap().len(), 4);
    assert_eq!(testfile["services"]["a_b_2"]["needs"], json!(["a_b"]));
}
