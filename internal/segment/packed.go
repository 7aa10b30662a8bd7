package segment

import "slices"

// packedCounts holds small counts of shortened entries in about five bytes
// each. Compact makes them by the thousand, as it folds the copies of entries
// that outlived their tails. It takes no new entries once it is built.
//
// A row has the counts of neighbouring buckets, one to a cell:
//
//	| bucket in the row (4) | fingerprint (20) | count (8) |
type packedCounts struct {
	cells  []uint32
	starts []uint32 // row r is cells[starts[r]:starts[r+1]]
}

const (
	rowBuckets    = 16
	cellFpBits    = 20
	cellCountBits = 8
	maxCellCount  = 1<<cellCountBits - 1
)

// fitsCell reports whether id is narrow enough, and has lost a bit of its tail.
// Leaving out whole tails spares most deletes the search of a row.
func (id entryID) fitsCell() bool { return id.fp()&1 == 0 && id.fp() < 1<<cellFpBits }

func (id entryID) cellKey() uint32 { return id.bucket()%rowBuckets<<cellFpBits | id.fp() }

// pack moves to cells the counts that fit there, if that saves memory.
func (c *copies) pack(l *Layout) {
	if l.marker == 0 {
		return
	}
	var rest copies
	var ids []entryID
	for id, n := range c.all {
		if id.fitsCell() && n <= maxCellCount {
			ids = append(ids, id)
		} else {
			rest.add(id, n)
		}
	}
	rows := int(l.Buckets+rowBuckets-1) / rowBuckets
	if len(ids) <= smallMap || packedBytes(len(ids), rows) >= len(ids)*mapEntryBytes {
		return
	}
	slices.Sort(ids)
	p := &packedCounts{cells: make([]uint32, len(ids)), starts: make([]uint32, rows+1)}
	for i, id := range ids {
		p.cells[i] = id.cellKey()<<cellCountBits | uint32(c.get(id))
		p.starts[id.bucket()/rowBuckets+1]++
	}
	for row := range rows {
		p.starts[row+1] += p.starts[row]
	}
	rest.packed, rest.size = p, c.size
	*c = rest
}

func packedBytes(cells, rows int) int { return sizeOf[packedCounts]() + 4*(cells+rows+1) }

func (p *packedCounts) row(r uint32) []uint32 { return p.cells[p.starts[r]:p.starts[r+1]] }

// find returns the cell that holds a count for id, or nil. p may be nil.
func (p *packedCounts) find(id entryID) *uint32 {
	if p == nil || !id.fitsCell() {
		return nil
	}
	row, key := p.row(id.bucket()/rowBuckets), id.cellKey()
	for i, cell := range row {
		if cell>>cellCountBits == key && cell&maxCellCount != 0 {
			return &row[i]
		}
	}
	return nil
}

func (p *packedCounts) all(yield func(entryID, uint64) bool) {
	for r := range uint32(len(p.starts) - 1) {
		for _, cell := range p.row(r) {
			key, n := cell>>cellCountBits, uint64(cell&maxCellCount)
			id := entryID(r*rowBuckets+key>>cellFpBits)<<32 | entryID(key%(1<<cellFpBits))
			if n != 0 && !yield(id, n) {
				return
			}
		}
	}
}
