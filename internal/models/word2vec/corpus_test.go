package word2vec

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/braid-ml/braid/internal/models"
	"github.com/braid-ml/braid/internal/protocol"
	_ "github.com/braid-ml/braid/internal/seeded"
)

// split returns the words of text, with "/" for each end of a line.
func split(text []byte) (words []string) {
	newTokenizer().split(text, func(word []byte) {
		if word == nil {
			word = []byte("/")
		}
		words = append(words, string(word))
	})
	return words
}

func writeFiles(t *testing.T, files map[string]string) (dir string) {
	dir = t.TempDir()
	for name, text := range files {
		path := filepath.Join(dir, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestWordsOfAnyScript(t *testing.T) {
	for text, want := range map[string]string{
		"It's HTTP2_go@[z]":    "it s http go z /",
		"a\rb\nc":              "a / b / c /",
		"ΟΔΟΣ οδος Straße МИР": "οδος οδος straße мир /",
		"caf\u00e9 CAFE\u0301": "caf\u00e9 caf\u00e9 /",
		"हिन्दी भाषा":          "हिन्दी भाषा /",
		"İzmir izmir น้ำ مرحبا שָׁלוֹם 한국어": "izmir izmir น้ำ مرحبا שָׁלוֹם 한국어 /",
		"東京、大阪":                      "東京 大阪 /",
		"co\u00adop a\u00a0b\u200bc": "coop a b c /",
		"\u2764\ufe0f ok":            "ok /",
		strings.Repeat("x", 999):     strings.Repeat("x", maxWordBytes) + " /",
	} {
		if got := strings.Join(split([]byte(text)), " "); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

func TestPiecesKeepEveryByteAndWord(t *testing.T) {
	path := filepath.Join(t.TempDir(), "text")
	rapid.Check(t, func(t *rapid.T) {
		pattern := rapid.SliceOfN(rapid.SampledFrom([]string{"a ", "word,", "слово\u00a0", "東京、", "e\u0301 ", "end\n", "end\r"}), 1, 4).Draw(t, "pattern")
		text := []byte(strings.Repeat(strings.Join(pattern, ""), rapid.IntRange(0, pieceBytes/2).Draw(t, "repeats")))
		if err := os.WriteFile(path, text, 0o600); err != nil {
			t.Fatal(err)
		}
		var joined []byte
		var words []string
		for piece, err := range (&corpus{paths: []string{path}}).pieces() {
			if err != nil || len(piece) == 0 || len(piece) > pieceBytes {
				t.Fatalf("a piece of %d bytes, error %v", len(piece), err)
			}
			joined, words = append(joined, piece...), append(words, split(piece)...)
		}
		isEnd := func(word string) bool { return word == "/" }
		if !bytes.Equal(joined, text) || !slices.Equal(slices.DeleteFunc(words, isEnd), slices.DeleteFunc(split(text), isEnd)) {
			t.Fatal("the pieces differ from the text")
		}
	})
}

func TestChunksInAnyOrderHoldEveryEpochOnce(t *testing.T) {
	var lines []string
	for i := range 6000 {
		lines = append(lines, fmt.Sprintf("line %d\n", i))
	}
	dir := writeFiles(t, map[string]string{"a": strings.Join(lines[:10], ""), "b": "", "c": strings.Join(lines[10:], "")})
	text, err := findCorpus(t.Context(), Config{Data: []string{dir}}, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	rapid.Check(t, func(r *rapid.T) {
		run := models.Run{Parts: rapid.IntRange(1, 9).Draw(r, "parts"), Epochs: rapid.SampledFrom([]int{1, 1, 2, 3, 5, 20}).Draw(r, "epochs")}
		b := newBands(text, run)
		defer b.close()
		seen := map[string]int{}
		for _, chunk := range rand.New(rand.NewPCG(rapid.Uint64().Draw(r, "order"), 0)).Perm(b.chunks()) {
			for turn := 0; ; turn++ {
				piece, _, err := b.piece(t.Context(), chunk, turn)
				if err != nil {
					r.Fatal(err)
				} else if piece == nil {
					break
				}
				for line := range strings.Lines(string(piece)) {
					seen[line]++
				}
			}
		}
		for _, line := range lines {
			if seen[line] != run.Epochs {
				r.Fatalf("%q came %d times", line, seen[line])
			}
		}
	})
}

func TestFolderSkipsWhatANamedFileIsRefusedFor(t *testing.T) {
	dir := writeFiles(t, map[string]string{
		"a.txt": "one\n", "sub/b.txt": "two\n", "image.png": "PNG\x00", "late.txt": strings.Repeat("three\n", 9000) + "\xf6",
	})
	link := filepath.Join(t.TempDir(), "link")
	if err := errors.Join(os.Symlink(dir, link), os.Symlink(dir, filepath.Join(dir, "loop"))); err != nil {
		t.Fatal(err)
	}
	var notes bytes.Buffer
	log := slog.New(slog.NewTextHandler(&notes, nil))
	c, err := findCorpus(t.Context(), Config{Data: []string{link}}, log)
	if err != nil {
		t.Fatal(err)
	}
	if want := []string{filepath.Join(link, "a.txt"), filepath.Join(link, "sub/b.txt")}; !slices.Equal(c.paths, want) || c.bytes != 8 {
		t.Errorf("got %v with %d bytes, want %v with 8", c.paths, c.bytes, want)
	}
	for name, cause := range map[string]string{"image.png": "binary", "late.txt": "line 9001 is not UTF-8"} {
		if !strings.Contains(notes.String(), name) {
			t.Errorf("no note names %s:\n%s", name, &notes)
		}
		_, err := findCorpus(t.Context(), Config{Data: []string{filepath.Join(dir, name)}}, log)
		if !errors.Is(err, protocol.ErrInvalid) || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: got %v, want %q", name, err, cause)
		}
	}
}

func TestSavedModelsAreNotText(t *testing.T) {
	dir := writeFiles(t, map[string]string{
		"a.txt": "one\n", "maths/vectors.txt": "two\n", "old/vectors.txt": "three 0.5\n", "old/manifest.json": "{}",
		"old/braid-596b455f67670f7062d0724b-00000.safetensors": "data",
	})
	var skipped []error
	want := []string{filepath.Join(dir, "a.txt"), filepath.Join(dir, "maths/vectors.txt")}
	if got := filesIn(dir, Config{}, &skipped); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestUnspacedTextGetsANote(t *testing.T) {
	for text, want := range map[string]bool{
		"今天的天气很好所以我们一起去公园散步。明天可能会下雨所以我们留在家里看书。\n": true,
		"今天 的 天气 很 好\n": false,
		"തിരുവനന്തപുരം കേരളത്തിന്റെ ഒരു വലിയ നഗരം ആണ്\n": false,
	} {
		var notes bytes.Buffer
		pattern := filepath.Join(writeFiles(t, map[string]string{"a.txt": text}), "*.txt")
		if _, err := findCorpus(t.Context(), Config{Data: []string{pattern}}, slog.New(slog.NewTextHandler(&notes, nil))); err != nil {
			t.Fatal(err)
		}
		if got := strings.Contains(notes.String(), "no spaces"); got != want {
			t.Errorf("%s: got the notes %q", text, &notes)
		}
	}
}

// FuzzWords checks that any text gives words that vectors.txt can hold, wherever a piece ends.
func FuzzWords(f *testing.F) {
	f.Add("It's İzmir, ΟΔΟΣ\r\ncafe\u0301 co\u00adop 東京、x")
	f.Fuzz(func(t *testing.T, text string) {
		for _, word := range split([]byte(text)) {
			if word == "" || len(word) > 4*maxWordBytes || !utf8.ValidString(word) || strings.ContainsFunc(word, unicode.IsSpace) {
				t.Errorf("got the word %q", word)
			}
		}
		if len(text) > 1 && utf8.ValidString(text) {
			if end := cut([]byte(text)); end < 1 || end > len(text) || end > 1 && !utf8.ValidString(text[:end]) {
				t.Errorf("a piece ends after %d of %d bytes", end, len(text))
			}
		}
	})
}
