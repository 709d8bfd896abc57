package dataset

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestDigestTellsContentApart(t *testing.T) {
	with := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	seen := map[string]string{}
	for name, c := range map[string]struct {
		content string
		options Options
	}{
		"clean":             {clean, Options{}},
		"a number":          {with("0.25", "0.26"), Options{}},
		"zero for a gap":    {with("Gävle,\n", "Gävle,0\n"), Options{}},
		"a category":        {with("Bern", "Bonn"), Options{}},
		"a label":           {with("0,Bern", "1,Bern"), Options{}},
		"the other class":   {clean, Options{Positive: "0"}},
		"numbers as ids":    {clean, Options{Categorical: []string{"fee"}}},
		"a name":            {with("fee", "tax"), Options{}},
		"cells swapped":     {with("Bern,3", "Bern,", "Gävle,\n", "Gävle,3\n"), Options{}},
		"a row twice":       {clean + "1,,0.25\n", Options{}},
		"pairs":             {"1 1:1 2:1\n0 3:1\n", Options{}},
		"a pair moved down": {"1 1:1\n0 2:1 3:1\n", Options{}},
		"a value":           {"1 1:1 2:2\n0 3:1\n", Options{}},
		"an id":             {"1 1:1 2:1\n0 4:1\n", Options{}},
	} {
		digest := mustInspect(t, write(t, "data", c.content), c.options).Digest
		if other, taken := seen[digest]; taken {
			t.Errorf("%s and %s have one digest", name, other)
		}
		seen[digest] = name
	}
	parts := write(t, "a.csv", "fee,won,team\n1250.5,1,Gävle\n3,0,Bern\n")
	parts.Paths = append(parts.Paths, write(t, "b.tsv", "team\tfee\twon\nGävle\t\t0\n\t0.25\t1\n").Paths...)
	if got := seen[mustInspect(t, parts, Options{Label: "won"}).Digest]; got != "clean" {
		t.Errorf("two files with columns in other orders have the digest of %q", got)
	}
}

func TestDescription(t *testing.T) {
	t.Chdir(folder(t, map[string]string{
		"a.csv": "Season 4\n\nwon;team;fee\nyes;Bern;-2,5\nno;NA;inf\nno;Graz;\nno;Graz;7\n",
		"b.svm": "1 9:0 5:1\n1 18446744073709551615:2\n",
	}))
	for path, want := range map[string]string{
		"a.csv": `{"files":[{"path":"a.csv","format":"csv","separator":";","header":true,"first_line":4,"examples":4}],"examples":4,"positives":1,"positive":"yes","negative":"no","digest":"",` +
			`"columns":[{"name":"won","kind":"label","missing":0,"first":"yes"},{"name":"team","kind":"category","missing":1,"first":"Bern"},{"name":"fee","kind":"number","missing":1,"first":"-2,5","min":-2.5,"max":7}]}`,
		"b.svm": `{"files":[{"path":"b.svm","format":"libsvm","header":false,"examples":2}],"examples":2,"positives":2,"positive":"1","negative":"","digest":"",` +
			`"pairs":{"count":2,"min_id":"5","max_id":"18446744073709551615"},"hints":["b.svm: every example has the label \"1\"; training needs examples of two labels"]}`,
	} {
		d := mustInspect(t, Source{Paths: []string{path}}, Options{})
		d.Digest = ""
		if got, err := json.Marshal(d); string(got) != want {
			t.Errorf("got  %s, %v\nwant %s", got, err, want)
		}
	}
}
