package rowstore

// Fill returns the rows that take up room, expired ones included, and how many there is room for. It looks at none.
func (s *Store) Fill() (rows, room int) { return s.used, s.rows.limit }
