package rowstore

const (
	segmentSlots = 1 << 13
	minSlots     = 1 << 5
	// Segments split one by one while their load rises from lowLoad to highLoad, out of fullLoad.
	lowLoad, highLoad, fullLoad = 10, 13, 16
)

// shape is the size of an index. It depends only on the highest row number so far.
type shape struct {
	slots int // in a segment; segmentSlots once there are two
	round int // segments when this round of splits began, a power of two
	split int // segments split in this round
}

// holds returns the number of rows after which the index grows.
func (s shape) holds() int {
	if s.slots < segmentSlots {
		return s.slots * highLoad / fullLoad
	}
	return s.slots * (s.round*lowLoad + (s.split+1)*(highLoad-lowLoad)) / fullLoad
}

func (s shape) next() shape {
	switch {
	case s.slots < segmentSlots:
		s.slots *= 2
	case s.split+1 < s.round:
		s.split++
	default:
		s.round, s.split = 2*s.round, 0
	}
	return s
}

func (s shape) segments() int { return s.round + s.split }

// shapeFor returns the shape of an index of so many rows.
func shapeFor(rows int) shape {
	s := shape{slots: minSlots, round: 1}
	for s.holds() < rows {
		if last := (shape{s.slots, s.round, s.round - 1}); last.holds() < rows {
			s = last // skips a whole round
		}
		s = s.next()
	}
	return s
}
