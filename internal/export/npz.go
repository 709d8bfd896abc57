package export

import (
	"archive/zip"
	"encoding/binary"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"strings"
	"time"
)

var npzFormat = format{
	write: writeNPZ,
	// NumPy finds a member by its name with or without the suffix.
	keys: func(name string) []string { return []string{name, name + ".npy"} },
	// A member's name is a path to whoever unzips the file, and Python ends it at a NUL.
	spell: func(name string) string {
		if fs.ValidPath(name+".npy") && !strings.ContainsAny(name, "\\\x00") {
			return name
		}
		return url.PathEscape(name)
	},
}

var descrs = map[Type]string{Float32: "<f4", Uint64: "<u8"}

// zipEpoch dates every member, so that one checkpoint always gives the same bytes.
var zipEpoch = time.Date(1980, time.January, 1, 0, 0, 0, 0, time.UTC)

// writeNPZ writes what numpy.savez does: an uncompressed zip of .npy files.
func writeNPZ(w io.Writer, tensors []Tensor, _ map[string]string) error {
	archive := zip.NewWriter(w)
	for _, t := range tensors {
		data, err := t.load()
		if err != nil {
			return err
		}
		member, err := archive.CreateHeader(&zip.FileHeader{Name: t.Name + ".npy", Method: zip.Store, Modified: zipEpoch})
		if err != nil {
			return fmt.Errorf("variable %q: %w", t.Variable, err)
		}
		for _, part := range [][]byte{npyHeader(t), data} {
			if _, err := member.Write(part); err != nil {
				return err
			}
		}
	}
	return archive.Close()
}

// npyHeader is written here because npyio v0.14 writes float32 matrices at 5 MB/s, gives an
// empty one the wrong type and shape, and cuts short an array of three dimensions.
func npyHeader(t Tensor) []byte {
	const magic = "\x93NUMPY\x02\x00"
	shape := ""
	for _, size := range t.Shape {
		shape += fmt.Sprintf("%d,", size)
	}
	text := fmt.Sprintf("{'descr': '%s', 'fortran_order': False, 'shape': (%s), }", descrs[t.Type], shape)
	text += strings.Repeat(" ", 63-(len(magic)+4+len(text))%64) + "\n" // the data starts at a multiple of 64
	return append(binary.LittleEndian.AppendUint32([]byte(magic), uint32(len(text))), text...)
}
