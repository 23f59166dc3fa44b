"""Construction of duplicate groups, with their members and keepers, from links between images."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from podoba_core.contracts.api.duplicates import LEVELS, Edit, Group, Member
from podoba_core.contracts.documents.links import Link
from podoba_core.contracts.documents.records import BLOB_SCHEME, Record
from podoba_core.contracts.rpc.extraction import FileStat
from podoba_core.vision.duplicates.clustering import Cluster, build_clusters
from podoba_core.vision.duplicates.geometry import build_relation
from podoba_core.vision.duplicates.keeper_selection import (
    KeeperCandidate,
    explain_keeper_choice,
    rank_keeper_candidates,
)

USER_CHOICE_REASON = "you chose it"


def _get_file_stem(record: Record) -> str:
    return os.path.splitext(os.path.basename(record.source))[0].casefold()


def _select_distinct_files(
    records: Sequence[Record], file_stats: Mapping[str, FileStat]
) -> list[Record]:
    """Return the first record of each physical file, since deleting an alias can lose the file.

    An upload of a file that is also indexed in place counts as that file. A RAW file and a JPEG
    with the same stem count as one photo, in whichever directories they are.
    """
    in_place_sources = {record.source for record in records if record.id in file_stats}
    non_raw_stems = {_get_file_stem(record) for record in records if record.format != "raw"}
    records_by_file: dict[str, Record] = {}
    for record in records:
        if record.location.startswith(BLOB_SCHEME) and record.source in in_place_sources:
            continue
        if record.format == "raw" and _get_file_stem(record) in non_raw_stems:
            continue
        file_identity = file_stats[record.id].inode if record.id in file_stats else record.location
        records_by_file.setdefault(file_identity, record)
    return list(records_by_file.values())


def _skip_dismissed_records(records: Iterable[Record]) -> Iterator[Record]:
    """Yield the records, but only the first of those that were dismissed together.

    That one remains so that a duplicate which is added later forms a group with it.
    """
    seen_dismissals: set[str] = set()
    for record in records:
        if seen_dismissals.isdisjoint(record.dismissals):
            seen_dismissals.update(record.dismissals)
            yield record


class GroupBuilder:
    """Clusters linked images, and selects the keeper of each cluster.

    Parameters
    ----------
    file_stats
        By image id, the status of each file that is indexed in place.
    is_verified
        Whether the links are verified. The nodes of verified links are SHA-256 digests, and those
        of unverified links are image ids.
    """

    def __init__(
        self,
        records: Iterable[Record],
        links: Sequence[Link],
        file_stats: Mapping[str, FileStat],
        is_verified: bool,
    ) -> None:
        self._file_stats = file_stats
        self._is_verified = is_verified
        self._records_by_node: dict[str, list[Record]] = defaultdict(list)
        for record in records:
            self._records_by_node[self._get_node(record)].append(record)
        self._edits_by_node: dict[str, set[Edit]] = defaultdict(set)
        for link in links:
            self._edits_by_node[link.a].update(link.edits_of_a)
            self._edits_by_node[link.b].update(link.edits_of_b)
        capture_times = {
            node: record.inspection.taken
            for node, node_records in self._records_by_node.items()
            for record in node_records
            if record.inspection and record.inspection.taken
        }
        self._clusters = build_clusters(self._records_by_node, links, is_verified, capture_times)

    def _get_node(self, record: Record) -> str:
        return str(record.sha256) if self._is_verified else record.id

    def _build_candidate(self, cluster: Cluster, record: Record) -> KeeperCandidate:
        node, file_stat = self._get_node(record), self._file_stats.get(record.id)
        inspections = (copy.inspection for copy in self._records_by_node[node] if copy.inspection)
        return KeeperCandidate(
            id=record.id,
            source=record.source,
            file_properties=record,
            modified_at=file_stat.modified if file_stat else None,
            inspection=next(inspections, None),
            transform=cluster.transforms[node][:2],
            edits=frozenset(self._edits_by_node[node]),
            has_user_metadata=bool(record.labels or record.metadata),
        )

    def _build_members(
        self, cluster: Cluster, keeper: Record, duplicates: Iterable[Record]
    ) -> list[Member]:
        """Return the keeper, and then each duplicate with its level and relation to the keeper."""
        keeper_node = self._get_node(keeper)
        paths = dict(cluster.iter_paths(keeper_node))
        cluster_to_keeper = np.linalg.inv(cluster.transforms[keeper_node])
        members = [Member.from_image(keeper, "exact", None)]
        for record in duplicates:
            node = self._get_node(record)
            level = max((link.level for link in paths[node]), key=LEVELS.index, default=LEVELS[0])
            transform = cluster_to_keeper @ cluster.transforms[node]
            edits = self._edits_by_node[node]
            relation = build_relation(transform, keeper.size, record.size, edits)
            members.append(
                Member.from_image(record, level, relation if self._is_verified else None)
            )
        return members

    def _build_group(self, cluster: Cluster, show_dismissed: bool) -> Group | None:
        """Return the cluster's group, or None if fewer than two of its images remain."""
        records = {
            record.id: record
            for node in cluster.transforms
            for record in self._records_by_node[node]
        }
        candidates = {
            image_id: self._build_candidate(cluster, record) for image_id, record in records.items()
        }
        ranked_records = [
            records[candidate.id] for candidate in rank_keeper_candidates(candidates.values())
        ]
        ranked_records.sort(key=lambda record: -(record.kept_at or 0))  # the user's latest choice
        distinct_records = _select_distinct_files(ranked_records, self._file_stats)
        undismissed_records = list(_skip_dismissed_records(distinct_records))
        keeper, *duplicates = distinct_records if show_dismissed else undismissed_records
        if not duplicates:
            return None
        members = self._build_members(cluster, keeper, duplicates)
        if keeper.kept_at:
            reason = USER_CHOICE_REASON
        else:
            other_candidates = [candidates[record.id] for record in duplicates]
            reason = explain_keeper_choice(candidates[keeper.id], other_candidates)
        return Group(
            level=max((member.level for member in members), key=LEVELS.index),
            keep=keeper.id,
            reason=reason,
            members=members,
            dismissed=len(members) > len(undismissed_records),
        )

    def build_groups(self, show_dismissed: bool) -> list[Group]:
        """Return the groups, sorted by their keepers' sources."""
        groups = (self._build_group(cluster, show_dismissed) for cluster in self._clusters)
        return sorted(filter(None, groups), key=lambda group: (group.members[0].source, group.keep))
