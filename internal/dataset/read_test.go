package dataset

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestOtherFilesUnderASchema(t *testing.T) {
	summary, _ := mustLoad(t, write(t, "train.csv", clean), Options{})
	for _, c := range []struct {
		content    string
		unlabelled bool
	}{
		{"Fee;note;TEAM;won\n1250,5;a;Gävle;true\n3;b;Bern;-1\n;c;Gävle;-1\n0,25;d;;true\n", false},
		{strings.TrimPrefix(clean, "won,team,fee\n"), false},
		{"fee,team\n1250.5,Gävle\n3,Bern\n,Gävle\n0.25,\n", true},
		{"Gävle,1250.5\nBern,3\nGävle,\n,0.25\n", true},
		{strings.NewReplacer("\n1,", "\n?,", "\n0,", "\n,").Replace(clean), true},
	} {
		pass := Pass{Unlabelled: c.unlabelled}
		want, _ := read(t, summary.Schema, write(t, "train.csv", clean), pass)
		if got, err := read(t, summary.Schema, write(t, "test.csv", c.content), pass); len(got) != 4 || !slices.Equal(got, want) {
			t.Errorf("%q: got %v, %v; want %v", c.content, got, err, want)
		}
	}
	if got, err := read(t, summary.Schema, write(t, "new.csv", "team,fee\nBern,3\n,\nBern,4\n"), Pass{Unlabelled: true}); len(got) != 3 {
		t.Errorf("a row with every cell missing is owed a prediction; got %v, %v", got, err)
	}
	for content, want := range map[string]string{
		"won,team\n1,Bern\n":            `line 1 has no column "fee"`,
		"team,fee\nBern,3\n":            `line 1 has no column "won"`,
		"a,b,c\n1,Bern,3\n":             `line 1 names the columns "a", "b", "c"`,
		"1,Bern,3,4\n":                  "line 1 has 4 columns, and training had 3",
		"won,team,fee\n1,Bern,free\n":   `line 2: "free" is not a number`,
		"won,team,fee\nmaybe,Bern,3\n":  `line 2 has the label "maybe", but training had "1" and "0"`,
		"won,team,fee\n":                "no examples",
		"1 3:1\n":                       "is LIBSVM, but training began with a table",
		"won;team;fee\n1;Bern;12,500\n": "--decimal",
	} {
		_, err := read(t, summary.Schema, write(t, "test.csv", content), Pass{})
		wantError(t, err, want)
	}
}

// scan is read by way of Scan, with the rows parsed last to first.
func scan(t testing.TB, s *Schema, source Source) (examples []string, err error) {
	var rows [][]byte
	parser, err := s.Scan(t.Context(), source, nil, func(row []byte) error {
		rows = append(rows, slices.Clone(row))
		return nil
	})
	if err != nil {
		return nil, err
	}
	for _, row := range slices.Backward(rows) {
		e, err := parser.Parse(row)
		if err != nil {
			return nil, err
		}
		examples = append(examples, describe(e))
	}
	slices.Reverse(examples)
	return examples, nil
}

func TestScanAgreesWithRead(t *testing.T) {
	source := write(t, "a.csv", table("won,note,n", 2000, func(i int) string { return fmt.Sprintf("\"two\n1,\"\"lines\",%d", i) }))
	source.Paths = append(source.Paths, write(t, "b.csv", "n;won;note\n\n-1;1;x\n-2;0;y\n").Paths...)
	summary, want := mustLoad(t, source, Options{})
	if got, err := scan(t, summary.Schema, source); len(got) != 2002 || !slices.Equal(got, want) {
		t.Errorf("got %d examples, which are not the files' %d: %v", len(got), len(want), err)
	}
	_, err := scan(t, summary.Schema, write(t, "c.csv", "won,note,n\n1,x,2\n0,y,free\n"))
	wantError(t, err, `line 3: "free" is not a number`)
}

func TestSurveyEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	source := write(t, "big.svm", strings.Repeat("1 1:1 2:1\n0 3:1 4:1\n", 150000))
	if _, err := Survey(ctx, source, Options{}, func(_, _ int64) { cancel() }); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want the context's error", err)
	}
}

func TestCodesKeepTheirCase(t *testing.T) {
	for _, pair := range [][2]string{{"x7Kp", "x7kp"}, {"a", "A"}, {"007", "7"}, {"v1.0", "v1"}} {
		if categoryID(1, []byte(pair[0])) == categoryID(1, []byte(pair[1])) {
			t.Errorf("%q are one category", pair)
		}
	}
}

// Saved models hold these hashes.
func TestIDsAreFixed(t *testing.T) {
	_, got := mustLoad(t, write(t, "a.csv", "won,team,fee\n1,Bern,\n0,12.0,3\n"), Options{Categorical: []string{"team"}})
	_, unnamed := mustLoad(t, write(t, "a.csv", "1,Bern\n0,12\n"), Options{Categorical: []string{"2"}})
	if want := "[{true [11475056745190315132 11547741519889938244] []} {false [9927780105597991600] [{17295015254402871007 3}]}] [{true [14091819834612090100] []} {false [10761947648067055016] []}]"; fmt.Sprint(got, unnamed) != want {
		t.Errorf("got %v %v, want %s", got, unnamed, want)
	}
}

