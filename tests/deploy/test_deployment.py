"""The deployment files, validated by their own tools, and the Compose file's commands, run."""

import json
import re
import subprocess
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import httpx
import pytest
import yaml

from podoba import Client
from podoba_core.contracts.rpc.operation import LANES, SERVICES
from podoba_core.runtime.settings import Settings
from tests.support.images import build_noise_image, encode_image
from tests.support.processes import (
    PODOBA_COMMAND,
    Process,
    build_environment,
    find_free_port,
    wait_until,
)
from tests.support.servers import (
    REPOSITORY_ROOT,
    RedisServer,
    create_storage_settings,
    find_program,
)

DEPLOY_DIRECTORY = REPOSITORY_ROOT / "deploy"
CHART_DIRECTORY = DEPLOY_DIRECTORY / "helm/podoba"
WORKER_COMPONENTS = {f"{service}-{lane}" for service in SERVICES for lane in LANES}
COMPONENTS = {"gateway", "scheduler", *WORKER_COMPONENTS}
INDEXING_COMPONENTS = {f"indexing-{lane}" for lane in LANES}
REQUIRED_CHART_VALUES = (
    "existingSecret=podoba,database.existingSecret=catalog,"
    "blobUrl=s3://blobs,qdrant.url=http://qdrant:6333"
)


def run_tool(program_name, *arguments):
    """Run a program in the repository's root, and return the `CompletedProcess`."""
    command = [find_program(program_name), *arguments]
    return subprocess.run(command, cwd=REPOSITORY_ROOT, capture_output=True, text=True)


def check_tool_output(program_name, *arguments):
    """Run a program, assert that it succeeds, and return its standard output."""
    result = run_tool(program_name, *arguments)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def load_deploy_file(relative_path):
    """Parse a YAML or JSON file under deploy/."""
    return yaml.safe_load((DEPLOY_DIRECTORY / relative_path).read_text())


def load_alert_rules():
    return load_deploy_file("prometheus/alerts.yml")["groups"][0]["rules"]


@pytest.fixture(scope="module")
def compose_services(tmp_path_factory):
    """The Compose file's services by name, with newly generated secrets substituted."""
    env_file = tmp_path_factory.mktemp("compose") / "env"
    subprocess.run(["bash", DEPLOY_DIRECTORY / "make-env.sh", env_file], check=True)
    config = check_tool_output(
        "docker-compose", "--env-file", env_file, "config", "--format", "json"
    )
    return json.loads(config)["services"]


def test_compose_defines_every_component(compose_services):
    third_party_services = {"redis", "postgres", "qdrant", "prometheus", "grafana"}
    assert compose_services.keys() == COMPONENTS | third_party_services


def test_compose_publishes_only_gateway_port(compose_services):
    published_services = [
        service_name for service_name, service in compose_services.items() if service.get("ports")
    ]
    assert published_services == ["gateway"]


def test_compose_services_have_pinned_image_health_check_and_volumes(compose_services):
    for service in compose_services.values():
        # A PostgreSQL release has a two-part version.
        assert re.search(r":v?\d+\.\d+\.\d+|^postgres:\d+\.\d+", service["image"])
        assert service["healthcheck"]["test"]
        assert service["volumes"]


def test_compose_without_secrets_suggests_make_env():
    result = run_tool("docker-compose", "--env-file", "/dev/null", "config")
    assert "run deploy/make-env.sh" in result.stderr


def test_compose_gives_database_password_only_to_indexing(compose_services):
    password = compose_services["postgres"]["environment"]["POSTGRES_PASSWORD"]
    recipients = {
        service_name
        for service_name, service in compose_services.items()
        if password in json.dumps(service)
    }
    assert recipients == INDEXING_COMPONENTS | {"postgres"}
    expected_environment = compose_services["scheduler"]["environment"] | {
        "PODOBA_DATABASE_URL": f"postgresql://podoba:{password}@postgres/podoba"
    }
    for component in INDEXING_COMPONENTS:
        assert compose_services[component]["environment"] == expected_environment
        assert compose_services[component]["depends_on"].keys() == {"redis", "postgres", "qdrant"}


