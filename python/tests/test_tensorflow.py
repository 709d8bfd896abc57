"""braid.tensorflow on two ranks. Importing TensorFlow is slow, so one launch runs every check, and each is reported as a test."""

import functools
import importlib.util
import os
import signal
import threading
import traceback

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

if importlib.util.find_spec("tensorflow") is None:
    pytest.skip("TensorFlow is not installed", allow_module_level=True)

if os.environ.get("BRAID_TEST_RANK"):
    import keras
    import tensorflow as tf

    import braid.tensorflow.keras as hvd
    from braid import _collectives
    from braid.errors import InvalidError, MismatchError

CHECKS = {}
STEPS = 20
IDS = np.random.default_rng(1).integers(0, 10, (STEPS, 8, 3), np.int32)
TARGETS = np.random.default_rng(2).normal(size=(STEPS, 8, 1)).astype(np.float32)


def check(function):
    CHECKS[function.__name__] = function
    return function


def in_both_modes(function):
    CHECKS[f"{function.__name__}-eager"] = lambda rank: function(rank, lambda f: f)
    CHECKS[f"{function.__name__}-graph"] = lambda rank: function(rank, tf.function)
    return function


def run_checks(folder):
    # One thread deadlocks if it takes operations out of order, and several swap tensors.
    tf.config.threading.set_inter_op_parallelism_threads(1 if os.environ["BRAID_RANK"] == "0" else 4)
    os.chdir(folder)
    hvd.init(stall_timeout=90)
    failures = {}
    for name, function in CHECKS.items():
        try:
            function(hvd.rank())
        except (Exception, pytest.fail.Exception):  # noqa: BLE001
            failures[name] = traceback.format_exc()
    return failures


def same(got, want):
    assert_array_equal(np.asarray(got, np.float64), np.asarray(want, np.float64), strict=True)


@in_both_modes
def values(rank, mode):
    dtypes = (tf.float32, tf.bfloat16, tf.int64, tf.float16, tf.float32, tf.float64)
    tensors = [tf.constant([2 * (rank + 1), 2 * i], dtype) for i, dtype in enumerate(dtypes)]

    @mode
    def call(tensors):
        x = tensors[0]
        return hvd.grouped_allreduce(tensors), [
            (hvd.allreduce(x, op=hvd.Max, name="max"), [4, 0]),
            (hvd.allreduce(x[0], average=False, prescale_factor=2, postscale_factor=3), 36),
            (hvd.allreduce(x + 2**-14, compression=hvd.Compression.fp16)[0], 3),
            (hvd.push_pull(x, "scope", average=False), [6, 0]),
            (hvd.push_pull(tensors[1]), [3, 2]),
            (hvd.allgather(tf.fill((rank + 1, 1), tensors[1][0])), [[2], [4], [4]]),
            (hvd.allgather(rank), [0, 1]),
            (hvd.broadcast(x, 1), [4, 0]),
            (hvd.broadcast(rank == 1, 1), 1),
        ]

    grouped, others = call(tensors)
    for i, (got, dtype) in enumerate(zip(grouped, dtypes, strict=True)):
        assert got.dtype == dtype
        same(got, [3, 2 * i])
        same(tensors[i], [2 * (rank + 1), 2 * i])
    for got, want in others:
        same(got, want)
    slices = mode(hvd.allreduce)(tf.IndexedSlices(tf.fill((rank + 1, 1), 2.0), tf.range(rank + 1), tf.constant([3, 1])))
    assert isinstance(slices, tf.IndexedSlices)
    same(tf.convert_to_tensor(slices), [[2], [1], [0]])


@in_both_modes
def variables(rank, mode):
    mixed = [tf.Variable([rank, 2.0]), keras.Variable(rank, dtype="int64"), tf.Variable(rank == 1), tf.Variable(rank, dtype=tf.bfloat16)]
    before = tf.convert_to_tensor(mixed[0])
    mode(lambda: hvd.broadcast_variables(iter(mixed), root_rank=1))()
    for variable, want in zip(mixed, ([1, 2], 1, 1, 1), strict=True):
        same(variable.numpy(), want)
    same(before, [rank, 2])


