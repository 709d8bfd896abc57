package shards

import "github.com/braid-ml/braid/bench/internal/race"

// rival is another parameter server, as a script of bench/python runs it.
type rival struct {
	name, environment, script string
	settings                  []setting
	// The ways in which the script can do each kind of work, besides cutting a variable into pieces.
	denseWays, sparseWays []string
	// Targets are by link and size, and the sparse work has size 0.
	target func(link setup, size int) race.Target
}

// setting is one start of a rival's processes.
type setting struct {
	name      string
	link      setup
	args, env []string
}

// rivalEnvironment keeps them on loopback, and has malloc keep its memory, which spares large tensors their page faults.
var rivalEnvironment = []string{
	"TP_SOCKET_IFNAME=lo", "GLOO_SOCKET_IFNAME=lo", "OMP_NUM_THREADS=1", "PYTHONDONTWRITEBYTECODE=1",
	"MALLOC_MMAP_MAX_=0", "MALLOC_TRIM_THRESHOLD_=4294967296", "MALLOC_ARENA_MAX=1",
}

func tensorPipe(link setup, transport, channel, threads string) setting {
	return setting{name: transport + "/" + channel + "/" + threads, link: link, args: []string{transport, channel, threads}}
}

var torchRPC = rival{
	name: "PyTorch RPC", environment: "torch", script: "torch_rpc.py",
	settings: []setting{
		tensorPipe(overTCP, "uv", "basic", "1"), tensorPipe(overTCP, "uv", "basic", "16"), tensorPipe(overTCP, "uv", "mpt_uv", "1"),
		tensorPipe(oneHost, "shm", "cma", "1"), tensorPipe(oneHost, "shm", "basic", "1"),
	},
	denseWays: []string{"plain", "scripted caller"}, sparseWays: []string{"plain", "scripted caller", "distinct ids"},
	target: func(link setup, size int) race.Target {
		return race.AtLeast(map[setup]map[int]float64{
			overTCP: {4 << 10: 10, 4 << 20: 2, 0: 4},
			oneHost: {4 << 20: 4, 0: 6},
		}[link][size])
	},
}

var mxnet = rival{
	name: "MXNet", environment: "mxnet", script: "mxnet_async.py",
	settings: []setting{
		{name: "1 thread", link: overTCP},
		{name: "2 threads", link: overTCP, env: []string{"OMP_NUM_THREADS=2"}},
		{name: "naive engine", link: overTCP, env: []string{"MXNET_ENGINE_TYPE=NaiveEngine"}},
	},
	denseWays: []string{"pushpull", "push and pull"}, sparseWays: []string{"distinct ids"},
	target: func(setup, int) race.Target { return race.AtLeast(2) },
}
