import os

import dask.array as da
import numpy as np
import pytest
from cases import blobs, rows_for
from distributed import Client, LocalCluster, WorkerPlugin
from reference import Textbook

import handful
from handful.solvers.dask_workers import _take

WORKER_MEMORY = 600_000_000


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        memory_limit=WORKER_MEMORY,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        local_directory=tmp_path_factory.mktemp("dask"),
    ) as started:
        yield started


@pytest.fixture
def client(cluster):
    with Client(cluster) as connected:
        connected.wait_for_workers(2)
        yield connected


X = blobs(2500, 12)
OPTIONS = {
    "plain": {},
    "weights, given rows and groups": {
        "similarity": "gaussian",
        "sample_weight": np.arange(2500) % 7,
        "given": [3, 2000],
        "groups": np.arange(2500) % 3,
    },
    "targets and given vectors": {
        "similarity": "cosine",
        "targets": X[:900] + 1,
        "given": X[:4] * 2,
    },
    "a query": {"query": X[9]},
    "within groups": {"groups": np.minimum(np.arange(2500) % 10, 3), "within_groups": True},
}


@pytest.mark.parametrize(
    ("name", "k"), [*((name, 30) for name in OPTIONS), ("plain", 600), ("plain", 0)]
)
def test_the_same_result_as_on_one_machine(client, miniature, name, k):
    here = handful.select(X, k, approximate=True, **OPTIONS[name])
    there = handful.select(
        da.from_array(X, ((700, 0, 1800), 5)), k, approximate=True, **OPTIONS[name]
    )
    assert list(there) == list(here) and list(there.labels) == list(here.labels)
    assert there.value == pytest.approx(here.value) and not there.exact


def test_targets_alone_on_the_cluster(client, miniature):
    places, towns = rows_for("haversine", 400, 0), rows_for("haversine", 2000, 1)
    picks = handful.select(
        places, 9, similarity="haversine", targets=da.from_array(towns, 500), approximate=True
    )
    Textbook(places, "haversine", towns).audit(picks)


@pytest.mark.parametrize("stage", ["nominate", "search"])
def test_a_worker_that_is_killed_changes_nothing(client, miniature, tmp_path, stage):
    class Killer(WorkerPlugin):
        finished = 0

        def transition(self, key, start, finish, **_):
            self.finished += str(key).startswith(stage) and (start, finish) == (
                "executing",
                "memory",
            )
            if self.finished == 2 and not (tmp_path / "killed").exists():
                (tmp_path / "killed").touch()
                os.kill(os.getpid(), 9)

    rows, k = da.from_array(X, 500), {"nominate": 30, "search": 600}[stage]
    expected = handful.select(rows, k, approximate=True)
    client.register_plugin(Killer(), name="killer")
    picks = handful.select(rows, k, approximate=True)
    client.unregister_worker_plugin("killer")
    assert (tmp_path / "killed").exists()
    assert list(picks) == list(expected) and picks.value == expected.value


def test_data_larger_than_any_worker(client):
    def chunk(block_id=None):
        rng = np.random.default_rng(block_id[0])
        return rng.normal(size=(4000, 8)) @ np.random.default_rng(0).normal(size=(8, 500))

    rows = da.map_blocks(chunk, chunks=((4000,) * 40, (500,)), dtype=float)
    assert rows.nbytes > WORKER_MEMORY
    workers = client.run(os.getpid)
    picks = handful.select(rows, 50, approximate=True)
    assert client.run(os.getpid) == workers  # none was restarted for its memory
    apart = np.linalg.norm(rows[picks.indices].compute()[:, None] - chunk([0])[:100], axis=2)
    assert list(picks.labels[:100]) == list(apart.argmin(axis=0))
    assert picks.weights.sum() == 160_000


def test_a_shuffle_of_many_chunks_takes_few_tasks():
    rows, order = np.arange(12_800).reshape(-1, 2), np.random.default_rng(0).permutation(6400)
    array = da.from_array(rows, (100, 2))
    taken = _take(array, order)
    assert (taken.compute(scheduler="synchronous") == rows[order]).all()
    assert len(taken.dask) < len(array[order].dask) / 2


def test_bad_input_is_named(client):
    rows = blobs(40_000, 3)
    rows[30_017, 2] = np.nan
    with pytest.raises(ValueError, match="X has NaN in row 30017, column 2"):
        handful.select(da.from_array(rows, 9000), 5, approximate=True)
    with pytest.raises(TypeError, match=r"approximate=True.*X\.compute\(\)"):
        handful.select(da.from_array(X), 5)
    with pytest.raises(ValueError, match="knows its size"):
        handful.select((rows := da.from_array(X, 500))[rows[:, 0] > 0], 5, approximate=True)
    with pytest.raises(ValueError, match="must be 2-D"):
        handful.select(rows[:, 0], 5, approximate=True)
    with pytest.raises(ValueError, match="k is 9999"):
        handful.select(rows, 9999, approximate=True)


def test_with_no_client_it_works_here(miniature):
    picks = handful.select(da.from_array(X, 900), 30, approximate=True)
    assert list(picks) == list(handful.select(X, 30, approximate=True))


def test_the_command_on_a_scheduler(cluster, miniature, command, tmp_path):
    (tmp_path / "shards").mkdir()
    for i, part in enumerate(np.array_split(X, 12)):
        np.save(tmp_path / f"shards/part{i}.npy", part)
    before = cluster.scheduler.n_tasks
    run = command(
        "select", "shards", "-k", 30, "--approximate", "--scheduler", cluster.scheduler_address
    )
    assert run.rows == list(handful.select(X, 30, approximate=True))
    assert cluster.scheduler.n_tasks > before + 12
