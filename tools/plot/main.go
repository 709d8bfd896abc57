package main

import (
	"fmt"
	"image/color"
	"log"
	"os"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"
)

var kinds = map[string]func(report []byte, dir string) error{"speed": drawSpeed, "modes": drawModes}

func main() {
	log.SetFlags(0)
	if len(os.Args) != 4 || kinds[os.Args[1]] == nil {
		log.Fatal("usage: plot speed|modes REPORT.json FOLDER")
	}
	if err := drawFile(os.Args[1], os.Args[2], os.Args[3]); err != nil {
		log.Fatalf("plot %s: %v", os.Args[2], err)
	}
}

func drawFile(kind, file, dir string) error {
	report, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	plot.DefaultFont = font.Font{Typeface: "Liberation", Variant: "Sans"}
	return kinds[kind](report, dir)
}

// ticks marks those of the values that lie on the axis.
func ticks(values ...float64) plot.Ticker {
	return plot.TickerFunc(func(low, high float64) (marks []plot.Tick) {
		for _, v := range values {
			if low <= v && v <= high {
				marks = append(marks, plot.Tick{Value: v, Label: fmt.Sprint(v)})
			}
		}
		return marks
	})
}

func write(path string, width, height vg.Length, paint func(draw.Canvas)) error {
	svg := vgsvg.New(width, height)
	page := draw.New(svg)
	page.SetColor(color.White) // for pages with a dark theme
	page.Fill(page.Path())
	paint(page)
	out, err := os.Create(path)
	if err != nil {
		return err
	}
	defer out.Close()
	if _, err := svg.WriteTo(out); err != nil {
		return err
	}
	fmt.Println("wrote", path)
	return out.Close()
}
