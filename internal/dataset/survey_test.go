package dataset

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

const clean = "won,team,fee\n1,Gävle,1250.5\n0,Bern,3\n0,Gävle,\n1,,0.25\n"

func TestSameExamples(t *testing.T) {
	_, want := mustLoad(t, write(t, "clean.csv", clean), Options{})
	digest := mustInspect(t, write(t, "clean.csv", clean), Options{}).Digest
	with := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	for name, content := range map[string]string{
		"CR":                  with("\n", "\r"),
		"pipes":               with(",", "|"),
		"no last line end":    strings.TrimSpace(clean),
		"trailing separators": with("\n", ",\n"),
		"on the rows only":    with("5\n", "5,\n", "3\n", "3,\n"),
		"sep line":            "sep=;\n" + with(",", ";"),
		"export details":      "Exported,2024-05-01\nBy,Kim\n\n" + clean,
		"padded title":        "Season 4,,\n,,\n" + clean,
		"comments":            "# a note\n" + with("0,Bern", "# another\n0,Bern"),
		"joined files":        with("0,Bern", "\ufeffwon,team,fee\n0,Bern"),
		"decomposed accent":   strings.Replace(clean, "ä", "a\u0308", 1),
		"letter case":         strings.Replace(with("Bern", "Ｂern."), "Gävle", "GÄVLE", 1),
		"grouped digits":      with("1250.5", `"$1,250.50"`, ",3", ",\u00a0３"),
		"European numbers":    with(",", ";", "1250.5", "1.250,5 €", "0.25", "0,25"),
		"spelled gaps":        with(",\n", ",#DIV/0!\n", ",,", ",NULL,"),
		"label words":         with("\n1,", "\nYes,", "\n0,B", "\nno,B", "\n0,G", "\nNO.,G"),
		"R's write.table":     "\"won\" \"team\" \"fee\"\n\"1\" 1 \"Gävle\" 1250.5\n\"2\" 0 \"Bern\" 3\n\"3\" 0 \"Gävle\" NA\n\"4\" 1 NA 0.25\n",
		"with tabs":           "won\tteam\tfee\n1\t1\tGävle\t1250.5\n2\t0\tBern\t3\n5\t0\tGävle\tNA\n7\t1\tNA\t0.25\n",
		"NumPy's header":      "# won team fee\n1 Gävle 1.2505e+03\n0 Bern 3.0e+00\n0 Gävle nan\n1 nan 2.5e-01\n",
		"pandas, twice":       ",Unnamed: 0,won,team,fee\n0,0,1,Gävle,1250.5\n1,1,0,Bern,3\n2,2,0,Gävle,\n3,3,1,,0.25\n",
		"R's row names":       "\"\",won,team,fee\n\"1\",1,Gävle,1250.5\n\"2\",0,Bern,3\n\"3\",0,Gävle,NA\n\"4\",1,NA,0.25\n",
	} {
		for _, label := range []string{"", "WON"} {
			if _, got, err := load(t, write(t, "data.txt", content), Options{Label: label}); !slices.Equal(got, want) {
				t.Errorf("%s, label %q: got %v, %v; want %v", name, label, got, err, want)
			} else if got := mustInspect(t, write(t, "data.txt", content), Options{Label: label}).Digest; got != digest {
				t.Errorf("%s, label %q: got the digest %s, want %s", name, label, got, digest)
			}
		}
	}
}

