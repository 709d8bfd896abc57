package quota

// Reach is how much of the limit a table's new rows may take.
type Reach int

const (
	// Most leaves a sixteenth, so that rounds and backups go on in a shard that has begun to refuse rows.
	Most Reach = iota
	// All is for a copy of rows that their primary has accepted.
	All
	// Beyond is for rows that can no longer be refused.
	Beyond
)

// Account is one partition's part of a quota. It is not safe for concurrent use. The zero Account has no limit.
type Account struct {
	Quota *Quota
	// Reach is that of Grow.
	Reach Reach
	held  int64
}

// Take is [Quota.Take].
func (a *Account) Take(n int64) error { return a.take(n, a.Quota.Limit()) }

// Grow is Take for new rows.
func (a *Account) Grow(n int64) error {
	switch a.Reach {
	case Most:
		return a.take(n, a.most())
	case All:
		return a.Take(n)
	}
	a.Adjust(n)
	return nil
}

// Spare takes bytes that may not be needed, and reports whether there was room to spare for them.
func (a *Account) Spare(n int64) bool {
	if !a.Quota.try(n, a.most()) {
		return false
	}
	a.held += n
	return true
}

func (a *Account) most() int64 { return a.Quota.Limit() - a.Quota.Limit()/16 }

func (a *Account) take(n, ceiling int64) error {
	err := a.Quota.take(n, ceiling)
	if err == nil {
		a.held += n
	}
	return err
}

// Adjust counts n more bytes whatever the limit, or fewer if n is negative.
func (a *Account) Adjust(n int64) {
	a.Quota.Give(-n)
	a.held += n
}

// Close gives everything back.
func (a *Account) Close() { a.Adjust(-a.held) }
