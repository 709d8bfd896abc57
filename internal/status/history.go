package status

import (
	"math"
	"slices"
	"time"
)

const (
	// maxPoints bounds a curve. One that is full is thinned to half, so it always spans the whole run.
	maxPoints = 256
	// window is what "of late" means.
	window = 10 * time.Second
	// A wait is worth a word once it has lasted minStuck, and longer than the trainer's own steps take.
	minStuck = 3 * time.Second
	// A point of a curve covers smoothSteps, or else smoothTime, so that slow steps do not draw a comb.
	// It also covers its share of the run, if that is cut in smoothParts.
	smoothSteps, smoothTime, smoothParts = 8, 2 * time.Second, 80
)

// Counts is a cheap reading of a trainer. A count that falls has begun again.
type Counts struct {
	Steps, Bytes     uint64
	Payloads, Missed uint64
	// Waiting says that it is held up by other trainers' steps, and Excused that it has another reason to stand still.
	Waiting, Excused bool
}

type sample struct {
	Counts
	at time.Time
}

// Pace is how a trainer has spent the window, from its first step on.
type Pace struct {
	Seconds float64 `json:"seconds"`
	Steps   uint64  `json:"steps"`
	// Waits of the Samples found it waiting for others.
	Samples int  `json:"samples"`
	Waits   int  `json:"waits"`
	Excused bool `json:"excused,omitempty"`
}

// history holds running totals, so thinning it loses detail and no work.
type history struct {
	all     []sample // at least spacing apart
	spacing time.Duration
	recent  []sample
	busy    time.Duration // in all, since the first step
	moved   time.Time     // when it last stepped, or did not wait
}

func (h *history) add(s sample) {
	if n := len(h.recent); n == 0 || !s.Waiting || s.Steps != h.recent[n-1].Steps {
		if h.moved = s.at; n > 0 && !s.Waiting && s.Steps > 0 {
			h.busy += s.at.Sub(h.recent[n-1].at)
		}
	}
	h.recent = append(h.recent, s)
	for len(h.recent) > 2 && (s.at.Sub(h.recent[1].at) >= window || h.recent[1].Steps == 0) {
		h.recent = slices.Delete(h.recent, 0, 1)
	}
	if n := len(h.all); n > 0 && s.at.Sub(h.all[n-1].at) < h.spacing {
		return
	}
	if len(h.all) == maxPoints {
		for i := range maxPoints / 2 {
			h.all[i] = h.all[2*i]
		}
		h.all, h.spacing = h.all[:maxPoints/2], s.at.Sub(h.all[0].at)/(maxPoints/2)
	}
	h.all = append(h.all, s)
}

func grown(from, to uint64) uint64 {
	if to < from {
		return to
	}
	return to - from
}

func (h *history) pace(now sample) (p Pace) {
	if len(h.recent) == 0 || now.Steps == 0 {
		return p
	}
	samples := append(slices.Clip(h.recent), now)
	for i, s := range samples[1:] {
		p.Samples, p.Steps, p.Excused = p.Samples+1, p.Steps+grown(samples[i].Steps, s.Steps), p.Excused || s.Excused && s.Steps > 0
		if s.Waiting {
			p.Waits++
		}
	}
	p.Seconds = now.at.Sub(samples[0].at).Seconds()
	return p
}

// stuck returns for how many seconds the trainer has waited in one step, or 0 if that is not long.
func (h *history) stuck(now sample) float64 {
	waited := now.at.Sub(h.moved)
	if n := len(h.recent); n == 0 || !now.Waiting || now.Steps != h.recent[n-1].Steps || waited < max(minStuck, h.busy/time.Duration(max(now.Steps, 1))) {
		return 0
	}
	return waited.Seconds()
}

func (h *history) curves(now sample) []Curve {
	curves := []Curve{{Name: ThroughputCurve}, {Name: TrafficCurve}, {Name: StalenessCurve}}
	samples := append(slices.Clip(h.all), now)
	from, part := samples[0], now.at.Sub(samples[0].at)/smoothParts
	var before time.Duration
	for i, to := range samples[1:] {
		steps, took := grown(from.Steps, to.Steps), to.at.Sub(from.at)
		// A sliver would be mostly noise. It is drawn only if it is all there is.
		sliver := took < max(part, sampleEvery/2) || steps < smoothSteps && took < smoothTime
		if sliver && (i < len(samples)-2 || len(curves[0].Points) > 0) {
			continue
		}
		add := func(c *Curve, count uint64, over float64) {
			if over <= 0 {
				return
			}
			if took > 4*before { // the first stretch, or a pause, is level and not a slope
				c.Points = append(c.Points, point(from.at, float64(count)/over))
			}
			c.Points = append(c.Points, point(to.at, float64(count)/over))
		}
		add(&curves[0], steps, took.Seconds())
		add(&curves[1], grown(from.Bytes, to.Bytes), took.Seconds())
		add(&curves[2], grown(from.Missed, to.Missed), float64(grown(from.Payloads, to.Payloads)))
		from, before = to, took
	}
	return curves
}

func point(at time.Time, value float64) [2]Number {
	return [2]Number{Number(at.UnixMilli()) / 1000, Number(value)}
}

// scalar is the history of a value that the program reports.
type scalar struct {
	last    float64
	buckets []bucket
	width   time.Duration
}

// bucket has the mean of the finite values that came from a time on, which is NaN if there were none.
type bucket struct {
	at   time.Time
	mean float64
	n    float64
}

func (b *bucket) merge(other bucket) {
	switch total := b.n + other.n; {
	case b.n == 0:
		b.mean, b.n = other.mean, other.n
	case other.n > 0: // weighed apart, since a sum could overflow
		b.mean, b.n = b.mean*(b.n/total)+other.mean*(other.n/total), total
	}
}

func (s *scalar) add(at time.Time, value float64) {
	next := bucket{at, value, 1}
	if s.last = value; !Number(value).Finite() {
		next = bucket{at, math.NaN(), 0}
	}
	if n := len(s.buckets); n > 0 && at.Sub(s.buckets[n-1].at) < s.width {
		s.buckets[n-1].merge(next)
		return
	}
	if len(s.buckets) == maxPoints {
		for i := range maxPoints / 2 {
			b := s.buckets[2*i]
			b.merge(s.buckets[2*i+1])
			s.buckets[i] = b
		}
		s.buckets, s.width = s.buckets[:maxPoints/2], at.Sub(s.buckets[0].at)/(maxPoints/2)
	}
	s.buckets = append(s.buckets, next)
}

func (s *scalar) curve(name string) Curve {
	c := Curve{Name: name, Scalar: true}
	for _, b := range s.buckets {
		c.Points = append(c.Points, point(b.at, b.mean))
	}
	return c
}