@pytest.mark.parametrize("line_ending", ["", "\n"])
def test_make_env_with_existing_file_appends_only_missing_secrets(tmp_path, line_ending):
    env_file = tmp_path / "env"
    existing = "PODOBA_API_KEYS=a\nexport REDIS_PASSWORD=b\nQDRANT_API_KEY=c\nGRAFANA_PASSWORD=d"
    env_file.write_text(existing + line_ending)
    check_tool_output("bash", DEPLOY_DIRECTORY / "make-env.sh", env_file)
    content = env_file.read_text()
    assert re.fullmatch(existing + "\nPOSTGRES_PASSWORD=[0-9a-f]{48}\n", content)
    check_tool_output("bash", DEPLOY_DIRECTORY / "make-env.sh", env_file)
    assert env_file.read_text() == content


def test_make_env_creates_owner_only_file(tmp_path):
    check_tool_output("bash", DEPLOY_DIRECTORY / "make-env.sh", tmp_path / "env")
    assert (tmp_path / "env").stat().st_mode & 0o777 == 0o600


def test_deployment_files_reference_only_existing_settings():
    paths = [
        REPOSITORY_ROOT / "docker-compose.yml",
        DEPLOY_DIRECTORY / "Dockerfile",
        *(DEPLOY_DIRECTORY / "helm").rglob("*.yaml"),
    ]
    setting_names = {
        suffix.lower()
        for path in paths
        for suffix in re.findall(r"PODOBA_([A-Z_]+)", path.read_text())
    }
    # PODOBA_PUBLISH is a variable of the Compose file, and not a setting.
    assert setting_names - Settings.model_fields.keys() == {"publish"}


def test_chart_passes_strict_lint():
    check_tool_output("helm", "lint", "--strict", CHART_DIRECTORY, "--set", REQUIRED_CHART_VALUES)


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        ([], "set existingSecret"),
        (
            ["--set", f"{REQUIRED_CHART_VALUES},database.existingSecret="],
            "set database.existingSecret",
        ),
    ],
)
def test_chart_without_secret_names_missing_value(options, expected_message):
    assert expected_message in run_tool("helm", "template", CHART_DIRECTORY, *options).stderr


def test_chart_deploys_each_component_with_compose_command(compose_services):
    values = (
        f"{REQUIRED_CHART_VALUES},autoscaling.enabled=true,autoscaling.prometheusUrl=http://p,"
        "podMonitor.enabled=true,env.PODOBA_MAX_BACKLOG=5000000"
    )
    manifests = check_tool_output("helm", "template", "x", CHART_DIRECTORY, "--set", values)
    specs = {
        (manifest["kind"], manifest["metadata"]["name"].removeprefix("x-")): manifest["spec"]
        for manifest in yaml.safe_load_all(manifests)
    }
    secret_reference = {"secretKeyRef": {"name": "catalog", "key": "PODOBA_DATABASE_URL"}}
    database_variable = {"name": "PODOBA_DATABASE_URL", "valueFrom": secret_reference}
    for component in COMPONENTS:
        (container,) = specs["Deployment", component]["template"]["spec"]["containers"]
        assert container["args"] == compose_services[component]["command"]
        assert {"livenessProbe", "readinessProbe", "resources"} <= container.keys()
        assert {"name": "PODOBA_MAX_BACKLOG", "value": "5000000"} in container["env"]
        assert (database_variable in container["env"]) == (component in INDEXING_COMPONENTS)
        assert (("ScaledObject", component) in specs) == (component in WORKER_COMPONENTS)
    assert len(specs["ScaledObject", "extraction-bulk"]["triggers"]) == 2