@check
def gradients(rank):
    def loss(a, b, c, d, e, f):
        used, _ = hvd.grouped_allreduce([e, f], op=hvd.Sum)
        results = hvd.allreduce(a), hvd.push_pull(b, op=hvd.Sum), hvd.allgather(c) * [1, 2, 3], hvd.broadcast(d, 1), tf.gather(used, [0])
        return sum(tf.reduce_sum(result) for result in results) * (rank + 1)

    def differentiate(function):
        inputs = [tf.ones(n) for n in (1, 1, rank + 1, 1, 2, 1)]
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            total = function(*inputs)
        return tape.gradient(total, inputs)

    wanted = [1.5], [3], [3, 4.5] if rank else [1.5], [1.5 * rank], [3, 0], [0]
    for grads in (differentiate(loss), tf.function(differentiate)(loss), differentiate(tf.function(loss))):
        for got, want in zip(grads, wanted, strict=True):
            same(got, want)


@check
def static_shapes(_):
    def call(x):
        return hvd.allreduce(x), hvd.push_pull(x), hvd.broadcast(x, 0), hvd.allgather(x)

    for shape, gathered in (([2, 3], [None, 3]), ([None, 3], [None, 3]), ([], [None]), (None, None)):
        outputs = tf.function(call).get_concrete_function(tf.TensorSpec(shape)).structured_outputs
        assert [output.shape for output in outputs] == [tf.TensorShape(s) for s in (shape, shape, shape, gathered)]


def late(x, slow):
    """Returns x, after some work if `slow`, so that the ranks' operations become ready in different orders."""
    for _ in range(6 * slow):
        x = tf.numpy_function(lambda array: array, [x], x.dtype, stateful=False)
    return tf.ensure_shape(x, ())


def late_gradient(x, slow):
    return tf.custom_gradient(lambda x: (x, lambda grad: late(grad, slow)))(x)


@check
def graphs_keep_the_order_of_the_program(rank):
    # TensorFlow by itself orders neither functions nor branches that use different variables.
    ones = [tf.Variable(1.0) for _ in range(6)]

    @tf.function
    def program(x):
        inputs = [late(x + i, i % 2 == rank) for i in range(6)]
        hvd.allreduce(x - 50)  # unused
        return [
            tf.function(lambda: hvd.allreduce(inputs[0] * ones[0]))(),
            tf.function(lambda: hvd.allreduce(inputs[1] * ones[1], name="named"))(),
            tf.cond(x >= 0, lambda: hvd.allreduce(inputs[2] * ones[2]), lambda: x),
            hvd.allreduce(inputs[3]),
            tf.map_fn(lambda y: hvd.allreduce(y * ones[4]), inputs[4] + tf.range(8.0), parallel_iterations=8),
            hvd.allreduce(inputs[5]),
        ]

    if rank:
        program.get_concrete_function(tf.TensorSpec(None))  # one trace more than the other rank
    for step in range(10):
        same(np.hstack(program(tf.constant(float(step)))), np.array([0, 1, 2, 3, *range(4, 12), 5]) + step)
    # A rank may also run eagerly what another runs in a graph.
    mode = tf.function if rank else lambda f: f
    assert mode(lambda: (hvd.allreduce(1.0), hvd.barrier(), hvd.allreduce(float(rank)))[2])() == 0.5


@check
def derived_graphs_keep_one_order(rank):
    def loss(xs):
        return sum(late_gradient(hvd.allreduce(x), i % 2 == rank) * (i + 1) for i, x in enumerate(xs))

    function, xs = tf.function(loss), [tf.Variable(1.0) for _ in range(4)]
    for _ in range(5):
        with tf.GradientTape() as tape:
            total = function(xs)
        same(tape.gradient(total, xs), [1, 2, 3, 4])


