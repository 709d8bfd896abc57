package race

import (
	"cmp"
	"fmt"
	"math"
	"slices"
)

// Figure is what one contender measured in all of its turns. Low and High are the quartiles.
type Figure struct {
	Name    string    `json:"name"`
	Median  float64   `json:"median"`
	Low     float64   `json:"low"`
	High    float64   `json:"high"`
	Samples []float64 `json:"samples"`
}

// Of sums up at least one sample.
func Of(name string, samples ...float64) Figure {
	sorted := slices.Sorted(slices.Values(samples))
	quantile := func(q float64) float64 {
		whole, rest := math.Modf(q * float64(len(sorted)-1))
		return sorted[int(whole)]*(1-rest) + sorted[min(int(whole)+1, len(sorted)-1)]*rest
	}
	return Figure{name, quantile(0.5), quantile(0.25), quantile(0.75), samples}
}

// Least returns the figure with the lowest median, which for times is the best of a peer's settings.
func Least(figures ...Figure) Figure {
	return slices.MinFunc(figures, func(a, b Figure) int { return cmp.Compare(a.Median, b.Median) })
}

// Seconds is the unit of times, which the table shows with a fitting prefix.
const Seconds = "s"

// format shows the median, and half the distance between the quartiles as a share of it.
func (f Figure) format(unit string) string {
	value := f.Median
	if unit == Seconds && value < 1e-3 {
		value, unit = value*1e6, "µs"
	} else if unit == Seconds && value < 1 {
		value, unit = value*1e3, "ms"
	}
	text := digits(value)
	if unit != "" {
		text += " " + unit
	}
	if len(f.Samples) > 1 && f.Median != 0 {
		text += fmt.Sprintf(" ±%.0f%%", 50*(f.High-f.Low)/math.Abs(f.Median))
	}
	return text
}

// digits keeps three of them, and never uses an exponent.
func digits(x float64) string {
	if x == 0 || math.IsNaN(x) || math.IsInf(x, 0) {
		return fmt.Sprint(x)
	}
	return fmt.Sprintf("%.*f", max(0, 2-int(math.Floor(math.Log10(math.Abs(x))))), x)
}

// Size names a whole number of kilobytes or megabytes.
func Size(bytes int) string {
	if bytes < 1<<20 {
		return fmt.Sprint(bytes>>10, " KB")
	}
	return fmt.Sprint(bytes>>20, " MB")
}
