"""What the chart does when a Secret changes, a node drains, a metric fails or a pod starts."""

import base64
import json
import subprocess

import yaml

from tests.support.servers import REPOSITORY_ROOT, StubHttpServer, find_program

REQUIRED_VALUES = (
    "existingSecret=podoba,database.existingSecret=catalog,"
    "blobUrl=s3://blobs,qdrant.url=http://qdrant:6333"
)


def render_chart(kind, *options):
    """Return the `spec` of each object of `kind`, by component."""
    chart_directory = REPOSITORY_ROOT / "deploy/helm/podoba"
    command = [find_program("helm"), "template", "x", chart_directory, "--set", REQUIRED_VALUES]
    result = subprocess.run([*command, *options], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return {
        resource["metadata"]["name"].removeprefix("x-"): resource["spec"]
        for resource in yaml.safe_load_all(result.stdout)
        if resource and resource["kind"] == kind
    }


def list_changed_components(old_specs, new_specs):
    return {name for name, spec in new_specs.items() if spec != old_specs[name]}


class StubKubernetesApi(StubHttpServer):
    """Answers the requests with which Helm's `lookup` reads a Secret."""

    def __init__(self, kubeconfig_path):
        super().__init__()
        self._set_response("/version", {"major": "1", "minor": "35", "gitVersion": "v1.35.0"})
        self._set_response("/api", {"kind": "APIVersions", "versions": ["v1"]})
        groups = []
        for group_version, kinds in {
            "v1": ["Secret", "Service"],
            "apps/v1": ["Deployment"],
            "policy/v1": ["PodDisruptionBudget"],
        }.items():
            group_name = group_version.rpartition("/")[0]
            resources = [
                {"name": f"{kind.lower()}s", "kind": kind, "namespaced": True, "verbs": ["get"]}
                for kind in kinds
            ]
            path = f"/apis/{group_version}" if group_name else "/api/v1"
            self._set_response(path, {"groupVersion": group_version, "resources": resources})
            if group_name:
                version = {"groupVersion": group_version, "version": "v1"}
                groups.append({"name": group_name, "versions": [version]})
        self._set_response("/apis", {"kind": "APIGroupList", "groups": groups})
        kubeconfig = {
            "clusters": [{"name": "stub", "cluster": {"server": self.url}}],
            "contexts": [{"name": "stub", "context": {"cluster": "stub"}}],
            "current-context": "stub",
        }
        kubeconfig_path.write_text(json.dumps(kubeconfig))
        self.helm_options = [
            *("--kubeconfig", kubeconfig_path, "--namespace", "default"),
            *("--dry-run=server", "--disable-openapi-validation"),
        ]

    def _set_response(self, path, body):
        headers = {"Content-Type": "application/json"}
        self.responses[path] = [(200, headers, json.dumps(body).encode())]

    def set_secret(self, name, value):
        secret = {
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": name, "uid": name},
            "data": {"KEY": base64.b64encode(value).decode()},
        }
        self._set_response(f"/api/v1/namespaces/default/secrets/{name}", secret)


def test_changed_secret_changes_only_pods_that_read_it(tmp_path):
    api = StubKubernetesApi(tmp_path / "kubeconfig")
    for name in ("podoba", "catalog"):
        api.set_secret(name, b"old")
    initial_specs = render_chart("Deployment", *api.helm_options)
    api.set_secret("catalog", b"new")
    specs = render_chart("Deployment", *api.helm_options)
    assert list_changed_components(initial_specs, specs) == {"indexing-query", "indexing-bulk"}
    api.set_secret("podoba", b"new")
    final_specs = render_chart("Deployment", *api.helm_options)
    assert list_changed_components(specs, final_specs) == specs.keys()


def test_secret_revision_changes_every_pod():
    specs = render_chart("Deployment")
    revised_specs = render_chart("Deployment", "--set", "secretRevision=2")
    assert list_changed_components(specs, revised_specs) == specs.keys()


def test_disruption_budget_selects_each_component_except_bulk_workers():
    selectors = {name: spec["selector"] for name, spec in render_chart("Deployment").items()}
    budgets = render_chart("PodDisruptionBudget")
    assert budgets.keys() == {name for name in selectors if not name.endswith("-bulk")}
    for name, budget in budgets.items():
        assert (budget["selector"], budget["maxUnavailable"]) == (selectors[name], 1)


def test_autoscaler_treats_missing_metric_as_error():
    values = "autoscaling.enabled=true,autoscaling.prometheusUrl=http://prometheus"
    specs = render_chart("ScaledObject", "--set", values).values()
    triggers = [trigger for spec in specs for trigger in spec["triggers"]]
    assert {trigger["metadata"]["ignoreNullValues"] for trigger in triggers} == {"false"}


def test_model_cache_claim_is_mounted_only_in_extraction_pods():
    specs = render_chart("Deployment", "--set", "modelCache.existingClaim=models")
    changed_components = list_changed_components(render_chart("Deployment"), specs)
    assert changed_components == {"extraction-query", "extraction-bulk"}
    pod = specs["extraction-bulk"]["template"]["spec"]
    volume = {"name": "model-cache", "persistentVolumeClaim": {"claimName": "models"}}
    assert volume in pod["volumes"]
    mounts = pod["containers"][0]["volumeMounts"]
    mount_paths = {mount["mountPath"] for mount in mounts if mount["name"] == "model-cache"}
    assert mount_paths == {"/cache/models", "/cache/hub"}
