"""Decoders whose presents come back as pasts: with no copy, and right whatever the caller does to them."""

import gc
import logging
import os
import pickle
import resource
import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx_models as models
import pytest
import tenon
import tenon.onnxruntime as ort
from numpy.testing import assert_allclose, assert_array_equal
from onnx_models import node, port

HEADS, GROUPS, SIZE = 4, 2, 16
ATTENTION = node(
    "GroupQueryAttention",
    ["q", "k", "v", "past_k", "past_v", "last", "total"],
    ["y", "present_k", "present_v"],
    num_heads=HEADS,
    kv_num_heads=GROUPS,
) + models._field(7, "com.microsoft")


def decoder(nodes=(), inputs=(), outputs=(), real="float32"):
    return models.model(
        [
            node("Shape", ["mask"], ["dims"]),
            node("Gather", ["dims", "one"], ["length"]),
            node("Cast", ["length"], ["total"], to=6),
            ATTENTION,
            *nodes,
        ],
        [
            port("q", real, ["batch", "new", HEADS * SIZE]),
            *(port(name, real, ["batch", "new", GROUPS * SIZE]) for name in "kv"),
            *(port(name, real, ["batch", GROUPS, "past", SIZE]) for name in ("past_k", "past_v")),
            port("last", "int32", ["batch"]),
            port("mask", "int64", ["batch", "total"]),
            *inputs,
        ],
        [
            port("y", real, ["batch", "new", HEADS * SIZE]),
            *(port(name, real, ["batch", GROUPS, "total", SIZE]) for name in ("present_k", "present_v")),
            *outputs,
        ],
        [models.constant("one", np.array(1))],
    ) + models._field(8, models._message({1: "com.microsoft", 2: 1}))


DECODER = decoder()


def empty(batch=1):
    return [np.zeros((batch, GROUPS, 0, SIZE), np.float32)] * 2


def feed_for(cache, seed, new=1, padding=0):
    """The batch's first sequence is shorter than the others by `padding`."""
    batch, _, past, _ = np.shape(cache[0])
    random = np.random.default_rng(seed)
    q, k, v = (random.standard_normal((batch, new, n * SIZE), np.float32) for n in (HEADS, GROUPS, GROUPS))
    last = np.full(batch, past + new - 1, np.int32)
    last[0] -= padding
    mask = np.ones((batch, past + new), np.int64)
    return {"q": q, "k": k, "v": v, "past_k": cache[0], "past_v": cache[1], "last": last, "mask": mask}


