// Package checkpoint owns the files of a saved job: a folder of safetensors files, and a
// manifest.json that names them. It knows nothing of the network.
//
// Data files get names that no other save uses, and never change. A save takes effect in one
// step, when its manifest is renamed into place, so a folder always holds a whole checkpoint
// or none. A Series keeps several manifests in one folder, and these may share data files.
// docs/checkpoints.md describes the format.
package checkpoint
