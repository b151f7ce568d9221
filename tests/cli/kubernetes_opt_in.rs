//! Outside a pod, no request reaches a cluster unless a flag or variable selects Kubernetes.

use crate::fake_server::{FakeServer, Reply};
use crate::harness::{Call, Project};

const SERVICE: &str = "
    services: {db: {container: {image: example}}}
    test: {name: t, command: exit 0}
";

/// A project whose kubeconfig names `server`, on a machine without podman or Docker.
struct Fixture {
    project: Project,
    server: FakeServer,
}

impl Fixture {
    fn new(yaml: &str) -> Self {
        let (project, server) = (Project::new(yaml), FakeServer::start(|_| Reply::new(403, "")));
        let kubeconfig = format!(
            "apiVersion: v1\nkind: Config\ncurrent-context: production\n\
             clusters: [{{name: c, cluster: {{server: '{}'}}}}]\n\
             users: [{{name: u, user: {{token: fake}}}}]\n\
             contexts: [{{name: production, context: {{cluster: c, user: u}}}}]\n",
            server.url
        );
        project.write("kubeconfig", kubeconfig);
        Self { project, server }
    }

    fn run_testfile(&self, command: &str) -> Call {
        (self.project.testfile(&command.split(' ').collect::<Vec<_>>()))
            .env("PATH", self.project.path("bin"))
            .env("HOME", &self.project.root)
            .env("KUBECONFIG", self.project.path("kubeconfig"))
    }
}

#[test]
fn a_kubeconfig_alone_selects_no_cluster() {
    let with_context = SERVICE.replace("example", "example, context: production, namespace: shop");
    let body = "test: {name: t, command: exit 0, container: {image: example}}";

    for yaml in [SERVICE, &with_context, body] {
        let fixture = Fixture::new(yaml);
        for command in ["start", "shell t -- true", "ci", "ci --doctor=false", "doctor", "clean"] {
            fixture.run_testfile(command).failure().says("--engine kubernetes");
            assert!(fixture.server.take_requests().is_empty(), "{command}: {yaml}");
        }
    }
}

#[test]
fn a_flag_the_variable_or_a_pod_selects_the_cluster() {
    let fixture = Fixture::new(SERVICE);

    for (command, variables) in [
        ("start --engine kubernetes", ""),
        ("start --workers 2 --image example", ""),
        ("start", "TESTFILE_ENGINE=kubernetes"),
        ("doctor", "TESTFILE_ENGINE=kubernetes"),
        ("clean --engine kubernetes", ""),
        ("clean --namespace shop", ""),
        // The kubeconfig takes precedence over this address.
        ("start", "KUBERNETES_SERVICE_HOST=127.0.0.1"),
    ] {
        fixture.run_testfile(command).envs(variables).failure().never_says("--engine kubernetes");
        assert!(!fixture.server.take_requests().is_empty(), "{command} {variables}");
    }
}
