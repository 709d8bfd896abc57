package membership

// Remove drops a member.
func (v *View) Remove(name string) { v.remove(name) }
