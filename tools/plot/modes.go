package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"image/color"
	"math"
	"path/filepath"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

type run struct {
	Name     string
	Trainers int
	Curve    []point
}

type point struct{ Seconds, Bytes, Accuracy float64 }

// The colours are Okabe and Ito's, which the colour-blind can tell apart. Modes that exchange at every step are thin.
var styles = map[string]struct {
	label  string
	color  color.RGBA
	width  vg.Length
	dashes []vg.Length
}{
	"async":      {"Async", color.RGBA{230, 159, 0, 255}, 1.3, nil},
	"bounded":    {"Bounded", color.RGBA{204, 121, 167, 255}, 1.3, nil},
	"half-async": {"Half-async", color.RGBA{86, 180, 233, 255}, 1.3, nil},
	"sync":       {"Sync", color.RGBA{0, 0, 0, 255}, 1.3, nil},
	"sync-int8":  {"Sync, int8", color.RGBA{0, 158, 115, 255}, 1.3, []vg.Length{4, 2}},
	"geo":        {"Geo", color.RGBA{213, 94, 0, 255}, 2.4, nil},
	"diloco":     {"DiLoCo", color.RGBA{0, 114, 178, 255}, 2.4, nil},
}

// drawModes draws the curves of bench/modes, against time and against bytes.
func drawModes(data []byte, dir string) error {
	var report struct{ Runs []run }
	if err := json.Unmarshal(data, &report); err != nil {
		return err
	}
	runs := slices.DeleteFunc(report.Runs, func(r run) bool { return len(r.Curve) == 0 })
	if len(runs) == 0 {
		return errors.New("it has no curves; make it with bench/modes -only curves -json")
	}
	byTime := newPlot(runs, "Seconds")
	byTime.X.Min, byTime.X.Tick.Marker = 0, multiples(5)
	if err := save(byTime, runs, filepath.Join(dir, "modes-time.svg"), func(p point) float64 { return p.Seconds }); err != nil {
		return err
	}
	byBytes := newPlot(runs, "Megabytes, both ways")
	byBytes.X.Scale, byBytes.X.Tick.Marker = plot.LogScale{}, ticks(1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000)
	return save(byBytes, runs, filepath.Join(dir, "modes-bytes.svg"), func(p point) float64 { return max(p.Bytes/1e6, 1) })
}

func newPlot(runs []run, axis string) *plot.Plot {
	p := plot.New()
	p.Title.Text = fmt.Sprintf("Fashion-MNIST with %d trainers, at 100 Mbit/s and 10 ms", runs[0].Trainers)
	p.Title.Padding = 8
	p.X.Label.Text, p.Y.Label.Text = axis, "Test accuracy (%)"
	p.X.Label.Padding, p.Y.Label.Padding, p.X.Padding, p.Y.Padding = 4, 4, 0, 0
	p.X.Label.TextStyle.Font.Size, p.Y.Label.TextStyle.Font.Size = 11, 11
	p.Y.Tick.Marker = multiples(5)
	grid := plotter.NewGrid()
	grid.Vertical.Color, grid.Horizontal.Color = color.Gray{Y: 225}, color.Gray{Y: 225}
	p.Add(grid)
	return p
}

func multiples(of float64) plot.Ticker {
	return plot.TickerFunc(func(low, high float64) (marks []plot.Tick) {
		for v := of * math.Ceil(low/of); v <= high; v += of {
			marks = append(marks, plot.Tick{Value: v, Label: fmt.Sprint(v)})
		}
		return marks
	})
}

// save draws each run as a line that ends in a dot, with the legend beside the axes.
func save(p *plot.Plot, runs []run, path string, x func(point) float64) error {
	legend := plot.NewLegend()
	legend.Top, legend.Left, legend.YOffs, legend.Padding, legend.TextStyle.Font.Size = true, true, -24, 5, 11
	lowest := 60.0 // the axis leaves out the first climb, but no run's end
	for _, r := range runs {
		style, known := styles[r.Name]
		if !known {
			return fmt.Errorf("no style for the run %q", r.Name)
		}
		var points plotter.XYs
		for _, at := range r.Curve {
			points = append(points, plotter.XY{X: x(at), Y: at.Accuracy})
		}
		line, end, err := plotter.NewLinePoints(points)
		if err != nil {
			return err
		}
		line.Color, line.Width, line.Dashes = style.color, style.width, style.dashes
		end.XYs, end.Color, end.Shape, end.Radius = end.XYs[len(points)-1:], style.color, draw.CircleGlyph{}, 3
		lowest = min(lowest, 10*math.Floor(end.XYs[0].Y/10-0.5))
		p.Add(line, end)
		legend.Add(style.label, line)
	}
	p.Y.Min, p.Y.Max, p.X.Max = lowest, 90, p.X.Max*1.03

	const width, height, side, margin = 640, 340, 130, 10
	return write(path, width, height, func(page draw.Canvas) {
		p.Draw(draw.Crop(page, margin, -side-margin, margin, -margin))
		legend.Draw(draw.Crop(page, width-side, 0, margin, -margin))
	})
}