func TestHeaderOrData(t *testing.T) {
	for _, c := range []struct {
		content, kinds string
		options        Options
		examples       int64
	}{
		{"y,a\nyes,p\nno,q\n", "lc", Options{}, 2},
		{"y,a\ny,1\nn,2\n", "ln", Options{}, 2},
		{"y,2019,2020\n1,5,6\n0,7,8\n", "lnn", Options{}, 2},
		{"1,p\n0,q\n", "lc", Options{}, 2},
		{"1,,,\n0,q,r,4\n", "lccn", Options{}, 2},
		{"true,p\nfalse,q\nfalse,q\n", "lc", Options{}, 3},
		{"spam,p\nham,q\nham,r\n", "lc", Options{Positive: "spam"}, 3},
		{"junk\n5,p,cat\n6,q,dog\n7,q,cat\n", "ncl", Options{Label: "3", Positive: "dog"}, 3},
		{"1\t12:30\t5\n0\t13:45\t6\n", "lcn", Options{}, 2},
		{"1;12,5\n0;3,5\n", "ln", Options{}, 2},
		{"1,0;12,5\n0,0;3,5\n", "ln", Options{}, 2},
		{"1,0|12,5\n0,0|3,5\n", "ln", Options{}, 2},
		{"1,a;b,5\n0,c;d,6\n", "lcn", Options{}, 2},
		{"1\ta,b,c\n0\td,e,f\n", "lc", Options{}, 2},
		{"1\t\"Best\" buys\t5\" disk\n0\tb\tc\n", "lcc", Options{}, 2},
		{"1,\"a\n0,b\"\n0,c\n", "lc", Options{}, 2},
		{"1,7,8,\n0,9,10,\n", "lcni", Options{Categorical: []string{"2"}}, 2},
		{"won,a,b\n1,7,8\n0,9,10\n", "lcc", Options{Categorical: []string{"all"}}, 2},
		{"0,1,2\n1,0.5,3\n0,1.5,4\n", "lnn", Options{}, 2},
		{"0,1,2\n1,5,3\n0,1,4\n", "lnn", Options{}, 3},
		{"0,1,2,3,4\n1,5,3,2,2\n0,1,4,2,2\n", "lnnnn", Options{Label: "0"}, 2},
		{",0,1\n0,1,0.5\n1,0,1.5\n", "iln", Options{}, 2},
		{"0,1,2\n0.5,3,1\n1.5,4,0\n", "nnl", Options{Label: "2"}, 2},
		{"0,1,2\n0.5,3,1\n1.5,4,0\n", "nnl", Options{Label: "3"}, 2},
		{"0,1,2,won\n5,6,7,1\n7,8,9,0\n", "nnnl", Options{Label: "won"}, 2},
		{"2019,2020,2021\n5,6,1\n7,8,0\n", "nnl", Options{Label: "2021"}, 2},
		{"y,a\ny,p\nn,q\n", "lc", Options{Label: "y"}, 2},
		{"0,1,2\n1,0.5,3\n0,1.5,4\n" + strings.Repeat("1,0.5,3\n", headLines) + "0,1,2\n", "lnn", Options{}, headLines + 3},
		{"#,won,_\n1,1,p\n2,0,q\n", "nlc", Options{Label: "won"}, 2},
		{"1.0 0.5 2\n0.0 1.5 3\n", "lnn", Options{}, 2},
		{"1 4 5:2\n0 6\n", "", Options{}, 2},
		{"1\t4:1\t5:2\n0\t6:1\t7:1\n", "", Options{}, 2},
	} {
		summary, _, err := load(t, write(t, "data", c.content), c.options)
		if err != nil {
			t.Errorf("%q: %v", c.content, err)
		} else if summary.Examples != c.examples || kinds(summary.Schema) != c.kinds {
			t.Errorf("%q: got %d examples and columns %q, want %d and %q", c.content, summary.Examples, kinds(summary.Schema), c.examples, c.kinds)
		}
	}
}

// table has a header and so many rows, with alternating labels.
func table(header string, rows int, rest func(i int) string) string {
	lines := []string{header}
	for i := range rows {
		lines = append(lines, fmt.Sprint(i%2, ",", rest(i)))
	}
	return strings.Join(lines, "\n") + "\n"
}

