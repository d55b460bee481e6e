"""The client's side: it lays out the work, and the fit driver runs the solver."""

from copy import deepcopy
from functools import partial

import dask.bag
import numpy as np
from dask import delayed
from distributed import Client, Future, get_client
from numpy.random import RandomState
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from skcrf._data.labels import Labels
from skcrf._models.chain.parametrization import ChainParametrization
from skcrf._models.chain.solvers import descend_by
from skcrf._models.chain.specification import ChainSpecification
from skcrf._models.chain.trainer import ChainTrainer
from skcrf._models.summary import Summary
from skcrf._models.threads import Threads
from skcrf._optimize.problem import Iterates, Problem
from skcrf._utils.typing import Floats
from skcrf.distributed import _partitions
from skcrf.distributed._cluster import ClusterLoss, constant, large_graphs, tree_sum
from skcrf.distributed._partitions import Numbering
from skcrf.estimators import _fit
from skcrf.estimators.crf import CRFClassifier

_task = partial(delayed, pure=False)


def fit(estimator: CRFClassifier, bag: dask.bag.Bag) -> CRFClassifier:
    """Train on the current Dask ``Client``, to the optimum that ``estimator.fit`` would reach.

    Workers vectorize their partitions and keep them. The solver runs in this process, and each
    iteration exchanges only weights and gradients. A lost worker's partitions are computed again.

    Parameters
    ----------
    estimator : CRFClassifier
        It is fitted in place. Its solver must be "lbfgs" or "cg", without ``early_stopping``.
        The workers' threads take the place of ``n_jobs``.
    bag : dask.bag.Bag of (x, y) pairs
        Each is a sequence and its labels, in any form that ``CRFClassifier.fit`` takes. About one
        partition for each of the cluster's threads is fastest.

    Returns
    -------
    CRFClassifier
        `estimator`, which no longer needs the cluster.
    """
    specification = _specification_of(estimator)
    client = _client_for(bag)
    with large_graphs():
        trainer = partial(_ClusterTrainer, client=client)
        _fit.fit(estimator, specification, lambda *_: _read(bag, client), trainer, None, None)
    return estimator


def predict(estimator: BaseEstimator, bag: dask.bag.Bag) -> dask.bag.Bag:
    """Tag a bag of sequences on the current Dask ``Client``.

    Parameters
    ----------
    estimator : fitted estimator, or a Pipeline that ends in one
    bag : dask.bag.Bag of sequences
        For a bag of (x, y) pairs, pass ``bag.pluck(0)``.

    Returns
    -------
    dask.bag.Bag of label lists
        It has the order and the partitions of `bag`, and is not computed until asked for.
    """
    check_is_fitted(estimator)
    _client_for(bag)
    model = constant(deepcopy(estimator))  # The copy is safe from a later fit.
    tag = _task(_partitions.tag)
    partitions = enumerate(bag.to_delayed())
    return dask.bag.from_delayed([tag(items, index, model) for index, items in partitions])


def _specification_of(estimator: object) -> ChainSpecification:
    if not isinstance(estimator, CRFClassifier):
        raise TypeError(
            f"estimator must be a CRFClassifier, found {type(estimator).__name__}. Fit the "
            "earlier steps of a Pipeline by themselves, and apply them with "
            "bag.starmap(lambda x, y: (steps.transform([x])[0], y))."
        )
    specification = ChainSpecification(**estimator.get_params(deep=False))
    if estimator.solver not in ("lbfgs", "cg"):
        raise ValueError(f"solver={estimator.solver!r} cannot run on a cluster. Use 'lbfgs'.")
    if estimator.early_stopping:
        raise ValueError(
            f"early_stopping={estimator.early_stopping!r} cannot run on a cluster. Set it to False."
        )
    return specification


def _client_for(bag: object) -> Client:
    if not isinstance(bag, dask.bag.Bag):
        raise TypeError(
            f"bag must be a dask.bag.Bag, found {type(bag).__name__}. "
            "Make one with dask.bag.from_sequence or dask.bag.from_delayed."
        )
    try:
        return get_client()
    except ValueError:
        raise ValueError(
            "There is no current Dask Client. Start one first: dask.distributed.Client()."
        ) from None


class _ClusterTrainer(ChainTrainer):
    """Chooses the weights from the merged summaries, and leaves only shards on the workers."""

    def __init__(
        self,
        specification: ChainSpecification,
        data: tuple[Numbering, dict[int, Future]],
        threads: Threads,
        rng: RandomState,
        client: Client,
    ) -> None:
        numbering, parts = data
        codes = np.arange(len(numbering.values))
        classes = Labels(numbering.values, codes, np.zeros(1, int), "y").training_classes()
        specification.check_classes(classes)

        summarize = _task(_partitions.summarize)
        counts_pairs = specification.edge_features is not None
        summaries = [summarize(part, classes, counts_pairs) for part in parts.values()]
        summary = client.compute(tree_sum(Summary.merged, summaries)).result()

        constraints = constant(specification.constraints)
        allowed = None
        if specification.constraints is not None:
            steps = [
                _task(_partitions.steps)(part, constraints, classes) for part in parts.values()
            ]
            allowed = client.compute(tree_sum(np.logical_or, steps)).result()

        self.specification = specification
        self.parametrization = ChainParametrization(
            specification, numbering.vocabulary, summary, allowed
        )
        shard = _task(_partitions.shard)
        shared = constant(self.parametrization), constraints, constant(allowed)
        shards = client.compute([shard(part, index, *shared) for index, part in parts.items()])
        self.loss = self._shards = ClusterLoss(client, shards)
        self.solve = self._descend

    def _descend(self, problem: Problem, start: Floats) -> Iterates:
        solver = self.specification.solver
        if plan := self.parametrization.hessian_plan:
            problem = plan.offered(problem, self._shards)
        return descend_by(solver, problem, start)


def _read(bag: dask.bag.Bag, client: Client) -> tuple[Numbering, dict[int, Future]]:
    """Return the bag's numbering, and by their index the partitions that have tokens."""
    read = _task(_partitions.read)
    parts = client.compute([read(items, index) for index, items in enumerate(bag.to_delayed())])
    numbering = None
    digests = {}
    # The partitions are taken in order, so that the numbering is the same in every run.
    for index, outline in enumerate(client.map(_partitions.outline, parts, pure=False)):
        own, digest = outline.result()
        outline.release()
        if own is not None:
            with _partitions.in_partition(index):
                numbering = own if numbering is None else numbering.including(own)
            digests[index] = digest
    if numbering is None:
        raise ValueError("The bag has no tokens, so there is nothing to learn from.")
    renumber = _task(_partitions.renumber)
    shared = constant(numbering)
    tasks = [renumber(parts[index], index, shared, digest) for index, digest in digests.items()]
    return numbering, dict(zip(digests, client.compute(tasks), strict=True))
