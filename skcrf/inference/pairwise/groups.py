"""Groups as chains of small factors, so that the cost of exact inference is linear in their size.

One factor over a group of m nodes would have ``n_labels ** m`` entries. Instead, each member but
the first and the last is followed by a new variable, a *tracker*. Its state is the label that all
members have had so far, or `n_labels` if they differ. The first member is its own tracker. Then::

    link[before, label, after] = 0 if after == (label if before == label else n_labels) else -inf
    final[before, label] = rewards[label] if before == label else 0

where `before` is the tracker of the previous member. Each inner member has a link, and the last
member has the final factor.
"""

from collections.abc import Sequence

import numpy as np

from skcrf._data.ragged import offsets_of
from skcrf._utils.typing import Floats, Ints


def flatten(groups: Sequence[Ints]) -> tuple[Ints, Ints]:
    """Return the members of all groups, and where each group starts among them."""
    members = np.concatenate([np.zeros(0, np.int64), *groups], dtype=np.int64)
    return members, offsets_of(list(map(len, groups)))


class GroupFactors:
    """The variables and factors that stand for some groups.

    Attributes
    ----------
    n_states : int
        The number of states of a tracker.
    sizes : ndarray of shape (n_nodes + n_trackers,)
        The number of states of each variable. The nodes come first.
    links : ndarray of shape (n_trackers, 3)
        The variables of each link: the tracker before, the member, and the tracker after.
    finals : ndarray of shape (n_groups, 2)
        The variables of each final factor: the tracker before, and the last member.
    """

    def __init__(self, n_nodes: int, n_labels: int, groups: Sequence[Ints]) -> None:
        members, offsets = flatten(groups)
        lasts = offsets[1:] - 1
        inner = np.delete(np.arange(len(members)), [offsets[:-1], lasts])
        trackers = members.copy()
        trackers[inner] = n_nodes + np.arange(len(inner))
        self.n_states = n_labels + (n_labels > 1)  # With one label, members cannot differ.
        self.sizes = np.array([n_labels, self.n_states], np.intp).repeat([n_nodes, len(inner)])
        self.links = np.array([trackers[inner - 1], members[inner], trackers[inner]]).T
        self.finals = np.array([trackers[lasts - 1], members[lasts]]).T

    @property
    def edges(self) -> Ints:
        """The pairs of variables that share a factor."""
        return np.vstack([self.links[:, :2], self.links[:, 1:], self.links[:, ::2], self.finals])

    def tables(self, rewards: Floats) -> tuple[Floats, Floats]:
        """Return the table that all links share, and the one that all final factors share.

        Where the tracker before is a group's first member, the factor leaves out the last row.
        """
        n_labels = len(rewards)
        agrees = np.eye(self.n_states, n_labels, dtype=bool)
        next_state = np.where(agrees, np.arange(n_labels), n_labels)
        # The table of the links is cubic in the labels, so it is left empty if nothing uses it.
        states = np.arange(self.n_states if len(self.links) else 0)
        return np.where(next_state[..., None] == states, 0, -np.inf), agrees * rewards
