//go:build !purego

#include "go_asm.h"
#include "textflag.h"

// func prefetchBuckets(r *round, slots []atomic.Pointer[Segment], n int, bucketWidth uint64)
TEXT ·prefetchBuckets(SB), NOSPLIT, $0-48
	MOVQ r+0(FP), DI
	MOVQ slots_base+8(FP), SI
	MOVQ n+32(FP), CX
	MOVQ bucketWidth+40(FP), R10
	XORL AX, AX

next:
	MOVL       round_slot(DI)(AX*4), BX
	MOVL       round_first(DI)(AX*4), R8
	MOVL       round_second(DI)(AX*4), R9
	MOVQ       (SI)(BX*8), BX
	MOVQ       view_words(BX), DX
	IMULQ      R10, R8
	IMULQ      R10, R9
	SHRQ       $3, R8
	SHRQ       $3, R9
	PREFETCHT0 (DX)(R8*1)
	PREFETCHT0 (DX)(R9*1)
	INCQ       AX
	CMPQ       AX, CX
	JB         next
	RET

// func fetch(r *round, f *fetched, slots []atomic.Pointer[Segment], n int) int
TEXT ·fetch(SB), NOSPLIT, $0-56
	MOVQ r+0(FP), DI
	MOVQ f+8(FP), R12
	MOVQ slots_base+16(FP), SI
	MOVQ n+40(FP), CX
	XORL AX, AX                // the key's position
	XORL R13, R13              // undecided keys

next:
	MOVL    round_slot(DI)(AX*4), BX
	MOVL    round_first(DI)(AX*4), R8
	MOVL    round_second(DI)(AX*4), R9
	MOVQ    (SI)(BX*8), BX
	MOVQ    view_version(BX), R10
	TESTB   $const_flagMask, R10
	JNZ     undecided
	MOVQ    view_words(BX), DX
	MOVQ    (DX)(R8*8), R8
	MOVQ    (DX)(R9*8), R9
	MOVBLZX view_depth(BX), R11
	CMPQ    R10, view_version(BX)
	JNE     undecided
	MOVQ    R8, fetched_a(R12)(AX*8)
	MOVQ    R9, fetched_b(R12)(AX*8)

record:
	MOVB R11, fetched_depth(R12)(AX*1)
	INCQ AX
	CMPQ AX, CX
	JB   next
	MOVQ R13, ret+48(FP)
	RET

undecided:
	MOVL $const_undecided, R11
	INCQ R13
	JMP  record

// spreadProbe is the shuffle that makes four fingerprints of a word's top byte
// (the tail) and its low byte (the tag).
DATA ·spreadProbe+0(SB)/8, $0x0007000700070007
DATA ·spreadProbe+8(SB)/8, $0x080f080f080f080f
GLOBL ·spreadProbe(SB), RODATA|NOPTR, $16
