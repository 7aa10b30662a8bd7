//go:build !purego

#include "textflag.h"

// The assembler does not know PREFETCHW. Processors that lack it ignore it.

// func prefetchForWrite(a, b unsafe.Pointer)
TEXT ·prefetchForWrite(SB), NOSPLIT, $0-16
	MOVQ a+0(FP), AX
	BYTE $0x0f; BYTE $0x0d; BYTE $0x08 // PREFETCHW (AX)
	MOVQ b+8(FP), AX
	BYTE $0x0f; BYTE $0x0d; BYTE $0x08 // PREFETCHW (AX)
	RET
