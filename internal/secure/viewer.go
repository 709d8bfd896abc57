package secure

import (
	"crypto/sha256"
	"crypto/subtle"
)

// Viewer returns a password that follows from the secret and opens only the dashboard, or "" if there is no secret.
func (k *Keys) Viewer() string {
	if k == nil {
		return ""
	}
	return k.viewer
}

// Admits reports whether a password is the secret, or the Viewer's.
func (k *Keys) Admits(password string) bool {
	password, err := cleanSecret("the password", password)
	if err != nil || k.Viewer() == "" {
		return false
	}
	given, viewer := sha256.Sum256([]byte(password)), sha256.Sum256([]byte(k.viewer))
	return subtle.ConstantTimeCompare(given[:], k.digest[:])|subtle.ConstantTimeCompare(given[:], viewer[:]) == 1
}
