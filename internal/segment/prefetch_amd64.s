//go:build !purego

#include "textflag.h"

// func prefetch(words []*uint64)
TEXT ·prefetch(SB), NOSPLIT, $0-24
	MOVQ words_base+0(FP), SI
	MOVQ words_len+8(FP), CX
	JMP  test

next:
	MOVQ       (SI), AX
	PREFETCHT0 (AX)
	ADDQ       $8, SI

test:
	DECQ CX
	JGE  next
	RET