func TestRefusals(t *testing.T) {
	numbers := table("won,the fee", 5000, func(i int) string { return fmt.Sprint(i) })
	for _, c := range []struct {
		content string
		options Options
		want    string
	}{
		{"", Options{}, "data has no examples"},
		{clean, Options{Label: "lost"}, `no column "lost": line 1 holds "won", "team", "fee"`},
		{clean, Options{Categorical: []string{"club"}}, `no column "club"`},
		{clean, Options{Categorical: []string{"won"}}, "is the label"},
		{"5,1\n6,0\n7,1\n8,0\n", Options{Label: "0"}, `no column "0": line 1 holds "5", "1"; give --label one of these, or a position from 1 to 2`},
		{"a,kind\np,ham\nq,spam\nr,ham\ns,spam\n", Options{Label: "spam"}, `no column "spam"`},
		{table("won,fee", 90, func(i int) string { return fmt.Sprint(1000 + i) }) + "1,1O05\n", Options{}, `line 92: "1O05" is not a number`},
		{clean, Options{Positive: "2"}, `no example has the label "2"`},
		{clean + ",Bern,4\n", Options{}, "line 6 has no label"},
		{clean + "-1,Bern,4\n", Options{}, "line 6 brings a third label"},
		{clean + "1,Bern\n", Options{}, "line 6 has 2 fields"},
		{clean + "1,\"Bern,4\n0,Bern,5\n", Options{}, "line 6 opens a quote"},
		{"1,a\n0,b,2\n1,c,3\n0,d,4\n", Options{}, "line 1 has 2 fields, and the other rows have 3"},
		{"won,a\n1,7,p\n0,8,q\n0,9,q\n", Options{}, "line 2 has 3 fields, and the header has 2"},
		{"won,a,A\n1,2,3\n", Options{}, "columns 2 and 3 are both called"},
		{"won,a\n1,p\n2,q\n", Options{}, "--positive"},
		{"won,a\n1,p\n1,q\n", Options{}, `every example has the label "1"`},
		{"won,a\n1,\n0,\n", Options{}, "nothing to learn"},
		{"won;fee\n1;1.250\n0;3\n", Options{}, `line 2: the mark in "1.250", in column "fee"`},
		{numbers + "1,about 4\n", Options{}, `line 5002: "about 4" is not a number, but most of column "the fee" is; correct or empty the cell, or add --categorical 'the fee'`},
		{"won\tfee\n1\t55\n0\t1.689\n", Options{}, `line 3: the mark in "1.689"`},
		{`{"won": 1, "fee": 2}` + "\n", Options{}, "data is JSON"},
		{"1" + strings.Repeat(" 1:1", MaxFeatures+1), Options{}, "line 1 has more than the limit of 1048576 features"},
		{clean + "1,\"" + strings.Repeat(strings.Repeat("x", 1<<20)+"\n", 17) + "\",2\n", Options{}, "line 6 opens a quote that is still open after the limit of 16 MiB"},
		{"won?,5,5\n1,2,3\n0,4,5\n", Options{}, `line 1 is neither a header, as it has "5" twice, nor an example`},
		{"1 2 3\n0 4 5\n", Options{}, "name it *.svm"},
		{"1\x00,\x00a\x00\n\x00", Options{}, "--encoding utf-16le"},
		{"1 1:1\n0 18446744073709551616:1\n", Options{}, `line 2: "18446744073709551616:1"`},
		{"1 1:1\n0 2:nan\n", Options{}, `line 2: "2:nan"`},
		{"1 1:1\n0 2:1e999\n", Options{}, `line 2: "2:1e999"`},
		{"1 1:1\n2:1\n", Options{}, "line 2 has no label"},
		{"1 1:1\n0 2:1\n", Options{Label: "won"}, "LIBSVM, which has no columns"},
		{clean + strings.Repeat("x", MaxLine+5), Options{}, "line 6 is longer than the limit of 16 MiB"},
		{strings.Repeat(strings.Repeat("1,", MaxColumns)+"1\n", 2), Options{}, "limit of 65536 columns"},
	} {
		_, _, err := load(t, write(t, "data", c.content), c.options)
		wantError(t, err, c.want)
	}
}

func TestHints(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	for _, c := range []struct{ content, kinds, want string }{
		{table("won,userId,Ad_ID,paid", 50, func(i int) string { return fmt.Sprint(i, ",", i%7, ",", i) }), "lnnn", "--categorical userId,Ad_ID (or"},
		{table("won,area", 50, func(i int) string { return fmt.Sprintf("%05d", i) }), "ln", "--categorical area"},
		// Column a tells the label by its parity, and b by its size.
		{table("won,a,b", 5000, func(i int) string { return fmt.Sprint(2*r.IntN(200)+i%2, ",", r.IntN(200)+100*(i%2)) }), "lnn", "--categorical a (or"},
		{table("won,who", 50, func(i int) string { return fmt.Sprint(int64(1e18) + int64(i)) }), "ln", "--categorical who"},
		{table("won,at", 50, func(i int) string { return fmt.Sprintf("2024-05-01 10:%02d:00", i) }), "lc", `column "at" holds dates or times`},
		{table("won,fee", 90, func(i int) string { return []string{"n.a.", fmt.Sprint("1.", 10+i)}[min(i%3, 1)] }), "lc", `line 2: "n.a." is not a number`},
		{table("won,doors", 100, func(i int) string { return []string{"2", "3", "4", "5+"}[i%4] }), "lc", `line 5: "5+" is not a number`},
		{table("won,load", 100, func(i int) string { return fmt.Sprint(i, " kg") }), "lc", "numbers with units"},
	} {
		summary, _ := mustLoad(t, write(t, "data.csv", c.content), Options{})
		if len(summary.Hints) != 1 || !strings.Contains(summary.Hints[0], c.want) || kinds(summary.Schema) != c.kinds {
			t.Errorf("got hints %q and columns %q, want %q and %q", summary.Hints, kinds(summary.Schema), c.want, c.kinds)
		}
	}
}

func TestSampleSpansSortedFile(t *testing.T) {
	const rows = 3 * sampleExamples
	summary, _ := mustLoad(t, write(t, "data.csv", table("won,at", rows, func(i int) string { return fmt.Sprint(i, ".5") })), Options{})
	var mean float64
	for _, e := range summary.Sample {
		mean += e.Numbers[0].Value / rows / float64(len(summary.Sample))
	}
	if n := len(summary.Sample); n > sampleExamples || n < sampleExamples/3 || mean < 0.49 || mean > 0.51 {
		t.Errorf("the sample has %d examples, on average %.3f of the way through the file", n, mean)
	}
}
