package mesh

// maxWindow bounds what roots hold of one rank, beyond a segment for each operation.
const maxWindow = 64 << 20

// resize sets how far this rank may send ahead of the results. That must cover the round trips. Any more only
// pushes work out of the caches, and lets some flows run ahead, so that links are idle at the end.
func (r *reduction) resize() {
	r.window, r.resizeAt = r.roots*len(r.hosts[r.home]), r.settled+r.roots
	if !r.far {
		return
	}
	m, flight := r.mesh, 0
	for _, p := range m.peers {
		if p.raw != nil && (p.rank < 0) == r.onShards && (r.onShards || m.hosts[p.rank] != m.hosts[m.config.Rank]) {
			flight += p.raw.Flight()
		}
	}
	// A path carries parts and results, which takes twice its flight. The rest lets the rate grow.
	r.window = 2*r.window + min(3*flight*len(r.hosts[r.home]), maxWindow)/r.step
}

// loads has the work of all reductions, by priority, so that they share one window.
type loads map[int]load

type load struct {
	waiting int // segments yet to be launched
	flying  int // bytes that have been, and whose results are not back
}

func (ls loads) add(priority, waiting, flying int) {
	l := load{ls[priority].waiting + waiting, ls[priority].flying + flying}
	if ls[priority] = l; l == (load{}) {
		delete(ls, priority)
	}
}

// admit reports whether so many bytes may go. They wait for higher priorities, and take no notice of lower ones.
func (ls loads) admit(priority, bytes, window int) bool {
	for other, l := range ls {
		if other > priority && l.waiting > 0 {
			return false
		}
		if other >= priority {
			bytes += l.flying
		}
	}
	return bytes <= window
}