def oracle(feed):
    batch, new, _ = feed["q"].shape
    q, k, v = (feed[name].reshape(batch, new, -1, SIZE).swapaxes(1, 2) for name in "qkv")
    keys, values = (np.pad(feed[name], [(0, 0), (0, 0), (0, new), (0, 0)]) for name in ("past_k", "past_v"))
    y = np.empty_like(q)
    for b, end in enumerate(feed["last"] + 1):
        keys[b, :, end - new : end], values[b, :, end - new : end] = k[b], v[b]
        seen_keys, seen_values = (each[b, :, :end].repeat(HEADS // GROUPS, 0) for each in (keys, values))
        weights = np.exp(q[b] @ seen_keys.swapaxes(1, 2) / SIZE**0.5) * np.tri(new, end, end - new)
        y[b] = weights / weights.sum(2, keepdims=True) @ seen_values
    return y.swapaxes(1, 2).reshape(batch, new, -1), keys, values


@pytest.fixture(params=["model", "onnxruntime"])
def run(request):
    if request.param == "model":
        model = tenon.Model(DECODER)
        return lambda feed: list(model.run(feed).values())
    session = ort.InferenceSession(DECODER)
    return lambda feed: session.run(None, feed)


def step(run, cache, seed, **sizes):
    """Checks the results, and that the pasts are left alone."""
    feed = feed_for(cache, seed, **sizes)
    before, wanted = [np.array(each) for each in cache], oracle(feed)
    y, *presents = run(feed)
    assert_allclose(y, wanted[0], atol=2e-5)
    for given, expected in zip([*presents, *cache], [*wanted[1:], *before], strict=True):
        assert_array_equal(given, expected)
    return presents


def grow(run, length, batch=1):
    return step(run, step(run, empty(batch), 0, new=length - 1), 1)


def store_of(array):
    """The inode of the file in memory that the array shows, or None."""
    with open("/proc/self/maps") as maps:
        for fields in map(str.split, maps):
            start, end = (int(each, 16) for each in fields[0].split("-"))
            if start <= array.ctypes.data < end and "tenon-cache" in fields[-2]:
                return fields[4]
    return None


def require_store(array):
    if not os.access("/proc/self/pagemap", os.R_OK):
        pytest.skip("caches that grow in place (this system hides its page map)")
    assert store_of(array) is not None
    return store_of(array)


def test_ports_and_results_have_the_shapes_of_the_file():
    model = tenon.Model(DECODER)
    assert model.inputs[3].shape == model.outputs[1].shape == (None, GROUPS, None, SIZE)
    assert model.inputs[3].dim_names == ("batch", None, "past", None)
    feed = feed_for(empty(3), 0, new=5)
    keys = model.run(feed)["present_k"]
    assert type(keys) is np.ndarray and keys.flags.writeable and keys.swapaxes(0, 2).strides[0] == 384
    assert_array_equal(pickle.loads(pickle.dumps(keys)), keys)
    shapes = {name: array.shape for name, array in feed.items()}
    assert model.session().reshape(shapes)[1] == (3, GROUPS, 5, SIZE)
    with pytest.raises(
        tenon.ArgumentError, match=r"expected float32\[\?,2,\?,16\], given float32\[3,1,5,16\]"
    ):
        model.run({**feed, "past_k": keys[:, :1]})
    assert tenon.Model(DECODER, time_first=False).run(feed)["present_k"].flags.c_contiguous


@pytest.mark.parametrize("batch", [1, 3])
def test_the_ordinary_loop_stays_in_one_store_and_old_caches_stay_as_they_were(run, batch):
    kept = [grow(run, 3, batch)]
    copies = [np.array(kept[0])]
    for seed in range(40):
        kept.append(step(run, kept[-1], seed))
        copies.append(np.array(kept[-1]))
    for cache, copy in zip(kept, copies, strict=True):
        assert_array_equal(cache, copy)
    assert {store_of(array) for cache in kept for array in cache} == {require_store(kept[0][0])}


@pytest.mark.parametrize("where", [0, 40, -1])
def test_a_change_counts_in_that_cache_alone(run, where):
    old = grow(run, 70)
    new = step(run, old, 2)
    unchanged = np.array(new)
    old[1][0, 1, where] = 7
    assert_array_equal(new, unchanged)
    newer = step(run, new, 3)
    unchanged = np.array(old), np.array(new)
    newer[1].T[3, where, 0] = 9
    assert step(run, newer, 4)[1][0, 0, where % 72, 3] == 9
    assert_array_equal(old, unchanged[0])
    assert_array_equal(new, unchanged[1])
    assert step(run, old, 5)[1][0, 1, where % 70, 0] == 7


def test_continuing_twice_forks_and_going_back_costs_no_copy(run):
    start = grow(run, 5)
    first = step(run, start, 2)
    copy = np.array(first)
    second = step(run, start, 3)
    assert_array_equal(first, copy)
    step(run, first, 4)
    step(run, second, 5)
    del first
    assert store_of(step(run, start, 6)[0]) == require_store(start[0])


@pytest.mark.parametrize(
    "change",
    [
        lambda cache: [each[:, :, :4] for each in cache],
        lambda cache: [each[:, :, 2:] for each in cache],
        lambda cache: [each[:, :, ::2] for each in cache],
        lambda cache: [each[:1] for each in cache],
        lambda cache: [each[::-1, :, :, ::-1] for each in cache],
        lambda cache: [each.swapaxes(0, 1) for each in cache],
        lambda cache: [each[[1, 1]] for each in cache],
        lambda cache: [cache[0], cache[0]],
        lambda cache: [cache[0], cache[1] * 2],
        lambda cache: cache[::-1],
    ],
)
def test_slices_and_other_views_are_read_as_they_are(run, change):
    cache = grow(run, 9, batch=2)
    copy = np.array(cache)
    step(run, step(run, change(cache), 2), 3)
    assert_array_equal(cache, copy)


def test_a_padded_batch_runs_apart_and_unheard(run, caplog):
    caplog.set_level(logging.DEBUG)
    cache = grow(run, 6, batch=2)
    for seed in range(3):
        cache = step(run, cache, seed, padding=2)
    assert not caplog.records and store_of(cache[0]) is None
    require_store(grow(run, 3)[0])


def test_a_failed_call_leaves_the_cache_to_go_on_from():
    session = tenon.Model(DECODER).session()

    def run(feed):
        return list(session.run(feed).values())

    cache = grow(run, 4)
    with pytest.raises(tenon.Error):
        run({**feed_for(cache, 2), "last": [50]})
    session.deadline = 1e-9
    with pytest.raises(tenon.DeadlineError):
        run(feed_for(cache, 2))
    session.deadline = None
    session.trim()
    assert store_of(step(run, cache, 3)[0]) == store_of(cache[0])


def test_tied_caches_take_over_from_handed_ones():
    session = tenon.Model(DECODER).session()
    cache = grow(lambda feed: list(session.run(feed).values()), 4)
    session.tie("present_k", "past_k")
    session.tie("present_v", "past_v")
    cache = step(lambda feed: list(session.run(feed).values()), cache, 2)
    for seed in range(3):
        cache = step(
            lambda feed: list(session.run({**feed, "past_k": None, "past_v": None}).values()), cache, seed
        )


def test_a_past_keeps_its_batch_for_a_later_tie_or_reshape():
    session, feed = tenon.Model(DECODER).session(), feed_for(empty(3), 0)
    session.run(feed)
    assert session.reshape({})[1] == (3, GROUPS, 1, SIZE)
    session.run(feed)
    session.tie("present_k", "past_k")
    session.tie("present_v", "past_v")
    session.reset()
    step(lambda feed: list(session.run({**feed, "past_k": None, "past_v": None}).values()), empty(3), 1)


def test_a_cache_is_not_tied_to_a_port_with_other_axes():
    shape = [None, None, None, SIZE]
    source = decoder([node("Neg", ["a"], ["b"])], [port("a", shape=shape)], [port("b", shape=shape)])
    for pair in ("present_k", "a"), ("b", "past_k"):
        with pytest.raises(tenon.ArgumentError, match="time_first=False"):
            tenon.Model(source).session().tie(*pair)
        with pytest.raises(tenon.ArgumentError, match="time_first=False"):
            tenon.Model(source, feedback=dict([pair])).session()
        tenon.Model(source, time_first=False).session().tie(*pair)
    tenon.Model(source).session().tie("present_k", "past_v")


def test_an_ort_value_is_dense():
    session, feed = ort.InferenceSession(DECODER), feed_for(empty(), 0, new=3)
    assert session.run_with_ort_values(["present_k"], feed)[0].numpy().flags.c_contiguous


def test_threads_continue_from_one_cache(run):
    start = grow(run, 50)

    def work(seed):
        cache = start
        for turn in range(8):
            cache = step(run, cache, seed * 8 + turn)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(8)))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_neither_side_of_a_fork_changes_the_other_s_cache(run):
    short = grow(run, 4)
    long = step(run, short, 2)
    copy = np.array(long)
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        try:
            os.close(writer)
            os.read(reader, 1)
            assert_array_equal(long, copy)
            del long
            step(run, short, 4)
            os._exit(0)
        finally:
            os._exit(1)
    del long
    own = step(run, short, 3)
    copy = np.array(own)
    os.close(writer)
    os.close(reader)
    assert os.waitpid(child, 0)[1] == 0
    assert_array_equal(own, copy)