def test_prometheus_config_is_valid_and_scrapes_every_component():
    check_tool_output("promtool", "check", "config", DEPLOY_DIRECTORY / "prometheus/prometheus.yml")
    scrape_config = load_deploy_file("prometheus/prometheus.yml")["scrape_configs"][0]
    assert set(scrape_config["dns_sd_configs"][0]["names"]) == COMPONENTS


def test_every_alert_rule_has_passing_promtool_test():
    check_tool_output("promtool", "test", "rules", DEPLOY_DIRECTORY / "prometheus/alerts_test.yml")
    tested_alerts = {
        case["alertname"]
        for test in load_deploy_file("prometheus/alerts_test.yml")["tests"]
        for case in test["alert_rule_test"]
    }
    assert tested_alerts == {rule["alert"] for rule in load_alert_rules()}


def test_ci_workflow_passes_actionlint():
    check_tool_output("actionlint", REPOSITORY_ROOT / ".github/workflows/test.yml")


@dataclass
class Stack:
    """A running deployment. `processes` has Podoba's processes, by component name."""

    url: str
    api_key: str
    redis_password: str
    processes: dict[str, Process]
    directory: Path


def passes_health_check(service, process):
    """Run a Compose service's health check in `process`'s environment."""
    command = [sys.executable, *service["healthcheck"]["test"][2:]]
    return subprocess.run(command, env=process.env, capture_output=True).returncode == 0


@pytest.fixture(scope="module")
def stack(compose_services, tmp_path_factory, postgres):
    """The Compose file's commands as local processes, with loopback addresses."""
    directory = tmp_path_factory.mktemp("stack")
    storage_settings = create_storage_settings(postgres)
    gateway_port = find_free_port()
    argument_replacements = {"0.0.0.0": "127.0.0.1", "8420": gateway_port}
    # Without a Qdrant server, one indexing process embeds Qdrant Edge and serves both lanes.
    components = COMPONENTS if "qdrant_url" in storage_settings else COMPONENTS - {"indexing-query"}
    redis_password = compose_services["redis"]["command"][-1]
    redis = RedisServer(directory, redis_password)
    processes = {}
    try:
        for component in components:
            service = compose_services[component]
            broker_url = service["environment"]["PODOBA_BROKER_URL"]
            local_settings = {
                "broker_url": broker_url.replace("redis:6379", f"127.0.0.1:{redis.port}"),
                "qdrant_url": "",
                "qdrant_api_key": "",
                "database_url": "",
                "library": directory / "library",
                "metrics_port": find_free_port(),
            }
            arguments = [argument_replacements.get(word, word) for word in service["command"]]
            processes[component] = Process(
                [*PODOBA_COMMAND, *arguments],
                directory / f"{component}.log",
                build_environment(**service["environment"] | local_settings | storage_settings),
            )
        for component, process in processes.items():
            wait_until(partial(passes_health_check, compose_services[component], process))
        yield Stack(
            url=f"http://127.0.0.1:{gateway_port}",
            api_key=compose_services["gateway"]["environment"]["PODOBA_API_KEYS"],
            redis_password=redis_password,
            processes=processes,
            directory=directory,
        )
    finally:
        for process in [*reversed(processes.values()), redis]:
            process.kill()


def find_components_with_request_id(stack, request_id):
    """Return the names of the components whose JSON log has an entry with `request_id`."""
    components = set()
    for component, process in stack.processes.items():
        entries = [json.loads(line) for line in process.log_path.read_text().splitlines()]
        if any(entry.get("request_id") == request_id for entry in entries):
            components.add(component)
    return components


