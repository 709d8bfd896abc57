package dataset

import (
	"strings"
	"testing"
)

func TestOnlyNumericColumnsTellTheDecimalMark(t *testing.T) {
	for content, want := range map[string]float64{
		"won,tags,fee\n1,\"3,7\",1.250\n0,\"3,4,5\",2.125\n":              1.25,
		"won\tnote\tfee\n1\t3,7\t1.250\n0\tlate\t2.125\n":                 1.25,
		"won;size;fee\n1;3,7;1.250\nwon;size;fee\n# a note\n0;NA;2.125\n": 1250,
	} {
		if fee := mustInspect(t, write(t, "data", content), Options{}).Columns[2]; *fee.Min != want {
			t.Errorf("%q: got %v, want %v", content, *fee.Min, want)
		}
	}
}

func TestRefusesWhatItWouldMisread(t *testing.T) {
	lost := strings.Repeat("\x00", 4096)
	for _, c := range []struct{ content, place, cause string }{
		{"won;fee\n1;1,5\n0;2,5\n1;1.125\n0;3.25\n", "line 4", "--decimal"},
		{"won;fee\n1;1.5\n0;2.5\n1;1,125\n0;3,25\n", "line 4", "--decimal"},
		{",a,b,3\n0,a,b,3\n1,c,d,4\n", "line 1", "no label"},
		{"NA,a,3\n0,a,3\n1,c,4\n", "line 3", `third label, "1", after "NA" (line 1)`},
		{"won,fee\n" + strings.Repeat("1,25\n0,31\n", 500) + "1,2" + lost, "line 1002", "zero bytes"},
		{strings.Repeat("1 1:2\n0 3:1\n", 500) + "1 4:1" + lost + "7:1\n", "line 1001", "zero bytes"},
	} {
		_, _, err := load(t, write(t, "data", c.content), Options{})
		wantError(t, err, c.place, c.cause)
	}
}