@check
def gradients_of_functions_branches_and_loops(rank):
    xs = [tf.Variable(1.0) for _ in range(6)]
    nested = tf.function(hvd.allreduce)
    ways = [
        nested,
        lambda x: tf.cond(x > 0, lambda: hvd.allreduce(x), lambda: x),
        lambda x: tf.while_loop(lambda *_: True, lambda y: [hvd.allreduce(y)], [x], maximum_iterations=2)[0],
    ]

    @tf.function(autograph=False)
    def differentiate():
        with tf.GradientTape() as tape:
            total = sum(late_gradient(ways[i // 2](x * 1), i % 2 == rank) * (i + rank) for i, x in enumerate(xs))
        return tape.gradient(total, xs)

    for _ in range(5):
        same(differentiate(), np.arange(6) + 0.5)


@check
def gradients_of_different_calls_do_not_match(rank):
    x = tf.Variable(1.0)
    with tf.GradientTape() as tape:
        results = [hvd.allreduce(x), hvd.allreduce(x)]
    with pytest.raises(MismatchError, match="same gradients in the same order"):
        tape.gradient(results[rank], x)


@in_both_modes
def errors_keep_their_message(rank, mode):
    kind = tf.errors.OpError if mode is tf.function else MismatchError
    with pytest.raises(kind, match=r"uneven.*rank"):
        mode(lambda: hvd.allreduce(tf.ones(rank + 1), name="uneven"))()

    def differentiate(used):
        pair = [tf.ones(2), tf.ones(2)]
        with hvd.DistributedGradientTape(tf.GradientTape()) as tape:
            tape.watch(pair)
            loss = tf.ones(2) * (1 if used is None else pair[used])
        return tape.gradient(loss, pair)

    for used in (rank, 0 if rank else None):
        with pytest.raises(kind, match="which gradients are None"):
            mode(differentiate)(used)
    assert mode(differentiate)(None) == [None, None]


@check
def refusals(_):
    # AutoGraph raises its own type.
    with pytest.raises(Exception, match=r"InvalidError: XLA cannot .* pass jit_compile=False"):
        tf.function(lambda x: hvd.allreduce(x + 1), jit_compile=True)(tf.ones(1))
    with pytest.raises(Exception, match=r"InvalidError: broadcast_object .* call it outside"):
        tf.function(lambda: hvd.broadcast_object(1))()
    with pytest.raises(InvalidError, match="only op"):
        hvd.allreduce(1.0, average=True, op=hvd.Sum)
    with pytest.raises(InvalidError, match="sparse_as_dense"):
        hvd.allreduce(tf.IndexedSlices(tf.ones(1), tf.range(1)), op=hvd.Max)
    with pytest.raises(TypeError, match="has dtype object"):
        hvd.allgather(tf.constant(["text"]))
    with pytest.raises(TypeError, match="want variables"):
        hvd.broadcast_variables([tf.ones(1)], 0)
    with pytest.raises(TypeError, match="want an optimizer of Keras 3"):
        hvd.DistributedOptimizer("adam")
    with pytest.raises(InvalidError, match="backward_passes_per_step is 0"):
        hvd.DistributedOptimizer(keras.optimizers.SGD(), backward_passes_per_step=0)
    with pytest.raises(InvalidError, match="already distributed"):
        hvd.DistributedOptimizer(hvd.DistributedOptimizer(keras.optimizers.SGD()))
    with pytest.raises(InvalidError, match="loss scaling goes inside"):
        keras.optimizers.LossScaleOptimizer(hvd.DistributedOptimizer(keras.optimizers.SGD()))


@check
def one_operation_for_each_dtype(rank):
    sources = {i: tf.Variable(1.0, dtype=tf.bfloat16 if i % 2 else tf.float32) for i in range(6)}
    with tf.GradientTape() as tape:
        losses = [source * rank for source in sources.values()]
    groups, allreduce = [], _collectives.allreduce
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_collectives, "allreduce", lambda arrays, **options: groups.append(len(arrays)) or allreduce(arrays, **options))
        grads = hvd.DistributedGradientTape(tape).gradient(losses, sources)
    assert groups == [3, 3]
    assert {i: float(grad) for i, grad in grads.items()} == dict.fromkeys(range(6), 0.5)


@check
def process_sets_and_join(rank):
    second = hvd.add_process_set([1])
    x = tf.Variable(1.0)
    with tf.GradientTape() as tape:
        loss = x * (rank + 1)
    assert hvd.DistributedGradientTape(tape, process_set=second).gradient(loss, x) == rank + 1
    if rank:
        assert hvd.allreduce(4.0) == 2
    assert tf.function(hvd.join)() == 1
    with tf.GradientTape() as tape:
        loss = hvd.allreduce(x) * rank
    assert tape.gradient(loss, x) == 0.5


def network(seed):
    """Has a sparse gradient and dense ones."""
    keras.utils.set_random_seed(seed)
    layers = keras.layers
    return keras.Sequential([keras.Input((3,), dtype="int32"), layers.Embedding(10, 2), layers.Flatten(), layers.Dense(1, "tanh")])


def sgd():
    return keras.optimizers.SGD(0.1, momentum=0.9)


def flat(model):
    return np.concatenate([weight.ravel() for weight in model.get_weights()])


def train(model, optimizer, mode, parts=(slice(None),), wrap=lambda tape: tape):
    sources = [*model.trainable_variables, keras.Variable(0.0, name="unused")]

    @mode
    def step(ids, targets):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean((model(ids) - targets) ** 2)
        optimizer.apply_gradients(zip(wrap(tape).gradient(loss, sources), sources, strict=True))

    for ids, targets in zip(IDS, TARGETS, strict=True):
        for part in parts:
            step(tf.constant(ids[part]), tf.constant(targets[part]))
    return flat(model)


@functools.cache
def one_process():
    return train(network(0), sgd(), tf.function)


def matches_one_process(weights):
    assert_allclose(weights, one_process(), atol=1e-5, rtol=0)


@in_both_modes
def tape_matches_one_process(rank, mode):
    model = network(rank)
    hvd.broadcast_variables(model.variables, root_rank=0)
    matches_one_process(train(model, sgd(), mode, [slice(rank, None, 2)], hvd.DistributedGradientTape))


@in_both_modes
def optimizer_matches_one_process(rank, mode):
    optimizer = hvd.DistributedOptimizer(sgd(), sparse_as_dense=True, gradient_predivide_factor=4)
    matches_one_process(train(network(0), optimizer, mode, [slice(rank, None, 2)]))
    optimizer = hvd.DistributedOptimizer(sgd(), backward_passes_per_step=2, average_aggregated_gradients=True)
    matches_one_process(train(network(0), optimizer, mode, [slice(rank, None, 4), slice(rank + 2, None, 4)]))
    assert optimizer.iterations.numpy() == STEPS


@in_both_modes
def passes_add_up(rank, mode):
    x, y = keras.Variable(0.0), keras.Variable(0.0)
    optimizer = hvd.DistributedOptimizer(keras.optimizers.SGD(1.0), backward_passes_per_step=2, op=hvd.Sum)
    optimizer.build([x, y])
    grad = tf.constant(rank + 1.0)
    passes = [mode(lambda: optimizer.apply([grad, grad])), mode(lambda: optimizer.apply([grad], [x]))] * 2
    assert [(step(), x.numpy(), y.numpy())[1:] for step in passes] == [(0, 0), (-6, -3), (-6, -3), (-12, -6)]


@in_both_modes
def an_overflow_is_skipped_by_all(rank, mode):
    x = keras.Variable(0.0)
    optimizer = hvd.DistributedOptimizer(keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD(1.0), initial_scale=4.0))
    step = mode(lambda grad: optimizer.apply([grad], [x]))
    step(tf.constant(np.inf if rank else 1.0))
    step(tf.constant(4.0 * rank))
    assert (x.numpy(), optimizer.dynamic_scale.numpy()) == (-1, 2)


def fit(model, rank, steps, **options):
    ids, targets = (data[steps, rank::2].reshape(-1, data.shape[-1]) for data in (IDS, TARGETS))
    return model.fit(ids, targets, batch_size=4, shuffle=False, verbose=0, **options).history


@in_both_modes
def fit_matches_one_process(rank, mode):
    model = network(rank)
    model.compile(hvd.DistributedOptimizer(sgd()), "mse", run_eagerly=mode is not tf.function)
    local = {}
    record = keras.callbacks.LambdaCallback(on_epoch_end=lambda _, logs: local.update(logs))
    callbacks = [hvd.callbacks.BroadcastGlobalVariablesCallback(0), record, hvd.callbacks.MetricAverageCallback()]
    history = fit(model, rank, slice(None), callbacks=callbacks)
    matches_one_process(flat(model))
    losses = hvd.allgather_object(local["loss"])
    assert losses[0] != losses[1]
    assert history["loss"] == [np.mean(losses)]


@check
def a_saved_model_goes_on(rank):
    model = network(0)
    model.compile(hvd.DistributedOptimizer(sgd()), "mse", steps_per_execution=4)
    fit(model, rank, slice(8))
    model.save(f"{rank}.keras")
    assert type(keras.saving.load_model(f"{rank}.keras").optimizer) is keras.optimizers.SGD
    model = hvd.load_model(f"{rank}.keras")
    fit(model, rank, slice(8, None))
    matches_one_process(flat(model))


@check
def callbacks_on_an_unbuilt_model(rank):
    keras.utils.set_random_seed(rank)
    model = keras.Sequential([keras.layers.Dense(1)])
    model.compile(hvd.DistributedOptimizer(keras.optimizers.Adam()), "mse")
    rates = []
    record = keras.callbacks.LambdaCallback(on_train_batch_end=lambda *_, **__: rates.append(float(model.optimizer.learning_rate)))
    callbacks = [hvd.callbacks.BroadcastGlobalVariablesCallback(0), hvd.callbacks.LearningRateWarmupCallback(0.8, 2), record]
    fit(model, rank, slice(2), epochs=3, callbacks=callbacks)
    assert_array_equal(*hvd.allgather_object(flat(model)))
    assert_allclose(rates, [0.5, 0.6, 0.7, 0.8, 0.8, 0.8], atol=1e-6)


@check
def spellings_of_other_libraries(rank):
    assert hvd.push_pull(tf.ones(1), version=3, priority=1, name="a", is_average=False) == 2
    with pytest.raises(TypeError, match="op= and name="):
        hvd.allreduce(tf.ones(1), hvd.Sum)
    optimizer = hvd.DistributedOptimizer(sgd())
    x = keras.Variable(0.0)
    type(optimizer).from_config(optimizer.get_config()).apply([tf.constant(rank - 0.5)], [x])
    assert x.numpy() == 0
    with pytest.warns(UserWarning, match="momentum"):
        hvd.callbacks.LearningRateWarmupCallback(0.1, momentum_correction=True)


@check
def ctrl_c_ends_a_wait_in_a_graph(rank):
    # The products are costly enough for TensorFlow to leave the calling thread.
    step = tf.function(lambda x: [hvd.allreduce(x @ x), x @ (x + 1)]).get_concrete_function(tf.ones((300, 300)))
    if rank == 0:
        threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
        with pytest.raises((KeyboardInterrupt, RuntimeError)) as raised:
            step(tf.ones((300, 300)))
        assert "KeyboardInterrupt" in raised.exconly()
    _collectives.allreduce(np.ones(1), name="interrupted")
    if rank == 1:
        step(tf.ones((300, 300)))


@pytest.fixture(scope="module")
def failures(ranks, tmp_path_factory):
    return ranks(2, run_checks, tmp_path_factory.mktemp("models"), env={"TF_CPP_MIN_LOG_LEVEL": "2", "KERAS_BACKEND": "tensorflow"})


@pytest.mark.parametrize("name", CHECKS)
def test_two_ranks(failures, name):
    for rank, failed in enumerate(failures):
        if name in failed:
            pytest.fail(f"on rank {rank}:\n{failed[name]}", pytrace=False)
