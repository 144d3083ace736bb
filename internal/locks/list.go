package locks

// Entry is a lock that an owner holds or waits for.
type Entry struct {
	Claim
	Owner *Owner
	// Blockers is those for whom it waits, and nil if it is granted.
	Blockers []*Owner
}

// Entries returns all holds and waits, as of one moment.
func (t *Table) Entries() (entries []Entry) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for key, l := range t.locks {
		for owner, held := range l.holders {
			if held.shared > 0 {
				entries = append(entries, Entry{Claim: Claim{Key: key}, Owner: owner})
			}
			if held.exclusive > 0 {
				entries = append(entries, Entry{Claim: Claim{Key: key, Exclusive: true}, Owner: owner})
			}
		}
		for _, r := range l.queue {
			entries = append(entries, Entry{r.Claim, r.owner, l.blockers(r)})
		}
	}
	return entries
}
