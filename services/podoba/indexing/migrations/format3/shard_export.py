"""A program that writes all payloads of an Edge shard to a gzipped JSON Lines file.

The arguments are the shard's directory and the file. It runs in a process of its own, because a
damaged shard can crash Edge, and it imports nothing of Podoba, so that it starts quickly.
"""

import gzip
import json
import sys

import qdrant_edge as edge

PAGE_SIZE = 512


def export_payloads(shard_directory: str, output_path: str) -> None:
    """Write one payload per line, and exit with an error if some points are unreadable."""
    shard = edge.EdgeShard.load(shard_directory)  # replays the write-ahead log
    offset, exported_count = None, 0
    with gzip.open(output_path, "wt", compresslevel=1) as output:
        while True:
            request = edge.ScrollRequest(offset, PAGE_SIZE, with_payload=True, with_vector=False)
            points, offset = shard.scroll(request)
            output.writelines(json.dumps(point.payload) + "\n" for point in points)
            exported_count += len(points)
            if offset is None:
                break
    if exported_count != (point_count := shard.count(edge.CountRequest(True))):
        sys.exit(f"{exported_count:,} of its {point_count:,} points are readable")
    shard.close()


if __name__ == "__main__":
    export_payloads(*sys.argv[1:])