func TestEveryRowGetsOnePrediction(t *testing.T) {
	for _, c := range []struct {
		train, label, data string
		want               int
	}{
		{"0,1,won\n0.5,2.5,1\n1.5,3.5,0\n", "won", "0,1\n0.5,2.5\n", 1},
		{"0,1,won\n0.5,2.5,1\n1.5,3.5,0\n", "won", ",0,1\n0,0.5,2.5\n", 1},
		{"0,1,won\n0.5,2.5,1\n1.5,3.5,0\n", "won", "1,0\n0.5,2.5\n", 2},
		{"won,2019,2020\n1,5,6\n0,7,8\n", "", "2019,2020\n5,6\n", 1},
		{"1,0.5,2.5\n0,1.5,3.5\n", "", "0,1\n0.5,2.5\n1.5,3.5\n", 2},
		{clean, "", "won,team,fee\n,Bern,3\n,,\n,Bern,4\n", 3},
		{clean, "", "won,team,fee\n1,Bern,3\n,,\n0,Bern,4\n", 2},
		{"won,fee\n1,5\n0,7\n", "", "fee\n3\n\"\"\n4\n\n", 3},
	} {
		summary, _ := mustLoad(t, write(t, "train.csv", c.train), Options{Label: c.label})
		if got, err := read(t, summary.Schema, write(t, "new.csv", c.data), Pass{Unlabelled: true}); len(got) != c.want || err != nil {
			t.Errorf("%q after %q: got %v, %v; want %d examples", c.data, c.train, got, err, c.want)
		}
	}
}

func TestDecimalCommasInTrainingMakeLaterFilesAmbiguous(t *testing.T) {
	summary, _ := mustLoad(t, write(t, "train.tsv", "won\tfee\n1\t1.250\n0\t3,5\n"), Options{})
	for _, content := range []string{"won\tfee\n1\t1.250\n", "won,fee\n1,\"1,250\"\n"} {
		_, err := read(t, summary.Schema, write(t, "test.csv", content), Pass{})
		wantError(t, err, "line 2", "--decimal")
	}
}

func TestConflict(t *testing.T) {
	summary, _ := mustLoad(t, write(t, "train.csv", clean), Options{})
	for want, o := range map[string]Options{
		"":                  {Label: "WON", Positive: "true", Categorical: []string{"2"}},
		"--label fee":       {Label: "fee"},
		"--positive 0":      {Positive: "0"},
		"--categorical all": {Categorical: []string{"all"}},
	} {
		if got := summary.Schema.Conflict(o); got != want {
			t.Errorf("%+v: got %q, want %q", o, got, want)
		}
	}
}

func TestColumnsByPosition(t *testing.T) {
	const rows = "1,Bern,3\n0,Graz,4.5\n1,Cork,6\n"
	bare := strings.NewReplacer("1,B", "B", "0,G", "G", "1,C", "C").Replace(rows)
	ended := func(text string) string { return strings.ReplaceAll(text, "\n", ",\n") }
	for _, train := range []string{rows, ended(rows)} {
		summary, _ := mustLoad(t, write(t, "train.csv", train), Options{})
		for content, pass := range map[string]Pass{
			rows: {}, ended(rows): {}, "\n" + rows: {Unlabelled: true}, "\n" + ended(rows): {Unlabelled: true},
			bare: {Unlabelled: true}, ended(bare): {Unlabelled: true}, "about " + rows: {Unlabelled: true},
		} {
			want, _ := read(t, summary.Schema, write(t, "train.csv", train), pass)
			if got, err := read(t, summary.Schema, write(t, "new.csv", content), pass); len(got) != 3 || !slices.Equal(got, want) {
				t.Errorf("%q after %q: got %v, %v; want %v", content, train, got, err, want)
			}
		}
	}
}

func TestDatesMustBeSpelledAsInTraining(t *testing.T) {
	summary, _ := mustLoad(t, write(t, "train.csv", "won,day\n1,2024-03-01\n0,2024-03-12\n"), Options{})
	if _, err := read(t, summary.Schema, write(t, "test.csv", "won,day\n1,\n0,2025-11-30\n"), Pass{}); err != nil {
		t.Error(err)
	}
	for _, day := range []string{"3/1/2024", "01.03.2024", "1 Mar 2024", "45352", "2024-03-01 00:00:00"} {
		_, err := read(t, summary.Schema, write(t, "test.csv", "won,day\n1,"+day+"\n"), Pass{})
		wantError(t, err, "line 2", day, `training had dates such as "2024-03-01"`)
	}
}

func TestParsingAllocatesNothing(t *testing.T) {
	for _, content := range []string{clicks(300), pairs(300), "won;team;fee\nyes;Gävle;12,5\nno;\"New \"\"York\"\"\";-1,25E+03\nno;;NA\n"} {
		source := write(t, "data", content)
		summary, _ := mustLoad(t, source, Options{})
		var rows [][]byte
		parser, err := summary.Schema.Scan(t.Context(), source, nil, func(row []byte) error {
			rows = append(rows, slices.Clone(row))
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
		if n := testing.AllocsPerRun(3, func() {
			for _, row := range rows {
				_, _ = parser.Parse(row)
			}
		}); n > 0 {
			t.Errorf("%.30q: %v allocations for %d rows", content, n, len(rows))
		}
	}
}
