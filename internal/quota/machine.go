package quota

import (
	"math"
	"sync"

	"github.com/KimMachineGun/automemlimit/memlimit"
)

// available returns the memory of the machine or, if it has less, of the process's cgroup. It is 0 if unknown.
var available = sync.OnceValue(func() int64 {
	machine, _ := memlimit.FromSystem()
	if group, err := memlimit.FromCgroup(); err == nil { // else there is none, or it has no limit
		machine = min(machine, group)
	}
	return int64(min(machine, math.MaxInt64))
})
