package dashboard

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/braid-ml/braid/internal/status"
)

// Plots are laid out here because every trainer links this package: go-echarts leaves its script
// to be fetched from outside, and tools/plot, which is little but gonum's plots and fonts, takes 11 MB.

// The plotting area, within page.html's view box of 400 by 260.
const left, right, top, bottom = 50.0, 390.0, 8.0, 238.0

// farthest keeps the arithmetic of axes finite.
const farthest = 1e300

// plot is one measure of a job's trainers.
type plot struct {
	Title, Unit string
	Lines       []line
	X, Y        []tick
}

type line struct {
	Title, Last string
	Colour      int
	Path        string
	Gaps        string // marks where there was only NaN or Inf
	Dot         bool   // whether it has just one point
	points      [][2]status.Number
}

type tick struct {
	At    string
	Label string
}

// axis maps values to the view box.
type axis struct{ low, high, from, to float64 }

func (a axis) place(value float64) float64 {
	return a.from + (a.to-a.from)*((min(max(value, a.low), a.high)-a.low)/(a.high-a.low))
}

func (a axis) ticks(step float64, label func(float64) string) (ticks []tick) {
	for i := range 10 {
		if value := (math.Ceil(a.low/step-1e-9) + float64(i)) * step; value <= a.high+step*1e-9 {
			ticks = append(ticks, tick{fmt.Sprintf("%.1f", a.place(value)), label(value)})
		}
	}
	return ticks
}

// roundStep returns 1, 2 or 5 times a power of ten, which cuts a span into five parts at most.
func roundStep(span float64) float64 {
	power := math.Pow(10, math.Floor(math.Log10(span/5)))
	for _, factor := range []float64{1, 2, 5} {
		if span/5 <= factor*power {
			return factor * power
		}
	}
	return 10 * power
}

// draw lays the lines out between two times. Unless the values are a scalar's, their axis starts at 0.
func (p *plot) draw(began, ended float64, curve status.Curve) {
	low, high := math.Inf(1), math.Inf(-1)
	for _, l := range p.Lines {
		for _, point := range l.points {
			if point[1].Finite() {
				value := min(max(float64(point[1]), -farthest), farthest)
				low, high = min(low, value), max(high, value)
			}
		}
	}
	if low > high {
		low, high = 0, 0
	}
	unit := 1.0
	if !curve.Scalar {
		if low = 0; curve.Name == status.TrafficCurve {
			_, name, _ := strings.Cut(status.Bytes(high), " ")
			p.Unit, unit = name+"/s", math.Pow(1024, math.Floor(math.Log2(max(high, 1))/10))
		}
	}
	low, high = low/unit, high/unit
	if size := max(math.Abs(low), math.Abs(high)); size < 1/farthest {
		low, high = 0, 1
	} else if high-low < size*1e-4 {
		low, high = low-size/10, high+size/10
	}
	step := roundStep(high - low)
	y := axis{math.Floor(low/step) * step, math.Ceil(high/step) * step, bottom, top}
	p.Y = y.ticks(step, func(value float64) string { return strconv.FormatFloat(value, 'g', 6, 64) })
	x := axis{0, max(ended-began, 0.01), left, right}
	p.X = timeTicks(x)

	for i := range p.Lines {
		l := &p.Lines[i]
		var path, gaps strings.Builder
		pen := "M%.1f %.1fh0" // a lone point shows as a dot
		for _, point := range l.points {
			at := x.place(float64(point[0]) - began)
			if l.Last = status.Figure(float64(point[1]) / unit); point[1].Finite() {
				fmt.Fprintf(&path, pen, at, y.place(float64(point[1])/unit))
				pen = "L%.1f %.1f"
			} else {
				fmt.Fprintf(&gaps, "M%.1f %.1fv8", at, top)
				pen = "M%.1f %.1fh0"
			}
		}
		l.Path, l.Gaps, l.Dot = path.String(), gaps.String(), len(l.points) == 1
	}
}

func timeTicks(x axis) []tick {
	unit, name := 1.0, " s"
	if x.high > 5*3600 {
		unit, name = 3600, " h"
	} else if x.high > 5*60 {
		unit, name = 60, " min"
	}
	return x.ticks(roundStep(x.high/unit)*unit, func(seconds float64) string { return status.Figure(seconds/unit) + name })
}
