"""The Qdrant server at PODOBA_QDRANT_URL, and a cluster of Qdrant nodes on loopback."""

import os
import shutil
import uuid

import httpx
import pytest

from podoba.indexing.vector_store.server import open_server_store
from podoba_core.runtime.settings import Settings
from tests.support.processes import Process, find_free_port, read_test_variable, wait_until

QDRANT_URL = read_test_variable("PODOBA_QDRANT_URL")
QDRANT_API_KEY = read_test_variable("PODOBA_QDRANT_API_KEY")
QDRANT_BINARY = read_test_variable("PODOBA_TEST_QDRANT_BINARY")
NO_QDRANT_REASON = "needs a Qdrant server"
NODE_API_KEY = "qdrant-secret-for-tests"
RECOVERY_TIMEOUT_SECONDS = 120

requires_qdrant_url = pytest.mark.skipif(
    not QDRANT_URL, reason=f"{NO_QDRANT_REASON}: set PODOBA_QDRANT_URL"
)
requires_qdrant_binary = pytest.mark.skipif(
    not QDRANT_BINARY, reason=f"{NO_QDRANT_REASON}: set PODOBA_TEST_QDRANT_BINARY"
)


def build_qdrant_settings():
    """Return the settings for a new prefix on the server at PODOBA_QDRANT_URL, if that is set."""
    if not QDRANT_URL:
        return {}
    settings = {"qdrant_url": QDRANT_URL, "qdrant_prefix": f"test{uuid.uuid4().hex[:8]}"}
    return settings | ({"qdrant_api_key": QDRANT_API_KEY} if QDRANT_API_KEY else {})


def open_test_store():
    """Return a store with a new prefix on the server at PODOBA_QDRANT_URL."""
    return open_server_store(Settings(**build_qdrant_settings()))


class QdrantNode(Process):
    """A node of a cluster, with an API key and strict mode. The first has no `bootstrap_uri`."""

    def __init__(self, directory, bootstrap_uri=None):
        directory.mkdir()
        self.directory = directory
        http_port, peer_port = find_free_port(), find_free_port()
        self.url, self.peer_uri = f"http://127.0.0.1:{http_port}", f"http://127.0.0.1:{peer_port}"
        self.http = httpx.Client(base_url=self.url, headers={"api-key": NODE_API_KEY}, timeout=30)
        options = {
            "TELEMETRY_DISABLED": "true",
            "SERVICE__HOST": "127.0.0.1",
            "SERVICE__HTTP_PORT": str(http_port),
            "SERVICE__GRPC_PORT": str(find_free_port()),
            "SERVICE__API_KEY": NODE_API_KEY,
            "CLUSTER__ENABLED": "true",
            "CLUSTER__P2P__PORT": str(peer_port),
            "STORAGE__COLLECTION__STRICT_MODE__ENABLED": "true",
            "STORAGE__COLLECTION__STRICT_MODE__UNINDEXED_FILTERING_RETRIEVE": "false",
            "STORAGE__COLLECTION__STRICT_MODE__UNINDEXED_FILTERING_UPDATE": "false",
            "STORAGE__COLLECTION__STRICT_MODE__SEARCH_ALLOW_EXACT": "false",
        }
        env = os.environ | {f"QDRANT__{name}": value for name, value in options.items()}
        command = [QDRANT_BINARY, "--uri", self.peer_uri]
        command += ["--bootstrap", bootstrap_uri] if bootstrap_uri else []
        super().__init__(command, directory / "log", env, cwd=directory)

    def wait_until_ready(self):
        def is_ready():
            assert self.popen.poll() is None, self.log_path.read_text()
            return self.http.get("/readyz").is_success

        wait_until(is_ready, RECOVERY_TIMEOUT_SECONDS, [httpx.TransportError])

    def request(self, method, path, body=None):
        """Send a request to this node, and return the `result` of its response."""
        return self.http.request(method, path, json=body).raise_for_status().json()["result"]

    def list_collections(self):
        return [entry["name"] for entry in self.request("GET", "/collections")["collections"]]

    def list_local_shards(self, collection_name):
        """Return the ids of the shards of which this node has a replica."""
        state = self.request("GET", f"/collections/{collection_name}/cluster")
        return [shard["shard_id"] for shard in state["local_shards"]]

    def are_replicas_active(self, collection_name):
        state = self.request("GET", f"/collections/{collection_name}/cluster")
        replicas = [*state["local_shards"], *state["remote_shards"]]
        return all(replica["state"] == "Active" for replica in replicas)

    def read_replica(self, collection_name, shard_id):
        """Return the points of this node's own replica of a shard, with payloads and vectors."""
        path = f"/collections/{collection_name}/shards/{shard_id}/points/scroll"
        body = {"limit": 10_000, "with_payload": True, "with_vector": True}
        return self.request("POST", path, body)["points"]


class QdrantCluster:
    """Three nodes, and the Podoba `settings` for two shards with two replicas each on them."""

    def __init__(self, directory):
        self.nodes = [first := QdrantNode(directory / "node-0")]
        try:
            first.wait_until_ready()
            for number in (1, 2):
                self.nodes.append(QdrantNode(directory / f"node-{number}", first.peer_uri))
                self.nodes[-1].wait_until_ready()
        except BaseException:
            self.close()
            raise
        self.settings = {
            "qdrant_url": ",".join(node.url for node in self.nodes),
            "qdrant_api_key": NODE_API_KEY,
            "qdrant_shards": 2,
            "qdrant_replicas": 2,
        }

    def restart_nodes(self):
        """Start each node that has exited, and wait until all replicas are active."""
        for node in self.nodes:
            if node.popen.poll() is not None:
                node.start()
        for node in self.nodes:
            node.wait_until_ready()
        wait_until(
            lambda: all(
                node.are_replicas_active(collection_name)
                for node in self.nodes
                for collection_name in node.list_collections()
            ),
            RECOVERY_TIMEOUT_SECONDS,
            [httpx.HTTPError],
        )

    def wipe_storage(self):
        """Kill all nodes, delete their data, and start a new cluster on the same ports."""
        self.close()
        for node in self.nodes:
            shutil.rmtree(node.directory / "storage")
            node.start()
            node.wait_until_ready()

    def close(self):
        for node in self.nodes:
            node.kill()
