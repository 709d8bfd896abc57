package meet

import "regexp"

// flagged finds the remedies of packages that shards use too, which read "--flag (Config.Field)".
var flagged = regexp.MustCompile(`(?:BRAID_SECRET or )?--[a-z-]+(?:(?:,| and) --[a-z-]+)* \(((?:Config|Certificates)\.\w+)\)`)

var variableOf = map[string]string{"Config.Bind": "BRAID_BIND", "Config.Secret": "BRAID_SECRET", "Config.Insecure": "BRAID_INSECURE=1"}

// withoutFlags words an error for a rank, which is a user's program and has none of braid's flags.
func withoutFlags(err error) error {
	if err == nil {
		return nil
	}
	return reworded{err}
}

type reworded struct{ cause error }

func (r reworded) Unwrap() error { return r.cause }

func (r reworded) Error() string {
	return flagged.ReplaceAllStringFunc(r.cause.Error(), func(remedy string) string {
		field := flagged.FindStringSubmatch(remedy)[1]
		if variable, ok := variableOf[field]; ok {
			return variable + " (" + field + ")"
		}
		return field
	})
}
