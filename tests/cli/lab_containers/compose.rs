//! What `init` makes of a Compose file, and the example that has a database.

use std::path::Path;

use super::{Lab, on_engines, setting};
use crate::harness::{Project, unindent};

on_engines!([docker] [a_compose_file_becomes_a_testfile_that_passes, the_python_example_passes]);

fn a_compose_file_becomes_a_testfile_that_passes(lab: &Lab) {
    let compose = r#"
        services:
          app:
            build: .
            environment:
              DATABASE_URL: postgres://shop:pw@UNIQUE-db:5432/shop
            depends_on: {UNIQUE-seed: {condition: service_completed_successfully}}
          UNIQUE-db:
            image: POSTGRES
            command: postgres -c fsync=off
            ports: ["5432:5432"]
            environment: {POSTGRES_USER: shop, POSTGRES_PASSWORD: "${DB_PASSWORD:-pw}", LAB_INIT_DELAY: 1}
            volumes: [pgdata:/var/lib/postgresql/data, ./schema.sql:/docker-entrypoint-initdb.d/schema.sql]
            healthcheck:
              test: [CMD-SHELL, pg_isready -U $$POSTGRES_USER]
              interval: 30s
              retries: 5
          UNIQUE-seed:
            image: POSTGRES
            command: psql postgres://shop:pw@UNIQUE-db/shop -c 'insert into answers values (42)'
            depends_on: {UNIQUE-db: {condition: service_healthy}}
        volumes: {pgdata: {}}
        "#;
    let project = Project::empty();
    project.write("compose.yaml", unindent(&lab.fill(compose)));
    project.write("schema.sql", "create table answers (value int);");
    project.write("Makefile", "test:\n\t@psql -At $$DATABASE_URL -c 'select * from answers'\n");
    let written = project.testfile(&["init"]).success().stdout;
    let network = written.lines().find_map(|line| line.trim().strip_prefix("network: ")).unwrap();

    // The second run would see two rows if the first had kept its data.
    for _ in 0..2 {
        lab.start(&project).success().never_says("counts as ready");

        assert_eq!(project.last_run().log("test"), "42\n");
    }
    lab.assert_nothing_is_left();
    lab.ask(&["network", "rm", network]);
}

fn the_python_example_passes(lab: &Lab) {
    let example = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/python-postgres");
    let project = Project::copy_of(&example);
    let image = format!("services.db.container.image={}", setting("TESTFILE_TEST_POSTGRES"));
    let mut start = lab.start(&project).args(&["--config", &image]);
    // For engines in a network without a way out.
    if let Some(wheels) = std::env::var_os("TESTFILE_TEST_WHEELS") {
        start = start.env("PIP_NO_INDEX", "1").env("PIP_FIND_LINKS", wheels);
    }

    start.success();

    assert_eq!(project.last_run().test("all/test")["cases"]["passed"], 3);
}
