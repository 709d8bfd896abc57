// Package autosave decides when a shard or a trainer saves a periodic checkpoint. Package session
// streams it, and package checkpoint owns its files.
package autosave
