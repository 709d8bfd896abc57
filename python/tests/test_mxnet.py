"""braid.mxnet on two ranks. One launch runs every check, and each is reported as a test."""

import importlib.util
import os
import traceback

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

if importlib.util.find_spec("mxnet") is None:
    pytest.skip("MXNet is not installed", allow_module_level=True)

if os.environ.get("BRAID_TEST_RANK"):
    import mxnet as mx

    import braid.mxnet as hvd
    from braid.errors import InvalidError, MismatchError

CHECKS = {}
STEPS = 20
X = np.random.default_rng(1).normal(size=(STEPS, 8, 4)).astype(np.float32)
Y = np.random.default_rng(2).normal(size=(STEPS, 8, 1)).astype(np.float32)


def check(function):
    CHECKS[function.__name__] = function
    return function


def run_checks(folder):
    hvd.init()
    failures = {}
    for name, function in CHECKS.items():
        try:
            function(hvd.rank(), folder)
        except (Exception, pytest.fail.Exception):  # noqa: BLE001
            failures[name] = traceback.format_exc()
    return failures


def own(batch, rank):
    return mx.nd.array(batch if rank is None else batch[rank::2])


def network(seed, in_units=0):
    mx.random.seed(seed)
    net = mx.gluon.nn.HybridSequential(prefix="net_")
    with net.name_scope():
        net.add(mx.gluon.nn.Dense(5, "tanh", in_units=in_units), mx.gluon.nn.Dense(1, in_units=5))
    net.initialize(mx.init.Xavier())
    return net


def weights(net):
    return np.concatenate([param.data().asnumpy().ravel() for param in net.collect_params().values()])


def train(net, trainer, rank=None):
    for x, y in zip(X, Y, strict=True):
        with mx.autograd.record():
            loss = (net(own(x, rank)) - own(y, rank)) ** 2
        loss.backward()
        trainer.step(len(loss))
    return weights(net)


def alone(optimizer):
    net = network(0)
    return train(net, mx.gluon.Trainer(net.collect_params(), optimizer, {"learning_rate": 0.05}))


@check
def values(rank, _):
    for dtype in ("float16", "float32", "float64", "int32", "int64"):
        tensor = mx.nd.array([[2, 4]], dtype=dtype) * (rank + 1)
        for result, want in ((hvd.allreduce(tensor), [[3, 6]]), (hvd.push_pull(tensor, is_average=False), [[6, 12]])):
            assert result.dtype == tensor.dtype
            assert_array_equal(result.asnumpy(), want)
        assert tensor[0, 0] == 2 * (rank + 1)
        assert hvd.allreduce_(tensor, op=hvd.Max, name="max") is tensor
        assert_array_equal(tensor.asnumpy(), [[4, 8]])
    assert hvd.allreduce(mx.nd.array([1 + 2**-40], dtype="float64"), False, postscale_factor=2).asscalar() == 4 + 2**-38
    tensor = mx.nd.array([rank])
    hvd.byteps_declare_tensor("t")
    hvd.byteps_push_pull(tensor, name="t", version=rank)
    assert tensor.asscalar() == 0.5
    sparse = hvd.allreduce(mx.nd.array(np.eye(3)[:, rank : rank + 1]).tostype("row_sparse"), average=False)
    assert_array_equal(sparse.indices.asnumpy(), [0, 1])
    with mx.np_shape():
        assert hvd.allreduce(mx.np.array(float(rank))).item() == 0.5


@check
def broadcasts(rank, _):
    params = {"a": mx.nd.full(2, rank), "b": mx.nd.full(3, rank, dtype="int32")}
    hvd.broadcast_parameters(dict(reversed(params.items())) if rank else params, root_rank=1)
    assert [tensor.sum().asscalar() for tensor in params.values()] == [2, 3]
    for in_units, hybrid in ((4, False), (0, False), (0, True)):
        net = network(rank, in_units)
        net.hybridize(hybrid)
        hvd.broadcast_parameters(net.collect_params(), root_rank=1)
        with mx.autograd.record():
            got = net(mx.nd.array(X[0])).asnumpy()
        assert_allclose(got, network(1, in_units)(mx.nd.array(X[0])).asnumpy(), atol=1e-6)


