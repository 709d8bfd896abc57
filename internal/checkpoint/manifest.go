package checkpoint

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/zeebo/xxh3"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/braid-ml/braid/internal/protocol"
)

const (
	// formatName tells braid's manifests from other programs' files of the same name.
	formatName = "braid-checkpoint"
	// formatVersion is the newest that this package reads. It writes the oldest that will do.
	//
	//	1: whole variables with their state and row metadata; blobs; the job's step.
	//	2: an increment, which also lists the earlier saves that it amends.
	//
	// A later version may change everything but the manifest's "format" and "version".
	formatVersion = 2

	maxManifestBytes = 64 << 20
	// maxEarlier bounds the saves that an increment rests on. It is part of the format.
	maxEarlier = 32
)

var (
	// errAltered marks a manifest that is braid's, of a known version, and not as it was written.
	errAltered = errors.New("was altered")
	// errGarbled marks one that is not even JSON.
	errGarbled = errors.New("is damaged, or is not braid's")
)

// manifest describes one checkpoint. Numbers that can pass 2^53 are strings, which every JSON tool keeps.
type manifest struct {
	Format   string `json:"format"`
	Version  int    `json:"version"`
	Checksum string `json:"checksum"`
	Job      string `json:"job"`
	Step     uint64 `json:"step,string"`
	contents
	// Earlier is oldest first. It is all there, so no manifest refers to another.
	Earlier  []contents `json:"earlier,omitempty"`
	Periodic *periodic  `json:"periodic,omitempty"`
}

// contents is what one save wrote.
type contents struct {
	Variables []variableEntry `json:"variables,omitempty"`
	Blobs     []blobEntry     `json:"blobs,omitempty"`
	Files     []fileEntry     `json:"files,omitempty"`
}

// periodic is what the next save of a series needs to know of this one.
type periodic struct {
	Origin string    `json:"origin"`
	Time   time.Time `json:"time"`
	Marks  []byte    `json:"marks,omitempty"`
}

type variableEntry struct {
	Declaration json.RawMessage `json:"declaration"` // a wire.Variable
	Rows        int64           `json:"rows,omitempty"`
	Amends      *amendment      `json:"amends,omitempty"`
}

// amendment says that a save holds only a part of a variable, and the save before it the rest.
type amendment struct {
	// Blocks are those of a dense variable that this save holds, ascending.
	Blocks []int `json:"blocks,omitempty"`
	// Of a table's Partitions, the Replaced ones keep none of their earlier rows.
	Partitions int   `json:"partitions,omitempty"`
	Replaced   []int `json:"replaced,omitempty"`
}

type blobEntry struct {
	Name  string `json:"name"`
	Bytes int64  `json:"bytes"`
	// Kept says that the bytes are those of the save before.
	Kept bool `json:"kept,omitempty"`
}

type fileEntry struct {
	Name     string `json:"name"`
	Bytes    int64  `json:"bytes"`
	Checksum string `json:"checksum"`
}

// saves returns the contents of every save that the checkpoint needs, oldest first.
func (m *manifest) saves() []contents { return append(slices.Clip(m.Earlier), m.contents) }

// files returns every file that the checkpoint needs.
func (m *manifest) files() (files []fileEntry) {
	for _, c := range m.saves() {
		files = append(files, c.Files...)
	}
	return files
}

func formatChecksum(sum uint64) string { return fmt.Sprintf("xxh3:%016x", sum) }

// canonical returns a manifest's values without its checksum, spelled in one way, and their
// checksum. White space, the order of keys and escapes therefore do not count as changes.
func canonical(fields map[string]any) (text []byte, checksum string, err error) {
	delete(fields, "checksum")
	text, err = json.Marshal(fields)
	return text, formatChecksum(xxh3.Hash(text)), err
}

// encode returns the manifest's text, with its checksum filled in.
func (m manifest) encode() ([]byte, error) {
	text, err := json.Marshal(m)
	if err != nil {
		return nil, err
	}
	var fields map[string]any
	if err := json.Unmarshal(text, &fields); err != nil {
		return nil, err
	}
	if _, m.Checksum, err = canonical(fields); err != nil {
		return nil, err
	}
	if text, err = json.MarshalIndent(m, "", "  "); err != nil {
		return nil, err
	}
	if len(text) >= maxManifestBytes {
		return nil, fmt.Errorf("the manifest would pass %d MiB; use fewer variables and blobs, or shorter names", maxManifestBytes>>20)
	}
	return append(text, '\n'), nil
}

// readManifest reads and verifies a manifest. If there is none, the error wraps fs.ErrNotExist.
func readManifest(path string) (*manifest, error) {
	f, err := openRegular(path)
	if err != nil {
		return nil, protocol.Errorf(protocol.ErrCheckpoint, "%w", err)
	}
	defer f.Close()
	m, err := decodeManifest(f)
	if err != nil {
		return nil, protocol.Errorf(protocol.ErrCheckpoint, "%s %w", path, err)
	}
	return m, nil
}

// decodeManifest returns errors that read on from the file's name.
func decodeManifest(r io.Reader) (*manifest, error) {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(encoding.UTF8Validator)), 4*maxManifestBytes))
	var fields map[string]any
	if err == nil {
		err = json.Unmarshal(text, &fields)
	} else if !errors.Is(err, encoding.ErrInvalidUTF8) {
		return nil, fmt.Errorf("cannot be read: %w", err)
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errGarbled, err)
	}
	if fields["format"] != formatName {
		return nil, fmt.Errorf(`is not braid's: it lacks "format": %q`, formatName)
	}
	// The version comes before the checksum, which a later version may compute in another way.
	if version, _ := fields["version"].(float64); version > formatVersion {
		return nil, fmt.Errorf("has format version %v, and this braid reads up to version %d; use a newer braid", version, formatVersion)
	}
	stored := fields["checksum"]
	text, checksum, err := canonical(fields)
	if err != nil || stored != checksum {
		return nil, fmt.Errorf("%w: its values do not match its checksum; %s", errAltered, remedy)
	}
	m := &manifest{Checksum: checksum}
	if err := json.Unmarshal(text, m); err != nil {
		return nil, fmt.Errorf("%w: %w; %s", errAltered, err, remedy)
	}
	if err := m.check(); err != nil {
		return nil, fmt.Errorf("%w: %w; %s", errAltered, err, remedy)
	}
	return m, nil
}

// check refuses what must never reach the file system, or would make reading endless.
func (m *manifest) check() error {
	if m.Version < 1 {
		return fmt.Errorf("there is no format version %d", m.Version)
	}
	if n := len(m.Earlier); n > maxEarlier || n > 0 && m.Version == 1 {
		return fmt.Errorf("format version %d cannot rest on %d earlier saves", m.Version, n)
	}
	listed := map[string]bool{}
	for _, f := range m.files() {
		if !saveFile.MatchString(f.Name) || f.Bytes < 0 || f.Bytes > maxFileBytes || listed[f.Name] {
			return fmt.Errorf("it lists %q of %d bytes, which braid cannot have written", f.Name, f.Bytes)
		}
		listed[f.Name] = true
	}
	return nil
}

const remedy = "copy the checkpoint again, or use another"