def test_descriptors_and_mappings_are_bounded_and_given_back():
    def count():
        gc.collect()
        with open("/proc/self/maps") as maps:
            return len(os.listdir("/proc/self/fd")), maps.read().count("tenon-cache")

    model, before = tenon.Model(DECODER), count()

    def run(feed):
        return list(model.run(feed).values())

    cache = grow(run, 2)
    steady = count()
    for seed in range(20):
        cache = step(run, cache, seed)
    assert count() == steady
    kept = [grow(run, 2) for _ in range(40)]
    assert count()[0] <= before[0] + 16
    step(run, cache, 0)
    del cache, kept
    model.trim()
    assert count() == before


def test_without_descriptors_the_cache_is_copied(run):
    cache = grow(run, 4)
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (0, limits[1]))
    try:
        cache = step(run, step(run, cache, 2), 3)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert store_of(cache[0]) is None
    step(run, cache, 4)


def exit_status_of(work):
    """In a child, since limits and signals are the whole process's."""
    if (child := os.fork()) == 0:
        try:
            work()
            os._exit(0)
        finally:
            os._exit(1)
    return os.waitpid(child, 0)[1]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_limit_on_the_size_of_files_raises_no_signal(run):
    def work():
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_FSIZE, (65536, 65536))
        assert store_of(grow(run, 4)[0]) is None

    assert exit_status_of(work) == 0


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize(("limit", "field"), [(resource.RLIMIT_AS, 0), (resource.RLIMIT_DATA, 5)])
def test_kept_caches_leave_the_program_its_addresses(limit, field):
    def work():
        session = tenon.Model(DECODER).session()
        kept = [grow(lambda feed: list(session.run(feed).values()), 2, batch=8)]
        with open("/proc/self/statm") as sizes:
            used = int(sizes.read().split()[field]) * resource.getpagesize()
        spare = used // 8 + 2**28
        resource.setrlimit(limit, (used + spare, used + spare))
        for seed in range(40):
            kept.append(step(lambda feed: list(session.run(feed).values()), kept[-1], seed))
        np.empty(2**26, np.uint8)

    assert exit_status_of(work) == 0