def test_logs_of_every_service_have_request_id_and_no_secrets(stack):
    request_id = "trace-me"
    headers = {"Authorization": f"Bearer {stack.api_key}", "X-Request-Id": request_id}
    jpeg = encode_image(build_noise_image(0))
    with httpx.Client(base_url=f"{stack.url}/v1/", headers=headers) as http:
        response = http.put(
            "collections/default/images/a?wait=30&profile=fast", content=jpeg, timeout=60
        )
        assert response.json()["added"] == 1
        assert response.headers["x-request-id"] == request_id
        # These requests reach the services that the upload does not.
        http.post("collections/default/annotate", json={"id": "a"})
        http.post("collections/default/search", json={"like": ["a"]})
        http.post("compare", files={"a": jpeg, "b": jpeg}, data={"using": "relations"})

    def has_every_service_logged():
        components = find_components_with_request_id(stack, request_id)
        return {component.split("-")[0] for component in components} == {"gateway", *SERVICES}

    wait_until(has_every_service_logged, timeout=10)
    assert "extraction-bulk" in find_components_with_request_id(stack, request_id)
    for process in stack.processes.values():
        log_text = process.log_path.read_text()
        assert stack.api_key not in log_text
        assert stack.redis_password not in log_text


@pytest.fixture
def prometheus_url(stack):
    """The URL of a Prometheus server with the deployment's rules, which scrapes `stack`."""
    targets = [
        f"127.0.0.1:{process.env['PODOBA_METRICS_PORT']}" for process in stack.processes.values()
    ]
    config = load_deploy_file("prometheus/prometheus.yml") | {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(DEPLOY_DIRECTORY / "prometheus/alerts.yml")],
        "scrape_configs": [{"job_name": "podoba", "static_configs": [{"targets": targets}]}],
    }
    config_path = stack.directory / "prometheus.yml"
    config_path.write_text(yaml.safe_dump(config))
    address = f"127.0.0.1:{find_free_port()}"
    command = [
        find_program("prometheus"),
        f"--config.file={config_path}",
        f"--web.listen-address={address}",
        f"--storage.tsdb.path={stack.directory}/data",
    ]
    prometheus = Process(command, stack.directory / "prometheus.txt")
    yield f"http://{address}"
    prometheus.kill()


def load_dashboard_expressions():
    panels = load_deploy_file("grafana/dashboards/podoba.json")["panels"]
    return [target["expr"] for panel in panels for target in panel["targets"]]


def load_autoscaling_expressions():
    expressions = []
    for component in load_deploy_file("helm/podoba/values.yaml")["components"].values():
        if trigger := component.get("scale"):
            expressions.append(trigger["metric"])
            if second_trigger := trigger.get("also"):
                expressions.append(second_trigger["metric"])
    return expressions


def test_prometheus_collects_every_metric_in_dashboard_alerts_and_chart(stack, prometheus_url):
    def run_query(expression):
        response = httpx.get(f"{prometheus_url}/api/v1/query", params={"query": expression})
        return response.raise_for_status().json()["data"]["result"]

    dashboard_expressions = load_dashboard_expressions()
    alert_expressions = [rule["expr"] for rule in load_alert_rules()]
    expressions = [*dashboard_expressions, *alert_expressions, *load_autoscaling_expressions()]
    # Each metric name with its label matchers, unless they start with `status`.
    selectors = set(re.findall(r"podoba_\w+(?:\{(?!status)[^}]*\})?", " ".join(expressions)))
    assert len(selectors) > 15

    with Client(stack.url, "watched", stack.api_key) as client:
        client.add_many([build_noise_image(0), build_noise_image(1), b"broken"], profile="fast")
        client.search(build_noise_image(0))
    wait_until(
        lambda: len(run_query("up == 1")) == len(stack.processes), ignored_errors=[httpx.HTTPError]
    )
    for expression in (*selectors, *dashboard_expressions):
        wait_until(partial(run_query, expression), timeout=10)
    assert run_query('podoba_images{collection="watched", state="ready"} == 2')
    # This counter is incremented in a forked child process.
    assert run_query('podoba_tasks_total{service="extraction", action="work"} > 0')
    wait_until(lambda: not run_query("ALERTS"), timeout=10)
