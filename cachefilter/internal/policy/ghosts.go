package policy

// ghosts remembers about as many recent hashes as it has cells.
type ghosts []uint16

func (g ghosts) cell(hash uint64) (cell *uint16, mark uint16) {
	return &g[(hash>>32)*uint64(len(g))>>32], uint16(hash>>16) | 1
}

func (g ghosts) put(hash uint64) {
	cell, mark := g.cell(hash)
	*cell = mark
}

// take reports whether hash is remembered, and forgets it.
func (g ghosts) take(hash uint64) bool {
	if len(g) == 0 {
		return false
	}
	cell, mark := g.cell(hash)
	if *cell != mark {
		return false
	}
	*cell = 0
	return true
}
