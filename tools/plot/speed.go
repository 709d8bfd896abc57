package main

import (
	"encoding/json"
	"errors"
	"image/color"
	"path/filepath"
	"slices"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

type row struct {
	Part, Work, Kind string
	Peer             struct{ Name string }
	Value            float64
	Missed           bool
	Target           struct {
		AtLeast float64 `json:"at_least"`
	}
}

// drawSpeed draws each comparison with a peer that has a target, as a dot beside a mark for that.
func drawSpeed(data []byte, dir string) error {
	var report struct{ Rows []row }
	if err := json.Unmarshal(data, &report); err != nil {
		return err
	}
	rows := slices.DeleteFunc(report.Rows, func(r row) bool { return r.Kind != "speed" || r.Target.AtLeast < 1 })
	if len(rows) == 0 {
		return errors.New("it has no race with a peer; make it with bench -json")
	}
	var names []string
	var met, missed, targets plotter.XYs
	for i, r := range slices.Backward(rows) {
		peer, _, _ := strings.Cut(strings.Replace(r.Peer.Name, " (", ",", 1), ",") // without its settings
		y := float64(len(rows) - 1 - i)
		names, targets = append(names, peer+": "+r.Work), append(targets, plotter.XY{X: r.Target.AtLeast, Y: y})
		if r.Missed {
			missed = append(missed, plotter.XY{X: r.Value, Y: y})
		} else {
			met = append(met, plotter.XY{X: r.Value, Y: y})
		}
	}
	p := plot.New()
	p.X.Label.Text, p.X.Label.Padding = "braid's speed over the peer's", 4
	p.X.Scale, p.X.Tick.Marker = plot.LogScale{}, ticks(0.5, 1, 2, 5, 10, 20, 50, 100)
	p.NominalY(names...)
	grid := plotter.NewGrid()
	grid.Vertical.Color, grid.Horizontal.Color = color.Gray{Y: 200}, color.Gray{Y: 240}
	p.Add(grid)
	for _, series := range []struct {
		name   string
		points plotter.XYs
		style  draw.GlyphStyle
	}{
		{"Target", targets, draw.GlyphStyle{Color: color.Black, Radius: 4, Shape: draw.PlusGlyph{}}},
		{"Met", met, draw.GlyphStyle{Color: color.RGBA{0, 114, 178, 255}, Radius: 3, Shape: draw.CircleGlyph{}}},
		{"Missed", missed, draw.GlyphStyle{Color: color.RGBA{213, 94, 0, 255}, Radius: 3, Shape: draw.BoxGlyph{}}},
	} {
		dots := &plotter.Scatter{XYs: series.points, GlyphStyle: series.style}
		p.Add(dots)
		p.Legend.Add(series.name, dots)
	}
	p.X.Min, p.X.Max = min(0.5, p.X.Min), 1.2*p.X.Max
	p.Legend.YOffs, p.Legend.Padding, p.Y.Padding = 4, 4, 30
	const width, line, margin = 720, 13, 10
	return write(filepath.Join(dir, "speed.svg"), width, vg.Length(line*len(rows)+60), func(page draw.Canvas) {
		p.Draw(draw.Crop(page, margin, -margin, margin, -margin))
	})
}