def test_kept_caches_leave_the_program_its_mappings():
    model, feed = tenon.Model(DECODER), feed_for(empty(), 0)
    kept = [model.run(feed)["present_k"] for _ in range(2100)]
    with open("/proc/self/maps") as maps:
        assert maps.read().count("tenon-cache") <= 4096
    assert_array_equal(kept[-1], kept[0])


def test_a_cache_outgrows_its_store(run):
    cache = grow(run, 2)
    first = require_store(cache[0])
    feed = feed_for(cache, 2)
    feed["mask"] = np.ones((1, 9000), np.int64)  # the present is padded to its length
    _, keys, values = run(feed)
    assert keys.shape[2] == 9000 and store_of(keys) not in (None, first)
    assert_array_equal(keys[:, :, :3], oracle(feed)[1])
    assert store_of(step(run, [keys, values], 3)[0]) == store_of(keys)


def test_a_present_may_be_bound_by_its_address():
    session = ort.InferenceSession(DECODER)
    cache = grow(lambda feed: session.run(None, feed), 3)
    target = grow(lambda feed: session.run(None, feed), 4)[0]
    feed, binding = feed_for(cache, 2), session.io_binding()
    for name, array in feed.items():
        binding.bind_input(name, "cpu", 0, array.dtype, array.shape, array.ctypes.data)
    binding.bind_output("y")
    binding.bind_output("present_k", "cpu", 0, np.float32, target.shape, target.ctypes.data)
    session.run_with_iobinding(binding)
    assert_allclose(binding.copy_outputs_to_cpu()[0], oracle(feed)[0], atol=2e-5)
    assert_array_equal(target, oracle(feed)[1])
    with pytest.raises(RuntimeError, match="not C-contiguous"):
        binding.bind_input("past_k", "cpu", 0, np.float32, (1, 1, 3, SIZE), cache[0][:, 1:].ctypes.data)


def test_the_environment_can_ask_for_contiguous_presents(monkeypatch):
    monkeypatch.setenv("TENON_TIME_FIRST", "0")
    session = ort.InferenceSession(DECODER)
    assert all(each.flags.c_contiguous for each in grow(lambda feed: session.run(None, feed), 3))


def test_a_float16_cache_grows_in_place():
    session = ort.InferenceSession(decoder(real="float16"))
    cache, stores = [each.astype(np.float16) for each in empty()], set()
    for seed, new in enumerate((5, 1, 1)):
        feed = feed_for(cache, seed, new)
        feed["v"] *= 1e-5  # subnormal in float16
        feed |= {name: feed[name].astype(np.float16) for name in "qkv"}
        y, *cache = session.run(None, feed)
        wanted = oracle(feed | {name: feed[name].astype(np.float32) for name in "qkv"})
        assert_allclose(y, wanted[0], atol=1e-7)
        assert_array_equal(cache, wanted[1:])
        stores.add(require_store(cache[0]))
    assert len(stores) == 1
