package braid_test

import (
	"go/scanner"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// captures returns the first group of each match.
func captures(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

func pages(t *testing.T) []string {
	t.Helper()
	paths, _ := filepath.Glob("docs/*.md")
	if len(paths) == 0 {
		t.Fatal("docs/ has no pages")
	}
	return paths
}

// prose returns a page without its fenced blocks, whose comments look like headings.
func prose(t *testing.T, page string) string {
	t.Helper()
	return regexp.MustCompile("(?ms)^```.*?^```").ReplaceAllString(read(t, page), "")
}

func links(text string) []string { return captures(`\]\(([^)\s]+)\)`, text) }

// anchors names a page's headings as GitHub does.
func anchors(t *testing.T, page string) (names []string) {
	t.Helper()
	punctuation := regexp.MustCompile(`[^\pL\pN _-]`)
	for _, heading := range captures(`(?m)^#+ (.*)$`, prose(t, page)) {
		names = append(names, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(heading), ""), " ", "-"))
	}
	return names
}

func TestLinksResolve(t *testing.T) {
	for _, page := range append(pages(t), "README.md") {
		for _, link := range links(prose(t, page)) {
			if strings.Contains(link, "://") {
				continue
			}
			target := page
			file, anchor, _ := strings.Cut(link, "#")
			if file != "" {
				target = filepath.Join(filepath.Dir(page), file)
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s links to %s: %v", page, link, err)
			} else if anchor != "" && !slices.Contains(anchors(t, target), anchor) {
				t.Errorf("%s links to %s, and there is no such heading", page, link)
			}
		}
	}
}

func TestREADMEListsEveryPage(t *testing.T) {
	_, table, _ := strings.Cut(read(t, "README.md"), "\n## Manual\n")
	for _, page := range pages(t) {
		if !slices.Contains(links(table), page) {
			t.Errorf("the README's table lacks %s", page)
		}
	}
}

// messages returns the product's strings: Go's literals, and what is quoted in Python and C.
func messages(t *testing.T) (found []string) {
	t.Helper()
	err := filepath.WalkDir(".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (slices.Contains([]string{"bench", "examples", "tests", "testdata"}, entry.Name()) || path != "." && entry.Name()[0] == '.'):
			return fs.SkipDir
		case strings.HasSuffix(path, ".py") || strings.HasSuffix(path, ".c"):
			found = append(found, captures(`(["'].*["'])`, read(t, path))...)
		case strings.HasSuffix(path, ".go") && !strings.HasSuffix(path, "_test.go"):
			source := []byte(read(t, path))
			var s scanner.Scanner
			s.Init(token.NewFileSet().AddFile(path, -1, len(source)), source, nil, 0)
			for _, kind, literal := s.Scan(); kind != token.EOF; _, kind, literal = s.Scan() {
				if text, err := strconv.Unquote(literal); kind == token.STRING && err == nil {
					found = append(found, text)
				}
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return found
}

func TestTroubleshootingQuotesTheCode(t *testing.T) {
	firstCells := captures("(?m)^\\| (`.*?) \\| ", read(t, "docs/troubleshooting.md"))
	quotes := captures("`(.*?)`", strings.Join(firstCells, "\n"))
	if len(quotes) == 0 {
		t.Fatal("docs/troubleshooting.md quotes no message")
	}
	source := strings.Join(messages(t), "\n")
	for _, quote := range quotes {
		if !regexp.MustCompile(strings.ReplaceAll(regexp.QuoteMeta(quote), "…", ".+")).MatchString(source) {
			t.Errorf("docs/troubleshooting.md quotes a message that the code does not have: %s", quote)
		}
	}
}
