// Package timeline records where a process's time goes, and writes the records of all ranks as one trace
// that Perfetto and Chrome open.
//
// A span is a named stretch of time on a track. Code that belongs to a recording calls its Recorder. Code that
// knows of none asks On, and calls Span, which reaches every recorder in the process.
package timeline
