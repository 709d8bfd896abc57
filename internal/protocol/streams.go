package protocol

// Streams is one partition's record of what it has applied, which makes every
// write act exactly once. A stream has at most one payload unanswered, so only
// its last verdict can be asked for again.
type Streams struct {
	sessions map[uint64]map[uint32]verdict
}

type verdict struct {
	sequence uint64
	shares   []float32
	refusal  error
}

// Allow sets the sessions that may write, and forgets the streams of all others.
func (s *Streams) Allow(sessions []uint64) {
	next := make(map[uint64]map[uint32]verdict, len(sessions))
	for _, id := range sessions {
		next[id] = s.sessions[id]
	}
	s.sessions = next
}

// Once runs apply if sequence is the stream's next number, and returns its verdict.
// For a repeat it returns the stored verdict, so a lost refusal never becomes a success.
func (s *Streams) Once(session uint64, stream uint32, sequence uint64, apply func() error) error {
	_, err := s.Combine(session, stream, sequence, func() ([]float32, error) { return nil, apply() })
	return err
}

// Check returns an error unless the session may write.
func (s *Streams) Check(session uint64) error {
	if _, open := s.sessions[session]; !open {
		return Errorf(ErrFenced, "the session has ended")
	}
	return nil
}

// Combine is Once for a payload whose verdict also says what shares of it were applied.
func (s *Streams) Combine(session uint64, stream uint32, sequence uint64, apply func() ([]float32, error)) ([]float32, error) {
	streams, open := s.sessions[session]
	if !open {
		return nil, s.Check(session)
	}
	last := streams[stream]
	if sequence == last.sequence && sequence > 0 {
		return last.shares, last.refusal
	}
	if sequence != last.sequence+1 {
		return nil, Errorf(ErrInternal, "payload %d of stream %d came after payload %d", sequence, stream, last.sequence)
	}
	if streams == nil {
		streams = map[uint32]verdict{}
		s.sessions[session] = streams
	}
	shares, refusal := apply()
	streams[stream] = verdict{sequence, shares, refusal}
	return shares, refusal
}
