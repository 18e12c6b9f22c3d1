package bindiff

// A section is a region of one program, and what is known of its fields.
type section struct {
	region
	name string
	// known has an entry for each word of a table whose layout is known: 1 + its rule, or 0 if it is no field.
	known []byte
}

// scan calls visit for each place between start and end that may be a field. visit says whether it is one.
func (s *section) scan(data []byte, start, end int, visit func(at int) bool) {
	end = min(end, s.end) - 3
	for at := max(start, s.start); at < end; at++ {
		if at = s.form.next(data, 0, at, end); at < end && visit(at) {
			at += 3
		}
	}
}

// rulesAt returns the rules that a field may follow.
func (s *section) rulesAt(at int) []rule {
	if s.known == nil {
		return s.rules
	}
	k := int(s.known[(at-s.start)/4])
	return s.rules[max(k-1, 0):k]
}

// firstRule returns the first rule that can apply to a field, or nil, and the address that the field then holds.
func (s *section) firstRule(data []byte, at int) (u *rule, address int) {
	rules := s.rulesAt(at)
	for k := range rules {
		if address, ok := s.form.address(&rules[k], data, 0, at); ok {
			return &rules[k], address
		}
	}
	return nil, 0
}
