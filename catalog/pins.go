package catalog

import "sync"

// Pin keeps on disk every file, of one table or of all, that was not yet queued at some commit.
type Pin struct {
	pins   *pins
	commit CommitID
	holder string
	table  ID
	// only, if set, narrows a pin on every table to some.
	only *[]*Table
}

const everyTable ID = 0

type pins struct {
	mu   sync.Mutex
	held map[*Pin]struct{}
}

func (p *pins) add(commit CommitID, holder string, table ID) *Pin {
	pin := &Pin{pins: p, commit: commit, holder: holder, table: table}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.held == nil {
		p.held = map[*Pin]struct{}{}
	}
	p.held[pin] = struct{}{}
	return pin
}

// oldest returns a copy of the oldest pin on each table, and on every table, of
// those that are not the given holder's.
func (p *pins) oldest(except string) map[ID]Pin {
	p.mu.Lock()
	defer p.mu.Unlock()
	oldest := map[ID]Pin{}
	note := func(table ID, pin *Pin) {
		if known, ok := oldest[table]; !ok || pin.commit < known.commit {
			oldest[table] = *pin
		}
	}
	for pin := range p.held {
		switch {
		case pin.holder == except:
		case pin.only == nil:
			note(pin.table, pin)
		default:
			for _, t := range *pin.only {
				note(t.ID, pin)
			}
		}
	}
	return oldest
}

// Outlive says that the pin's reader, which it names, will outlive its
// transaction, so that the pin holds against that transaction's own sweeps too.
func (p *Pin) Outlive(reader string) {
	p.pins.mu.Lock()
	defer p.pins.mu.Unlock()
	p.holder = reader + " of " + p.holder
}

// Release lets the files go. It does nothing to a nil or released pin.
func (p *Pin) Release() {
	if p == nil {
		return
	}
	p.pins.mu.Lock()
	defer p.pins.mu.Unlock()
	delete(p.pins.held, p)
}

func (p *Pin) narrow(tables []*Table) {
	p.pins.mu.Lock()
	defer p.pins.mu.Unlock()
	p.only = &tables
}
