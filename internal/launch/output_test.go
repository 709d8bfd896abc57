package launch

import (
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestLinesGetTheirPrefix(t *testing.T) {
	long := strings.Repeat("x", maxLine)
	for name, c := range map[string]struct {
		writes         []string // each after its source's digit; a digit alone reveals
		file, terminal string   // the same, if the second is empty
	}{
		"whole lines":         {writes: []string{"0a\n\nb\n", "1c\n"}, file: "0:a\n0:\n0:b\n1:c\n"},
		"lines in pieces":     {writes: []string{"0a", "1b", "0c\nd", "1e\n"}, file: "0:ac\n1:be\n0:d\n"},
		"any bytes":           {writes: []string{"0\xff\x00\xc3", "0\xa9\n"}, file: "0:\xff\x00é\n"},
		"a bar":               {[]string{"0\r1%", "0\r2%\r", "0\nend\n"}, "0:1%\n0:2%\n0:end\n", "0:1%\r0:2%\r\n0:end\n"},
		"a line within a bar": {[]string{"0\r1%\r", "1log\n", "02%\r"}, "0:1%\n1:log\n0:2%\n", "0:1%\r\n1:log\n0:2%\r\n"},
		"a prompt":            {writes: []string{"0name? ", "0", "0hello\n"}, file: "0:name? hello\n"},
		"a prompt cut short":  {writes: []string{"0a", "0", "1b\n", "0c\n"}, file: "0:a\n1:b\n0:c\n"},
		"a long line":         {writes: []string{"0" + long[1:], "1b\n", "0\n"}, file: "1:b\n0:" + long[1:] + "\n"},
		"a longer line":       {writes: []string{"0" + long, "0" + long, "0\n"}, file: "0:" + long + long + "\n"},
		"one that is cut":     {writes: []string{"0" + long, "1b\n", "0c\n"}, file: "0:" + long + "\n1:b\n0:c\n"},
	} {
		for _, terminal := range []bool{false, true} {
			var got strings.Builder
			to := &sink{to: &got, terminal: terminal}
			sources := []*source{{sink: to, prefix: "0:"}, {sink: to, prefix: "1:"}}
			for _, write := range c.writes {
				if s := sources[write[0]-'0']; len(write) == 1 {
					s.reveal()
				} else {
					s.take([]byte(write[1:]))
				}
			}
			sources[0].close()
			sources[1].close()
			want := c.file
			if terminal && c.terminal != "" {
				want = c.terminal
			}
			if got.String() != want {
				t.Errorf("%s, with terminal = %v: got %.80q, want %.80q", name, terminal, got.String(), want)
			}
		}
	}
}

func TestRelayEndsThoughAStrayHoldsThePipe(t *testing.T) {
	for _, chatty := range []bool{false, true} {
		read, write, err := os.Pipe()
		if err != nil {
			t.Fatal(err)
		}
		defer write.Close()
		var got strings.Builder
		var o output
		drain := o.relay(&sink{to: &got}, "0:", read)
		fmt.Fprint(write, "last\nwords")
		drain()
		for err == nil && chatty { // until the relay closes its end
			_, err = io.WriteString(write, strings.Repeat("more\n", 1000))
		}
		if o.relays.Wait(); !strings.HasPrefix(got.String(), "0:last\n0:words") {
			t.Errorf("got %.80q", got.String())
		}
	}
}
