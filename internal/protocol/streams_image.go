package protocol

import (
	"maps"
	"slices"

	"github.com/braid-ml/braid/internal/wire"
)

// Image returns the verdicts in order. Their shares are not copied.
func (s *Streams) Image() (image []*wire.Image_Verdict) {
	for _, session := range slices.Sorted(maps.Keys(s.sessions)) {
		streams := s.sessions[session]
		for _, stream := range slices.Sorted(maps.Keys(streams)) {
			v := streams[stream]
			image = append(image, &wire.Image_Verdict{
				Session: session, Stream: stream, Sequence: v.sequence, Shares: v.shares, Refusal: Failure(v.refusal),
			})
		}
	}
	return image
}

// Load undoes Image, once the same sessions are allowed.
func (s *Streams) Load(image []*wire.Image_Verdict) error {
	for _, v := range image {
		if s.Check(v.Session) != nil {
			return Errorf(ErrInvalid, "session %x has a verdict, but may not write", v.Session)
		}
		if s.sessions[v.Session] == nil {
			s.sessions[v.Session] = map[uint32]verdict{}
		}
		s.sessions[v.Session][v.Stream] = verdict{v.Sequence, v.Shares, Cause(v.Refusal)}
	}
	return nil
}

// CountsImage returns a number for each session, in order.
func CountsImage(bySession map[uint64]uint64) (image []*wire.Image_Count) {
	for _, session := range slices.Sorted(maps.Keys(bySession)) {
		image = append(image, &wire.Image_Count{Session: session, Count: bySession[session]})
	}
	return image
}

// LoadCounts undoes CountsImage.
func LoadCounts(image []*wire.Image_Count) map[uint64]uint64 {
	bySession := make(map[uint64]uint64, len(image))
	for _, c := range image {
		bySession[c.Session] = c.Count
	}
	return bySession
}