@check
def optimizer_matches_one_process(rank, folder):
    for name in ("sgd", "adam"):  # the first updates several parameters in a call
        net = network(rank)
        hvd.broadcast_parameters(net.collect_params())
        trainer = mx.gluon.Trainer(net.collect_params(), hvd.DistributedOptimizer(mx.optimizer.create(name), 2), kvstore=None)
        trainer.set_learning_rate(0.05)
        assert_allclose(train(net, trainer, rank), alone(name), atol=1e-5, rtol=0)
    trainer.save_states(f"{folder}/{rank}")
    trainer.load_states(f"{folder}/{rank}")
    assert_array_equal(*hvd.allgather_object(train(net, trainer, rank)))


@check
def module_matches_one_process(rank, _):
    def fit(rank, wrap):
        mx.random.seed(rank or 0)
        out = mx.sym.LinearRegressionOutput(mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=1, name="fc"), mx.sym.var("y"))
        data = mx.io.NDArrayIter(own(X.reshape(-1, 4), rank), {"y": own(Y.reshape(-1, 1), rank)}, 8 if rank is None else 4)
        module = mx.mod.Module(out, label_names=["y"])
        module.bind(data.provide_data, data.provide_label)
        module.init_params(mx.init.Xavier())
        if rank is not None:
            hvd.broadcast_parameters(module.get_params()[0])
            module.set_params(*module.get_params())
        optimizer = wrap(mx.optimizer.SGD(learning_rate=0.05, momentum=0.9, rescale_grad=1 / data.batch_size))
        module.fit(data, eval_metric="mse", kvstore=None, optimizer=optimizer, num_epoch=1)
        return module.get_params()[0]["fc_weight"].asnumpy()

    assert_allclose(fit(rank, hvd.DistributedOptimizer), fit(None, lambda optimizer: optimizer), atol=1e-5, rtol=0)


@check
def trainer_matches_one_process(rank, _):
    want = alone("sgd")
    for compression, least, most in ((hvd.Compression.none, 0, 1e-5), (hvd.Compression.fp16, 1e-6, 1e-2)):
        net = network(rank)
        hvd.broadcast_parameters(net.collect_params())
        trainer = hvd.DistributedTrainer(net.collect_params(), "sgd", {"learning_rate": 0.05}, compression=compression)
        assert least <= abs(train(net, trainer, rank) - want).max() <= most


@check
def trainer_broadcasts_by_itself(rank, _):
    net = network(rank)
    got = train(net, hvd.DistributedTrainer(net.collect_params(), "sgd", {"learning_rate": 0}, root_rank=1), rank)
    root = network(1)
    root(mx.nd.array(X[0]))
    assert_array_equal(got, weights(root))


@check
def errors(rank, _):
    with pytest.raises(TypeError, match="got a list; want an NDArray"):
        hvd.allreduce([1.0])
    with pytest.raises(TypeError, match="want a dict or a ParameterDict"):
        hvd.broadcast_parameters([mx.nd.ones(1)])
    with pytest.raises(InvalidError, match="leave out byteps_compressor_type"):
        hvd.byteps_declare_tensor("t", byteps_compressor_type="onebit")
    with pytest.raises(MismatchError, match="uneven"):
        hvd.allreduce(mx.nd.ones(rank + 1), name="uneven")
    with pytest.raises(MismatchError, match="gradients"):
        hvd.DistributedOptimizer(mx.optimizer.SGD()).update(rank, mx.nd.ones(1), mx.nd.ones(1), None)


@pytest.fixture(scope="module")
def failures(ranks, tmp_path_factory):
    return ranks(2, run_checks, tmp_path_factory.mktemp("states"))


@pytest.mark.parametrize("name", CHECKS)
def test_two_ranks(failures, name):
    for rank, failed in enumerate(failures):
        if name in failed:
            pytest.fail(f"on rank {rank}:\n{failed[name]}", pytrace=False)
