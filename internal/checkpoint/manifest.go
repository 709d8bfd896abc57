package checkpoint

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"

	"github.com/zeebo/xxh3"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/braid-ml/braid/internal/protocol"
)

const (
	// formatName tells braid's manifests from other programs' files of the same name.
	formatName = "braid-checkpoint"
	// formatVersion is what this package writes, and the newest that it reads.
	//
	//	1: whole variables with their state and row metadata; blobs; the job's step.
	//
	// A later version may change everything but the manifest's "format" and "version".
	formatVersion = 1

	maxManifestBytes = 64 << 20
)

// errAltered marks a manifest that is braid's, of a known version, and not as it was written.
var errAltered = errors.New("was altered")

// manifest is manifest.json. Numbers that can pass 2^53 are strings, which every JSON tool keeps.
type manifest struct {
	Format    string          `json:"format"`
	Version   int             `json:"version"`
	Checksum  string          `json:"checksum"`
	Job       string          `json:"job"`
	Step      uint64          `json:"step,string"`
	Variables []variableEntry `json:"variables,omitempty"`
	Blobs     []blobEntry     `json:"blobs,omitempty"`
	Files     []fileEntry     `json:"files,omitempty"`
}

type variableEntry struct {
	Declaration json.RawMessage `json:"declaration"` // a wire.Variable
	Rows        int64           `json:"rows,omitempty"`
}

type blobEntry struct {
	Name  string `json:"name"`
	Bytes int64  `json:"bytes"`
}

type fileEntry struct {
	Name     string `json:"name"`
	Bytes    int64  `json:"bytes"`
	Checksum string `json:"checksum"`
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

// readManifest reads and verifies dir's manifest. If there is none, the error wraps fs.ErrNotExist.
func readManifest(dir string) (*manifest, error) {
	path := filepath.Join(dir, manifestName)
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
	}
	if err != nil {
		return nil, fmt.Errorf("is damaged, or is not braid's: %w", err)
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
	if m.Version != formatVersion {
		return nil, fmt.Errorf("%w: there is no format version %d; %s", errAltered, m.Version, remedy)
	}
	return m, nil
}

const remedy = "copy the checkpoint again, or use another"
